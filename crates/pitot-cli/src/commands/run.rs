//! One run, or one task, in the foreground. It takes the same path as under `pitot up`, on a store that is thrown away.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::Args;
use pitot_airflow::{DagRequest, UnreadFiles};
use pitot_client::api::{self, NewRun, PoolSize, Publication};
use pitot_client::{Client, Subscription};
use pitot_model::JsonMap;
use pitot_model::definition::{Condition, DEFAULT_POOL, Dag, Grouping};
use pitot_model::record::RunState;
use pitot_model::rollup::Rollup;
use pitot_model::scheduling::{DefinedDag, Definitions};
use pitot_model::time::Time;
use pitot_scheduler::DefinitionSource;
use pitot_store::Store;
use tokio::sync::{mpsc, watch};

use super::folder::{ProjectFlags, errors_of};
use super::progress::{Focus, Progress};
use super::search::Search;
use super::throwaway::Throwaway;
use super::{exit_code, json_object, one_task, runs, tasks, utc_time};
use crate::node::{Node, Role, Signals};
use crate::output::printable;
use crate::settings::Context;

/// How often the store is asked whether the scheduler has taken in a DAG that was found later.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Args)]
pub struct Run {
    dag: String,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub struct RunTask {
    dag: String,
    task: String,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
struct Options {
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
    project: ProjectFlags,
}

enum Start {
    Trigger(NewRun),
    Event(Publication),
}

impl Run {
    pub async fn run(self, context: Context) -> Result<ExitCode> {
        let output = context.output;
        let run = self.options.run(context, &self.dag, None, async |_, run| Ok(run)).await?;
        output.print(&run, runs::describe)?;
        Ok(exit_code(run.state == RunState::Success))
    }
}

impl RunTask {
    pub async fn run(self, context: Context) -> Result<ExitCode> {
        let output = context.output;
        let focus = Focus { task: &self.task, logs_to_stdout: !output.json };
        let detail = async |client: &Client, run: api::Run| -> Result<api::TaskDetail> {
            Ok(client.task(&run.dag, &run.run_id, &self.task).await?)
        };
        let detail = self.options.run(context, &self.dag, Some(focus), detail).await?;
        output.print(&detail, tasks::describe)?;
        Ok(exit_code(!detail.task.state.is_failure()))
    }
}

impl Options {
    /// Runs the DAG, or only the task of `focus`. `conclude` gets the ended run while its store is still there.
    async fn run<T>(
        self,
        context: Context,
        id: &str,
        focus: Option<Focus<'_>>,
        conclude: impl AsyncFnOnce(&Client, api::Run) -> Result<T>,
    ) -> Result<T> {
        let (unread_files, requests) = UnreadFiles::channel();
        let (context, project) = self.project.open(context, self.dags, unread_files).await?;
        let mut signals = Signals::catch()?;
        let mut search = Search::open(&context, &project).await?;
        let mut dag = tokio::select! {
            found = search.find(id) => found?,
            () = signals.next() => anyhow::bail!("interrupted"),
        };
        if let Some(focus) = &focus {
            dag = Arc::new(one_task::isolate(&dag, focus.task)?);
        } else if !dag.requires.is_empty() {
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

        let Throwaway { resources, settings, folder: _folder } = Throwaway::open(&context, &project).await?;
        let store = resources.store.clone();
        let (definitions, given) = watch::channel(Definitions::default());
        let mut catalog = Catalog { search, chosen: &dag, start: &start, store, definitions };
        catalog.publish().await?;
        let node = Node::start(resources, &settings, &Role::ALL, DefinitionSource::Given(given)).await?;

        let client = Client::new(&node.url, &node.token)?;
        let ready = node.ready();
        let main = async {
            ready.await;
            catalog.make_pools(&client).await?;
            let run = tokio::select! {
                run = follow(&client, &dag, &start, focus) => run?,
                error = catalog.serve(requests, &client) => return Err(error),
            };
            conclude(&client, run).await
        };
        node.run_until(&mut signals, main).await?.context("interrupted")
    }
}

/// The definitions of the throwaway scheduler. They grow when a task names a DAG whose file has not been read.
struct Catalog<'a> {
    search: Search,
    /// The DAG to run, which takes the place of the folder's own version.
    chosen: &'a Arc<Dag>,
    start: &'a Start,
    store: Store,
    definitions: watch::Sender<Definitions>,
}

impl Catalog<'_> {
    async fn publish(&self) -> Result<()> {
        let scan = &self.search.scan;
        let (mut definitions, _) = pitot_dags::combine(&[scan], false);
        for defined in definitions.dags.iter_mut().filter(|defined| defined.dag.id == self.chosen.id) {
            defined.dag = self.chosen.clone();
        }
        self.store.set_dag_folder(&scan.project, &scan.folder).await?;
        self.definitions.send_replace(manual_only(definitions, &self.chosen.id, self.start));
        Ok(())
    }

    async fn make_pools(&self, client: &Client) -> Result<()> {
        let dags = self.search.scan.files.iter().flat_map(|file| &file.dags);
        let pools = BTreeSet::from_iter(dags.flat_map(|(_, dag)| &dag.tasks).map(|task| task.pool.to_string()));
        for pool in pools.iter().filter(|pool| *pool != DEFAULT_POOL) {
            client.set_pool(pool, &PoolSize { slots: -1, description: None }).await?;
        }
        Ok(())
    }

    /// Looks for each DAG that a task asks for. It returns only after a failure.
    async fn serve(&mut self, mut requests: mpsc::Receiver<DagRequest>, client: &Client) -> anyhow::Error {
        while let Some(request) = requests.recv().await {
            if let Err(error) = self.add(&request.dag, client).await {
                return error;
            }
        }
        std::future::pending().await
    }

    async fn add(&mut self, id: &str, client: &Client) -> Result<()> {
        if self.store.dag(id).await?.is_some() {
            return Ok(());
        }
        if let Err(error) = self.search.find(id).await {
            // The task that has asked finds the DAG missing, and ends accordingly. It cannot know of a broken file.
            if !errors_of(&self.search.scan).is_empty() {
                crate::stderr::say(&printable(&error.to_string()));
            }
            return Ok(());
        }
        self.make_pools(client).await?;
        self.publish().await?;
        while self.store.dag(id).await?.is_none() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}

fn fills_a_period(event: &Publication, rollup: &Rollup) -> bool {
    let part = rollup.part(&event.dataset.as_str().into(), event.partition.as_deref());
    part.is_ok_and(|part| part.hours == part.period.hours())
}

/// Keeps every DAG that was read, so that `trigger_dag` works, but lets none start by itself.
fn manual_only(definitions: Definitions, chosen: &str, start: &Start) -> Definitions {
    let dags = definitions.dags.into_iter().map(|DefinedDag { file, dag, .. }| {
        // The timetable stays, to give the run its data interval, but it ends before it can begin.
        let mut timetable = dag.timetable.clone().filter(|timetable| timetable.is_periodic());
        if let Some(timetable) = &mut timetable {
            timetable.end = Some(Time::UNIX_EPOCH);
        }
        let event = match start {
            Start::Event(event) if *dag.id == *chosen => Some(event),
            _ => None,
        };
        let triggered_by = event.map(|event| Condition::Dataset(event.dataset.as_str().into()));
        let dag = Dag {
            // The rollup gives the partition its dates. It must not keep the one event waiting for others.
            rollup: dag.rollup.clone().filter(|rollup| event.is_none_or(|event| fills_a_period(event, rollup))),
            triggered_by,
            requires: Vec::new(),
            grouping: Grouping::Each,
            timetable,
            starts_paused: false,
            ..Dag::clone(&dag)
        };
        DefinedDag { file, version: dag.version(), dag: Arc::new(dag) }
    });
    // Tasks need the details of assets, but nothing is watched or becomes late.
    let mut datasets = definitions.datasets;
    for (_, dataset) in &mut datasets {
        let dataset = Arc::make_mut(dataset);
        dataset.watch = None;
        dataset.freshness = None;
    }
    Definitions { dags: dags.collect(), datasets, ..Definitions::default() }
}

/// Starts the run, and reports its progress on standard error until it ends.
async fn follow(client: &Client, dag: &Dag, start: &Start, focus: Option<Focus<'_>>) -> Result<api::Run> {
    let kinds = vec!["run".to_owned(), "task".to_owned()];
    let events = client.subscribe(Subscription { kinds, ..Subscription::default() }).await?;
    match start {
        Start::Trigger(new) => drop(client.trigger(&dag.id, new).await?),
        Start::Event(event) => drop(client.publish(std::slice::from_ref(event)).await?),
    }
    let run_id = Progress::new(client, dag, focus).follow(events).await?;
    Ok(client.run(&dag.id, &run_id).await?)
}
