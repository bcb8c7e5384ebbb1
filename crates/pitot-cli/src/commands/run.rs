//! One run in the foreground. It takes the same path as under `pitot up`, on a store that is thrown away.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::Args;
use pitot_client::api::{self, NewRun, PoolSize, Publication};
use pitot_client::{Client, Subscription};
use pitot_model::JsonMap;
use pitot_model::definition::{Condition, DEFAULT_POOL, Dag, Grouping};
use pitot_model::record::RunState;
use pitot_model::scheduling::{DefinedDag, Definitions};
use pitot_model::time::Time;
use pitot_scheduler::{DefinitionSource, definitions_of};

use super::folder::{Python, find_dag, scan};
use super::progress::Progress;
use super::{exit_code, json_object, runs, secrets, utc_time};
use crate::node::{Node, Role, Signals};
use crate::resources::Resources;
use crate::settings::{Context, DurationSetting, Settings};
use crate::state::{self, StateFolder};

#[derive(Args)]
pub struct Run {
    dag: String,
    /// The folder of DAG files [default: dags]
    #[arg(long, env = "PITOT_DAGS", value_name = "DIR")]
    dags: Option<PathBuf>,
    /// The logical date; UTC unless it has an offset [default: now]
    #[arg(long, value_name = "TIME", value_parser = utc_time)]
    date: Option<Time>,
    #[arg(long)]
    partition: Option<String>,
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    conf: Option<JsonMap>,
    /// Start it with one event that has this extra, as `triggered_by` would; not with --date or --conf
    #[arg(long, value_name = "JSON", value_parser = json_object, conflicts_with_all = ["date", "conf"])]
    extra: Option<JsonMap>,
    #[command(flatten)]
    python: Python,
}

enum Start {
    Trigger(NewRun),
    Event(Publication),
}

impl Run {
    pub async fn run(self, context: Context) -> Result<ExitCode> {
        let context = self.python.apply_to(context, self.dags);
        let mut signals = Signals::catch()?;
        let airflow = context.settings.airflow()?;
        let scan = scan(&context, airflow.clone()).await?;
        let dag = find_dag(&scan, &self.dag)?;
        if !dag.requires.is_empty() {
            crate::stderr::say("`requires` is left out, since a throwaway store has no events");
        }
        let start = match self.extra {
            Some(extra) => {
                let input = dag.triggered_by.as_ref().and_then(|condition| condition.datasets().pop_first());
                let dataset =
                    input.with_context(|| format!("DAG {} has no triggered_by, so no event starts it", dag.id))?;
                Start::Event(Publication {
                    dataset: dataset.to_string(),
                    partition: self.partition,
                    extra,
                    ..Publication::default()
                })
            }
            None => {
                let logical_date = self.date.map(pitot_model::time::show);
                let partition = self.partition.map(Into::into);
                Start::Trigger(NewRun { run_id: None, logical_date, partition, conf: self.conf })
            }
        };
        let definitions = manual_only(definitions_of(&scan), &self.dag, &start);
        let tasks = definitions.dags.iter().flat_map(|defined| &defined.dag.tasks);
        let pools = BTreeSet::from_iter(tasks.map(|task| task.pool.to_string()).filter(|pool| pool != DEFAULT_POOL));

        let folder = tempfile::Builder::new().prefix("pitot-run-").tempdir()?;
        let mut settings = Settings::default();
        settings.listen = Some("127.0.0.1:0".to_owned());
        settings.python = context.settings.python.clone();
        settings.grace = Some(DurationSetting(Duration::ZERO));
        let server_secrets = secrets::of_running_server(&context).await;
        let key = server_secrets.as_ref().and_then(|_| state::SECRET_KEY.find(context.settings.state()).ok());
        let mut resources =
            Resources::open(StateFolder::lock(&folder.path().join("state"))?, &settings, key.clone()).await?;
        resources.airflow = airflow;
        resources.store.set_dag_folder(&scan.folder).await?;
        resources.store.put_secrets(&server_secrets.filter(|_| key.is_some()).unwrap_or_default()).await?;
        let node = Node::start(resources, &settings, &Role::ALL, DefinitionSource::Fixed(definitions)).await?;

        let client = Client::new(&node.url, &node.token)?;
        let ready = node.ready();
        let main = async {
            ready.await;
            for pool in &pools {
                client.set_pool(pool, &PoolSize { slots: -1, description: None }).await?;
            }
            follow(&client, &dag, start).await
        };
        let run = node.run_until(&mut signals, main).await?.context("interrupted")?;
        context.output.print(&run, runs::describe)?;
        Ok(exit_code(run.state == RunState::Success))
    }
}

/// Keeps every DAG, so that `trigger_dag` works, but lets none start by itself.
fn manual_only(definitions: Definitions, chosen: &str, start: &Start) -> Definitions {
    let dags = definitions.dags.into_iter().map(|DefinedDag { file, dag, .. }| {
        // The timetable stays, to give the run its data interval, but it ends before it can begin.
        let mut timetable = dag.timetable.clone().filter(|timetable| timetable.is_periodic());
        if let Some(timetable) = &mut timetable {
            timetable.end = Some(Time::UNIX_EPOCH);
        }
        let triggered_by = match start {
            Start::Event(event) if *dag.id == *chosen => Some(Condition::Dataset(event.dataset.as_str().into())),
            _ => None,
        };
        let dag = Dag {
            triggered_by,
            requires: Vec::new(),
            grouping: Grouping::Each,
            timetable,
            starts_paused: false,
            ..Dag::clone(&dag)
        };
        DefinedDag { file, version: dag.version(), dag: Arc::new(dag) }
    });
    Definitions { dags: dags.collect(), ..Definitions::default() }
}

/// Starts the run, and reports its progress on standard error until it ends.
async fn follow(client: &Client, dag: &Dag, start: Start) -> Result<api::Run> {
    let kinds = vec!["run".to_owned(), "task".to_owned()];
    let events = client.subscribe(Subscription { kinds, ..Subscription::default() }).await?;
    match start {
        Start::Trigger(new) => drop(client.trigger(&dag.id, &new).await?),
        Start::Event(event) => drop(client.publish(&[event]).await?),
    }
    let run_id = Progress::new(client, dag).follow(events).await?;
    Ok(client.run(&dag.id, &run_id).await?)
}
