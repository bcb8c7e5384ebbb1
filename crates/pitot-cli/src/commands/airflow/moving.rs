//! `pitot airflow adopt`, `release` and `status`. The server moves the DAG, so these commands only ask and watch.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use pitot_client::Client;
use pitot_client::api::Dag;
use pitot_client::filter::{DagFilter, RunFilter};
use pitot_model::record::{Home, RunState};

use crate::commands::quoted;
use crate::output::{one_line, or_dash, when};
use crate::settings::Context;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const RUNS_NAMED: usize = 5;

#[derive(Args)]
pub struct Move {
    dag: String,
    /// Return at once; the move goes on
    #[arg(long)]
    detach: bool,
}

impl Move {
    pub async fn adopt(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        client.adopt(&self.dag).await?;
        self.follow(context, &client, Home::Adopting, Home::Pitot).await
    }

    pub async fn release(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        client.release(&self.dag).await?;
        self.follow(context, &client, Home::Releasing, Home::Airflow).await
    }

    /// Says what the move waits for, whenever that changes, until the DAG's home is no longer `moving`.
    async fn follow(&self, context: &Context, client: &Client, moving: Home, goal: Home) -> Result<()> {
        let mut said = String::new();
        let dag = loop {
            let dag = client.dag(&self.dag).await?.dag;
            if dag.home != Some(moving) || self.detach {
                break dag;
            }
            let obstacle = self.obstacle(client).await?;
            if obstacle != said && !obstacle.is_empty() {
                let hint = if said.is_empty() { " (the move goes on if you stop this command)" } else { "" };
                crate::stderr::say(&format!("{}{hint}", one_line(&obstacle)));
                said = obstacle;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        };
        if dag.home != Some(goal) && dag.home != Some(moving) {
            bail!("somebody has called the move off: {}", describe(&dag));
        }
        context.output.print(&dag, describe)
    }

    async fn obstacle(&self, client: &Client) -> Result<String> {
        let mut obstacles = client.status().await?.troubles;
        let running = RunFilter { state: Some(RunState::Running), ..RunFilter::default() };
        let runs = client.runs_of_dag(&self.dag, &running, RUNS_NAMED).await?;
        if !runs.is_empty() {
            let ids = Vec::from_iter(runs.iter().map(|run| &*run.run_id));
            obstacles.push(format!("waiting for the end of {}", ids.join(", ")));
        }
        Ok(obstacles.join("; "))
    }
}

fn describe(dag: &Dag) -> String {
    let id = &dag.dag;
    match dag.home {
        Some(Home::Pitot) => format!("{id} runs in Pitot; `pitot airflow release {}` hands it back", quoted(id)),
        Some(Home::Airflow) => format!("{id} runs in Airflow"),
        Some(Home::Adopting) => format!("{id} moves to Pitot once its running runs have ended"),
        Some(Home::Releasing) => format!("{id} goes back to Airflow once its running runs have ended"),
        None => format!("{id} is not linked to Airflow"),
    }
}

pub async fn status(context: &Context) -> Result<()> {
    let client = context.client()?;
    let mut dags = client.dags(&DagFilter { latest_runs: Some(1), ..DagFilter::default() }, usize::MAX).await?;
    dags.retain(|dag| dag.home.is_some());
    for trouble in client.status().await?.troubles {
        crate::stderr::say(&format!("warning: {}", one_line(&trouble)));
    }
    let row = |dag: &Dag| {
        let run = dag.latest_runs.first();
        [
            dag.dag.to_string(),
            or_dash(dag.home),
            when(run.map(|run| run.logical_date)),
            or_dash(run.map(|run| run.state)),
            or_dash(dag.missing_since.is_none().then_some(&dag.file)),
        ]
    };
    let none = "No DAG is linked to an Airflow. `pitot up --airflow CONN` links one.";
    context.output.table(&dags, none, ["DAG", "HOME", "LATEST RUN", "STATE", "FILE HERE"], row)
}
