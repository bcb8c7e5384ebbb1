//! `pitot runs bulk`: clears, marks, cancels or deletes the runs that a filter selects. Each run is previewed first,
//! and then held to its preview.

use std::io::IsTerminal;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use futures::{StreamExt, stream};
use pitot_client::{Client, Error};
use pitot_model::record::RunState;
use pitot_model::scheduling::{Affected, Clear, Mark};
use pitot_model::{DagId, Name, RunId};
use serde::Serialize;

use super::preview::{amounts, consequences};
use super::runs::{FilterFlags, run_state};
use crate::output::{count, printable, table};
use crate::settings::Context;
use crate::stderr::say;

const PREVIEWS_AT_ONCE: usize = 8;
const MOST_RUNS: usize = 1_000;

#[derive(Subcommand)]
pub enum Bulk {
    /// Run their tasks again
    Clear {
        #[command(flatten)]
        selection: Selection,
        /// Only the tasks that are failed or upstream_failed, or that a cancel or timeout skipped
        #[arg(long)]
        only_failed: bool,
        /// Use the DAG as it is now. With =false, use the version that each run had
        #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
        #[arg(default_value_t = true, default_missing_value = "true")]
        latest_version: bool,
    },
    /// Mark them as success or failed
    Mark {
        /// success or failed
        #[arg(value_name = "STATE", value_parser = run_state)]
        verdict: RunState,
        #[command(flatten)]
        selection: Selection,
    },
    /// Kill their tasks and fail them
    Cancel(Selection),
    /// Delete the finished ones, with their logs
    Delete(Selection),
}

#[derive(Args)]
pub struct Selection {
    /// Only this DAG's runs
    dag: Option<String>,
    #[command(flatten)]
    filter: FilterFlags,
    /// Only show what it would do
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short, conflicts_with = "dry_run")]
    yes: bool,
}

/// What the action does to one run, or why it does nothing.
#[derive(Serialize)]
struct Outcome {
    dag: DagId,
    run_id: RunId,
    touched: Option<Affected>,
    refusal: Option<String>,
}

impl Outcome {
    fn touches_the_run(&self) -> bool {
        self.touched.as_ref().is_some_and(|touched| touched.runs > 0)
    }

    fn row(&self) -> [String; 3] {
        let names = |tasks: &[Name]| tasks.join(", ");
        let effect = match &self.touched {
            Some(touched) => {
                let others = consequences(touched).map(|(tasks, fate)| format!("; {fate} {}", names(tasks)));
                amounts(touched) + &String::from_iter(others)
            }
            None => format!("left alone: {}", self.refusal.as_deref().unwrap_or_default()),
        };
        [self.dag.to_string(), self.run_id.to_string(), effect]
    }
}

fn describe(outcomes: &[Outcome], done: &str) -> String {
    let touched = outcomes.iter().filter(|outcome| outcome.touches_the_run()).count();
    format!(
        "{}\n\n{done} {}",
        table(["DAG", "RUN", "TOUCHES"], outcomes.iter().map(Outcome::row)),
        count(touched, "run")
    )
}

impl Bulk {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let (selection, done) = match &self {
            Self::Clear { selection, .. } => (selection, "cleared"),
            Self::Mark { selection, .. } => (selection, "marked"),
            Self::Cancel(selection) => (selection, "cancelled"),
            Self::Delete(selection) => (selection, "deleted"),
        };
        let mut runs = client.runs(selection.dag.as_deref(), &selection.filter.clone().into(), MOST_RUNS + 1).await?;
        if runs.len() > MOST_RUNS {
            bail!("more than {MOST_RUNS} runs match, which is the limit; narrow the filter");
        }
        // Ending a run lets a queued one start, so those go first. Otherwise the oldest go first, as they ran.
        runs.sort_by_key(|run| (run.state != RunState::Queued, run.created_at));
        let previews = runs.into_iter().map(|run| self.send(&client, run.dag, run.run_id, true));
        let previews: Vec<_> = stream::iter(previews).buffered(PREVIEWS_AT_ONCE).collect().await;
        let mut outcomes = previews.into_iter().collect::<Result<Vec<_>, _>>()?;

        let would = format!("would have {done}");
        if selection.dry_run {
            return context.output.print(&outcomes, |outcomes| describe(outcomes, &would));
        }
        if !selection.yes && outcomes.iter().any(Outcome::touches_the_run) {
            say(&printable(&describe(&outcomes, &would)));
            ask_to_go_on()?;
        }
        for outcome in outcomes.iter_mut().filter(|outcome| outcome.touches_the_run()) {
            let confirming = client.confirming(outcome.touched.take().and_then(|touched| touched.preview));
            match self.send(&confirming, outcome.dag.clone(), outcome.run_id.clone(), false).await {
                Ok(answer) => *outcome = answer,
                Err(error) => outcome.refusal = Some(error.to_string()),
            }
        }
        context.output.print(&outcomes, |outcomes| describe(outcomes, done))?;
        let refused = outcomes.iter().filter(|outcome| outcome.refusal.is_some()).count();
        if refused > 0 {
            bail!("{} could not be {done}", count(refused, "run"));
        }
        Ok(())
    }

    /// A run whose state does not allow the action has that as its outcome. Any other failure is an error.
    async fn send(&self, client: &Client, dag: DagId, run_id: RunId, dry_run: bool) -> Result<Outcome, Error> {
        let answer = match *self {
            Self::Clear { only_failed, latest_version, .. } => {
                client.clear(&dag, &run_id, &Clear { only_failed, latest_version, dry_run, ..Clear::default() }).await
            }
            Self::Mark { verdict, .. } => {
                client.mark(&dag, &run_id, &Mark { state: verdict, tasks: Vec::new(), dry_run }).await
            }
            Self::Cancel(_) => client.cancel_run(&dag, &run_id, dry_run).await,
            Self::Delete(_) if dry_run => client.preview_deletion(&dag, &run_id).await,
            Self::Delete(_) => client.delete_run(&dag, &run_id).await,
        };
        match answer {
            Ok(touched) => Ok(Outcome { dag, run_id, touched: Some(touched), refusal: None }),
            Err(Error::Refused(problem)) if problem.status < 500 => {
                Ok(Outcome { dag, run_id, touched: None, refusal: Some(problem.detail) })
            }
            Err(error) => Err(error),
        }
    }
}

fn ask_to_go_on() -> Result<()> {
    if !std::io::stdin().is_terminal() {
        bail!("nothing was changed; give --yes to go on");
    }
    say("Go on? [y/N]");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("nothing was changed");
    }
    Ok(())
}
