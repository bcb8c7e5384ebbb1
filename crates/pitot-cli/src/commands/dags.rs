//! `pitot dags`: lists and controls DAGs.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::{Args, Subcommand};
use pitot_client::api::{Dag, DagDetail};
use pitot_client::filter::DagFilter;
use pitot_model::record::Home;
use pitot_model::scheduling::Affected;

use super::{Preview, report, runs};
use crate::output::{count, or_dash, table, when};
use crate::settings::Context;

#[derive(Args)]
pub struct Dags {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Args, Default)]
struct List {
    /// Only the DAGs with this text in their id, owner or a tag
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only the DAGs with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only this project's DAGs
    #[arg(long)]
    project: Option<String>,
}

#[derive(Subcommand)]
enum Action {
    /// The same as without it, and takes filters
    List(List),
    /// Show a DAG's tasks
    Show { dag: String },
    /// List the problems that the server found in the DAG folder
    Problems,
    /// Start a run
    Trigger(runs::Trigger),
    /// Start no runs or tasks of a DAG; its events are kept unless while_paused says otherwise
    Pause { dag: String },
    /// Let a DAG run again
    Unpause {
        #[arg(required_unless_present = "all")]
        dag: Option<String>,
        /// Every paused DAG
        #[arg(long, conflicts_with = "dag")]
        all: bool,
    },
    /// Cancel all of a DAG's runs, and its backlog of events and scheduled times
    Cancel {
        dag: String,
        #[command(flatten)]
        preview: Preview,
    },
    /// Delete the history of a DAG that no file defines any more
    Delete { dag: String },
}

impl Dags {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let output = context.output;
        match self.action.unwrap_or(Action::List(List::default())) {
            Action::List(List { search, tag, project }) => {
                let dags = client.dags(&DagFilter { search, tag, project, latest_runs: None }, usize::MAX).await?;
                let header = ["DAG", "STATE", "TRIGGERED BY", "SCHEDULE", "NEXT RUN", "OWNER", "TAGS", "FILE"];
                output.table(&dags, "No DAGs. `pitot dags problems` lists files that could not be loaded.", header, row)
            }
            Action::Show { dag } => output.print(&client.dag(&dag).await?, describe),
            Action::Problems => output.print(&client.problems().await?, |problems| {
                let lines: String = problems.iter().map(|problem| format!("{problem}\n")).collect();
                lines + &count(problems.len(), "problem")
            }),
            Action::Trigger(trigger) => trigger.run(context).await,
            Action::Pause { dag } => output.print(&client.pause(&dag).await?, |_| format!("paused {dag}")),
            Action::Unpause { dag: Some(dag), all: false } => {
                output.print(&client.unpause(&dag).await?, |affected| unpaused(&dag, affected))
            }
            Action::Unpause { dag: None, .. } | Action::Unpause { all: true, .. } => {
                let dags = client.dags(&DagFilter::default(), usize::MAX).await?;
                let mut done = BTreeMap::new();
                let is_here =
                    |dag: &&Dag| dag.missing_since.is_none() && dag.home.is_none_or(|home| home == Home::Pitot);
                for dag in dags.iter().filter(is_here).filter(|dag| dag.paused) {
                    done.insert(dag.dag.to_string(), client.unpause(&dag.dag).await?);
                }
                output.print(&done, |done| {
                    let lines: String = done.iter().map(|(dag, affected)| unpaused(dag, affected)).collect();
                    if lines.is_empty() { "no DAG is paused".to_owned() } else { lines }
                })
            }
            Action::Cancel { dag, preview } => {
                report(output, "cancelled", &preview.bind(&client).cancel_dag(&dag, preview.dry_run).await?)
            }
            Action::Delete { dag } => output.print(&client.delete_dag(&dag).await?, |_| format!("deleted {dag}")),
        }
    }
}

fn unpaused(dag: &str, affected: &Affected) -> String {
    let events = count(affected.events, "pending event");
    let owed = count(affected.owed_runs, "scheduled run");
    format!("unpaused {dag}, with {events} and {owed} to make up\n")
}

fn state(dag: &Dag) -> &'static str {
    match dag.home {
        Some(Home::Airflow) => return "in Airflow",
        Some(Home::Adopting) => return "adopting",
        Some(Home::Releasing) => return "releasing",
        Some(Home::Pitot) | None => {}
    }
    match (dag.missing_since, dag.paused) {
        (Some(_), _) => "missing",
        (None, true) => "paused",
        (None, false) if dag.loading => "loading",
        (None, false) => "active",
    }
}

fn list(names: &[impl AsRef<str>]) -> String {
    or_dash((!names.is_empty()).then(|| Vec::from_iter(names.iter().map(AsRef::as_ref)).join(", ")))
}

fn row(dag: &Dag) -> [String; 8] {
    [
        dag.dag.to_string(),
        state(dag).to_owned(),
        or_dash(dag.triggered_by.as_ref()),
        or_dash(dag.schedule.as_ref()),
        when(dag.next_run_at),
        or_dash(dag.owner.as_ref()),
        list(&dag.tags),
        file_of(dag),
    ]
}

fn file_of(dag: &Dag) -> String {
    let is_default = pitot_model::definition::is_default_project(&dag.project);
    if is_default { dag.file.to_string() } else { format!("[{}] {}", dag.project, dag.file) }
}

fn describe(DagDetail { dag, tasks, .. }: &DagDetail) -> String {
    let rows =
        tasks.iter().map(|task| [task.task.to_string(), task.kind.clone(), list(&task.after), list(&task.outlets)]);
    let description = dag.description.as_ref().map(|text| format!("{}\n", text.trim_end())).unwrap_or_default();
    format!(
        "{} ({}), from {}\n{description}\n{}",
        dag.dag,
        state(dag),
        file_of(dag),
        table(["TASK", "KIND", "AFTER", "OUTLETS"], rows)
    )
}
