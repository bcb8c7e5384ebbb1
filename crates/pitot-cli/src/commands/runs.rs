//! `pitot runs`: lists, shows and controls runs.

use anyhow::{Context as _, Result};
use clap::{Args, Subcommand};
use pitot_client::Client;
use pitot_client::api::{NewRun, Run, Task};
use pitot_client::filter::RunFilter;
use pitot_model::record::RunState;
use pitot_model::text::suggest;
use pitot_model::time::Time;
use pitot_model::{JsonMap, Name, RunId, scheduling};

use super::bulk::Bulk;
use super::{Preview, json_object, report, trace, utc_time};
use crate::output::{or_dash, table, took, when};
use crate::settings::Context;

/// Stands for a DAG's newest run, wherever a run id is asked for.
pub const LATEST: &str = "latest";

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Runs {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    list: List,
}

#[derive(Args)]
struct List {
    /// Only this DAG's runs
    dag: Option<String>,
    #[command(flatten)]
    filter: FilterFlags,
    #[arg(long, default_value_t = 50)]
    limit: usize,
}

/// The flags that select runs.
#[derive(Args, Clone)]
pub struct FilterFlags {
    /// queued, running, success or failed
    #[arg(long, value_name = "STATE", value_parser = run_state)]
    status: Option<RunState>,
    /// Only runs that ended, or else began, at or after this; UTC unless it has an offset
    #[arg(long, value_name = "TIME", value_parser = utc_time)]
    since: Option<Time>,
    /// Only runs that ended, or else began, before this
    #[arg(long, value_name = "TIME", value_parser = utc_time)]
    until: Option<Time>,
    /// Only the runs of DAGs with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only the runs of this project's DAGs
    #[arg(long)]
    project: Option<String>,
    /// Only runs with this text in their id, DAG, partition or note
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
}

impl From<FilterFlags> for RunFilter {
    fn from(FilterFlags { status, since, until, tag, project, search }: FilterFlags) -> Self {
        Self { state: status, backfill: None, tag, project, search, since, until }
    }
}

pub fn run_state(text: &str) -> Result<RunState, &'static str> {
    text.to_lowercase().parse().map_err(|_| "a run is queued, running, success or failed")
}

#[derive(Subcommand)]
enum Action {
    /// The same as without it: newest first
    List(List),
    /// Show a run, with its events and tasks
    Show(RunName),
    /// Show the events and runs that led to a run, and those that came of it
    Trace(RunName),
    /// Start a run
    Trigger(Trigger),
    /// Kill a run's tasks and fail it
    Cancel {
        #[command(flatten)]
        run: RunName,
        #[command(flatten)]
        preview: Preview,
    },
    /// Run some or all of a run's tasks again
    Clear(Clear),
    /// Mark a run, or some of its tasks, as success or failed
    Mark(Mark),
    /// Delete a finished run, with its logs
    Delete(RunName),
    /// Clear, mark, cancel or delete all the runs that a filter selects, after a preview
    #[command(subcommand)]
    Bulk(Bulk),
}

#[derive(Args)]
pub struct RunName {
    pub dag: String,
    /// A run id, or `latest`
    pub run: String,
}

impl RunName {
    pub async fn run_id(&self, client: &Client) -> Result<String> {
        if self.run.trim() != LATEST {
            return Ok(self.run.clone());
        }
        let newest = client.runs_of_dag(&self.dag, &RunFilter::default(), 1).await?.pop();
        let newest = newest.with_context(|| format!("DAG {} has no runs yet; `pitot why {0}` says why", self.dag))?;
        Ok(newest.run_id.to_string())
    }
}

impl Runs {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let output = context.output;
        match self.action.unwrap_or(Action::List(self.list)) {
            Action::List(List { dag, filter, limit }) => {
                let runs = client.runs(dag.as_deref(), &filter.into(), limit).await?;
                let header = ["DAG", "RUN", "STATE", "LOGICAL DATE", "PARTITION", "STARTED", "TOOK"];
                output.table(&runs, "No runs.", header, row)
            }
            Action::Show(name) => show(context, &name).await,
            Action::Trace(run) => {
                let run_id = run.run_id(&client).await?;
                trace::print(output, &client.run_chain(&run.dag, &run_id).await?)
            }
            Action::Trigger(trigger) => trigger.run(context).await,
            Action::Bulk(bulk) => bulk.run(context).await,
            Action::Cancel { run, preview } => {
                let run_id = run.run_id(&client).await?;
                report(
                    output,
                    "cancelled",
                    &preview.bind(&client).cancel_run(&run.dag, &run_id, preview.dry_run).await?,
                )
            }
            Action::Clear(clear) => clear.run(context).await,
            Action::Mark(mark) => mark.run(context).await,
            Action::Delete(run) => {
                let run_id = run.run_id(&client).await?;
                report(output, "deleted", &client.delete_run(&run.dag, &run_id).await?)
            }
        }
    }
}

fn row(run: &Run) -> [String; 7] {
    [
        run.dag.to_string(),
        run.run_id.to_string(),
        state_of(run),
        when(run.logical_date),
        or_dash(run.partition.as_ref()),
        when(run.started_at),
        took(run.started_at, run.ended_at),
    ]
}

fn state_of(run: &Run) -> String {
    describe_state(run.state, run.failed_tasks)
}

pub fn describe_state(state: RunState, failed_tasks: u64) -> String {
    match failed_tasks {
        0 => state.to_string(),
        1 => format!("{state}, but 1 task failed"),
        count => format!("{state}, but {count} tasks failed"),
    }
}

pub async fn show(context: &Context, name: &RunName) -> Result<()> {
    let client = context.client()?;
    let run_id = name.run_id(&client).await?;
    context.output.print(&client.run(&name.dag, &run_id).await?, describe)
}

/// A run's tasks, those that began first at the top.
pub fn tasks_in_order(run: &Run) -> Vec<(&Name, &Task)> {
    let mut tasks = Vec::from_iter(run.tasks.iter().flatten());
    tasks.sort_by_key(|(_, task)| (task.started_at.or(task.ended_at).is_none(), task.started_at.or(task.ended_at)));
    tasks
}

pub fn describe(run: &Run) -> String {
    const EVENTS_SHOWN: usize = 10;
    let event_count = run.event_count as usize;
    let note = run.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
    let mut text = format!(
        "Run {} of {}: {}{note}\nLogical date {}\n",
        run.run_id,
        run.dag,
        state_of(run),
        when(run.logical_date)
    );
    text.extend(run.commit.iter().map(|commit| format!("Commit {commit}\n")));
    text.extend(run.partition.iter().map(|partition| format!("Partition {partition}\n")));
    text.extend(
        run.events
            .iter()
            .take(EVENTS_SHOWN)
            .map(|event| format!("Event {} of {} (seq {})\n", event.id, event.dataset, event.seq)),
    );
    text.extend((event_count > EVENTS_SHOWN).then(|| format!("and {} more events\n", event_count - EVENTS_SHOWN)));
    text.extend(run.needs_met.iter().flatten().take(EVENTS_SHOWN).map(|met| {
        let need = met.task.as_deref().unwrap_or("its requires");
        format!("Event {} of {} (seq {}) met {need}\n", met.id, met.dataset, met.seq)
    }));
    text.extend(run.audit.as_deref().unwrap_or_default().iter().rev().map(super::audit::line_of_run));
    let produced = run.produced.iter().flatten().take(EVENTS_SHOWN);
    text.extend(produced.map(|event| format!("Produced an event of {} (seq {})\n", event.dataset, event.seq)));
    let rows = tasks_in_order(run).into_iter().map(|(id, task)| {
        let took = took(task.started_at, task.ended_at);
        let note = task.note.as_deref().unwrap_or("").to_owned();
        [id.to_string(), task.kind.clone(), task.state.to_string(), task.try_number.to_string(), took, note]
    });
    text + "\n" + &table(["TASK", "KIND", "STATE", "TRY", "TOOK", "NOTE"], rows)
}

#[derive(Args)]
pub struct Trigger {
    dag: String,
    /// A second run with the same id is refused [default: a new one]
    #[arg(long)]
    run_id: Option<RunId>,
    /// The logical date; UTC unless it has an offset [default: now]
    #[arg(long, alias = "logical-date", value_name = "TIME")]
    date: Option<String>,
    #[arg(long)]
    partition: Option<Name>,
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    conf: Option<JsonMap>,
}

impl Trigger {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Self { dag, run_id, date: logical_date, partition, conf } = self;
        let client = context.client()?;
        // A DAG without params may read any key. A token that cannot read the DAG can still trigger it.
        if let Some(conf) = &conf
            && let Ok(detail) = client.dag(&dag).await
            && !detail.params.is_empty()
        {
            for key in conf.keys().filter(|key| !detail.params.contains_key(*key)) {
                let hint = suggest(key, detail.params.keys().map(String::as_str));
                crate::stderr::say(&format!("warning: DAG {dag} has no param {key:?}{hint}"));
            }
        }
        let run = client.trigger(&dag, &NewRun { run_id, logical_date, partition, conf }).await?;
        context.output.print(&run, |run| format!("made run {} of {}", run.run_id, run.dag))
    }
}

#[derive(Args)]
pub struct Clear {
    #[command(flatten)]
    run: RunName,
    /// Tasks, groups or mapped instances such as 'load[3]' [default: all]
    tasks: Vec<Name>,
    /// Also all that comes before them
    #[arg(long)]
    upstream: bool,
    /// Also all that comes after them
    #[arg(long)]
    downstream: bool,
    /// Only those that are failed or upstream_failed, or that a cancel or timeout skipped
    #[arg(long)]
    only_failed: bool,
    /// Use the DAG as it is now. With =false, use the version that the run had
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value_t = true, default_missing_value = "true")]
    latest_version: bool,
    #[command(flatten)]
    preview: Preview,
}

impl Clear {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Self { run, tasks, upstream, downstream, only_failed, latest_version, preview } = self;
        let dry_run = preview.dry_run;
        let clear = scheduling::Clear { tasks, upstream, downstream, only_failed, latest_version, dry_run };
        let client = context.client()?;
        let run_id = run.run_id(&client).await?;
        report(context.output, "cleared", &preview.bind(&client).clear(&run.dag, &run_id, &clear).await?)
    }
}

#[derive(Args)]
pub struct Mark {
    #[command(flatten)]
    run: RunName,
    /// success or failed
    #[arg(value_name = "STATE", value_parser = run_state)]
    verdict: RunState,
    /// Tasks, groups or mapped instances such as 'load[3]' [default: the whole run]
    tasks: Vec<Name>,
    #[command(flatten)]
    preview: Preview,
}

impl Mark {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Self { run, verdict: state, tasks, preview } = self;
        let mark = scheduling::Mark { state, tasks, dry_run: preview.dry_run };
        let client = context.client()?;
        let run_id = run.run_id(&client).await?;
        report(
            context.output,
            &format!("marked as {state}"),
            &preview.bind(&client).mark(&run.dag, &run_id, &mark).await?,
        )
    }
}
