//! The search upstream. It keeps a queue of leads. Following one lead gives findings, and more leads.

mod debts;
mod events;
mod outlets;
mod rollups;
mod runs;
mod schedule;
mod waits;

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use pitot_model::definition::Dag;
use pitot_model::record::{InstanceIndex, Run, RunKey, RunState, Trouble};
use pitot_model::scheduling::Need;
use pitot_model::text::Template;
use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, Name, partition};

use self::events::Demand;
use self::outlets::Shortfall;
pub use self::outlets::stands_for_a_date;
use self::runs::RunLead;
use crate::finding::{Bearing, Finding, Route};
use crate::{Catalog, KnownDag, Records, Runs, Subject};

/// The search follows no further lead once it has made this many reads.
const MOST_READS: usize = 1_000;
/// A read of a whole run, with its instances or its events, counts as this many reads.
const WHOLE_RUN_READS: usize = 4;
/// How many runs of one DAG are examined for one lead.
const MOST_RUNS: usize = 10;

/// How many queued runs of one DAG are examined. The others mostly wait for the same thing.
const MOST_QUEUED: usize = 2;

/// Something that has not happened, and that the search has still to explain.
enum Lead {
    /// Events have not started a run of the DAG for one of these partitions or, if none is given, its next run.
    Inputs { dag: KnownDag, partitions: Vec<String> },
    /// The DAG `consumer` has not got an event.
    Event { need: Need, consumer: DagId, demand: Demand },
    /// Some runs of a DAG, or these tasks in them, have not succeeded. The runs need not exist.
    Runs { dag: DagId, which: Runs, tasks: Vec<Name> },
    /// One run, or some tasks in it, have not succeeded.
    Run(RunLead),
}

/// What tells one lead from another.
#[derive(PartialEq, Eq, Hash)]
enum LeadKey {
    Inputs(DagId, Vec<String>),
    Event(Need, DagId, std::mem::Discriminant<Demand>),
    Runs(DagId, Runs, Vec<Name>),
    Run(RunKey, Vec<Name>),
}

impl Lead {
    fn key(&self) -> LeadKey {
        match self {
            Self::Inputs { dag, partitions } => LeadKey::Inputs(dag.id().clone(), partitions.clone()),
            Self::Event { need, consumer, demand } => {
                LeadKey::Event(need.clone(), consumer.clone(), std::mem::discriminant(demand))
            }
            Self::Runs { dag, which, tasks } => LeadKey::Runs(dag.clone(), which.clone(), tasks.clone()),
            Self::Run(lead) => LeadKey::Run(lead.run.key, lead.tasks.clone()),
        }
    }

    fn dag(&self) -> &DagId {
        match self {
            Self::Inputs { dag, .. } => dag.id(),
            Self::Event { consumer: dag, .. } | Self::Runs { dag, .. } => dag,
            Self::Run(lead) => &lead.run.dag,
        }
    }
}

pub struct Search<'a, R> {
    records: &'a mut R,
    subject: &'a Subject,
    /// It is read when it is first needed. A question about a finished run seldom needs it.
    catalog: Option<Arc<Catalog>>,
    reads: usize,
    leads: VecDeque<(Lead, Route)>,
    /// The leads that have been queued, each with the most bearing that it had.
    seen: HashMap<LeadKey, Bearing>,
    /// The recent runs of each producer that have not made each dataset.
    shortfalls: HashMap<(DagId, DatasetName), Vec<Shortfall>>,
    /// The datasets whose events are missing. Their watchers are asked together, at the end.
    lacking: Vec<(DatasetName, Route)>,
    findings: Vec<Finding>,
    unread: BTreeSet<DagId>,
}

impl<'a, R: Records> Search<'a, R> {
    pub fn new(records: &'a mut R, subject: &'a Subject) -> Self {
        Self {
            records,
            subject,
            catalog: None,
            reads: 0,
            leads: VecDeque::new(),
            seen: HashMap::new(),
            shortfalls: HashMap::new(),
            lacking: Vec::new(),
            findings: Vec::new(),
            unread: BTreeSet::new(),
        }
    }

    /// Returns the findings, and the DAGs in which something was left unread.
    pub async fn run(mut self) -> Result<(Vec<Finding>, Vec<DagId>), R::Error> {
        self.begin().await?;
        while let Some((lead, route)) = self.leads.pop_front() {
            if self.is_exhausted() {
                self.unread.insert(lead.dag().clone());
                continue;
            }
            match lead {
                Lead::Inputs { dag, partitions } => self.follow_inputs(&dag, partitions, &route).await?,
                Lead::Event { need, consumer, demand } => self.follow_event(&need, &consumer, demand, &route).await?,
                Lead::Runs { dag, which, tasks } => self.follow_runs(&dag, &which, &tasks, &route).await?,
                Lead::Run(lead) => self.follow_run(lead, &route).await?,
            }
        }
        self.examine_lacking_datasets().await?;
        Ok((self.findings, self.unread.into_iter().collect()))
    }

    async fn begin(&mut self) -> Result<(), R::Error> {
        let Subject { dag, run, task } = self.subject.clone();
        let route = Route::default();
        if !run.as_ref().is_some_and(|run| run.state.is_finished()) {
            self.note_if_inactive(&dag, false, &route);
        }
        if let Some(run) = run {
            self.add_lead(Lead::Run(RunLead::new(run, Vec::from_iter(task))), &route);
            return Ok(());
        }
        self.add_own_runs(dag.id()).await?;
        self.add_lead(Lead::Inputs { dag, partitions: Vec::new() }, &route);
        Ok(())
    }

    /// Adds leads for the subject's newest run, its unfinished runs, and the partitions that their last run has left undone.
    async fn add_own_runs(&mut self, dag: &DagId) -> Result<(), R::Error> {
        let runs = self.recent_runs(dag).await?;
        let mut partitions = HashSet::new();
        let mut backfills = HashSet::new();
        let mut added = 0;
        let mut queued = 0;
        for (number, run) in runs.into_iter().enumerate() {
            let partition = run.partition.as_deref().map(partition::canonical);
            let new_partition = partition.filter(|name| partitions.insert(name.clone()));
            // The newest run of a cancelled backfill stands for the others, and holds nothing up.
            let cancelled = cancelled_backfill(&run);
            if cancelled.is_some_and(|id| !backfills.insert(id)) {
                continue;
            }
            let bearing = if cancelled.is_some() { Bearing::Future } else { Bearing::Direct };
            let route = Route { bearing, ..Route::default() };
            queued += usize::from(run.state == RunState::Queued);
            let failed_outlets = self.failed_outlets(&run).await?;
            let is_undone = run.state == RunState::Failed || !failed_outlets.is_empty();
            let counts = match (run.state, new_partition) {
                _ if number == 0 => true,
                (RunState::Running, _) => true,
                (RunState::Queued, _) => queued <= MOST_QUEUED,
                (_, Some(name)) if is_undone && added < MOST_RUNS => {
                    let last = self.read_runs(dag, &Runs::Partition(name)).await?.pop();
                    last.is_none_or(|last| last.key == run.key)
                }
                _ => false,
            };
            if counts && added < MOST_RUNS {
                added += 1;
                self.add_lead(
                    Lead::Run(RunLead { is_latest: number == 0, ..RunLead::new(run, failed_outlets) }),
                    &route,
                );
            }
        }
        if added == MOST_RUNS {
            self.unread.insert(dag.clone());
        }
        Ok(())
    }

    /// Returns the tasks with an outlet that have failed in a run that has succeeded all the same.
    async fn failed_outlets(&mut self, run: &Run) -> Result<Vec<Name>, R::Error> {
        if run.failures_in_success() == 0 {
            return Ok(Vec::new());
        }
        let dag = self.definition_of(run).await?;
        let mut tasks = Vec::from_iter(0..dag.tasks.len() as u32);
        tasks.retain(|task| !dag.tasks[*task as usize].outlets.is_empty());
        if tasks.is_empty() {
            return Ok(Vec::new());
        }
        let states = self.read(1).states(&[run.key], &tasks).await?;
        tasks.retain(|task| states.get(&(run.key, *task)).is_some_and(|state| state.is_failure()));
        Ok(tasks.into_iter().map(|task| dag.tasks[task as usize].id.clone()).collect())
    }

    /// Queues a lead, unless it has been queued with at least as much bearing.
    fn add_lead(&mut self, lead: Lead, route: &Route) {
        let key = lead.key();
        if self.seen.get(&key).is_none_or(|before| route.bearing < *before) {
            self.seen.insert(key, route.bearing);
            self.leads.push_back((lead, route.clone()));
        }
    }

    fn note_if_inactive(&mut self, dag: &KnownDag, is_doubtful: bool, route: &Route) {
        if !dag.is_active() {
            let trouble = if dag.is_missing() { Trouble::Missing } else { Trouble::Paused };
            self.findings.push(Finding { is_doubtful, ..Finding::of_dag(trouble, dag.id(), route) });
        }
    }

    fn is_exhausted(&self) -> bool {
        self.reads >= MOST_READS
    }

    /// Counts `reads` against the limit, and returns the records to read from.
    fn read(&mut self, reads: usize) -> &mut R {
        self.reads += reads;
        self.records
    }

    async fn catalog(&mut self) -> Result<Arc<Catalog>, R::Error> {
        if let Some(catalog) = &self.catalog {
            return Ok(catalog.clone());
        }
        let catalog = Arc::new(self.read(1).catalog().await?);
        self.catalog = Some(catalog.clone());
        Ok(catalog)
    }

    async fn read_runs(&mut self, dag: &DagId, which: &Runs) -> Result<Vec<Arc<Run>>, R::Error> {
        Ok(self.read(1).runs(dag, which).await?.into_iter().map(Arc::new).collect())
    }

    /// Returns a DAG's newest runs, with the failed and unfinished ones that many newer runs would hide. Newest first.
    async fn recent_runs(&mut self, dag: &DagId) -> Result<Vec<Arc<Run>>, R::Error> {
        let mut runs = self.read_runs(dag, &Runs::Newest).await?;
        if runs.len() == crate::RUNS_READ {
            for state in [RunState::Failed, RunState::Running, RunState::Queued] {
                runs.extend(self.read_runs(dag, &Runs::InState(state)).await?);
            }
            runs.sort_by_key(|run| std::cmp::Reverse(run.key));
            runs.dedup_by_key(|run| run.key);
        }
        Ok(runs)
    }

    /// Returns the definition that a run uses. A run that has not started will take the version in force.
    async fn definition_of(&mut self, run: &Run) -> Result<Arc<Dag>, R::Error> {
        if run.started_at.is_none() {
            let catalog = self.catalog().await?;
            if let Some(dag) = catalog.dag(&run.dag) {
                return Ok(dag.definition.clone());
            }
        }
        self.records.version(&run.version).await
    }

    async fn render(
        &mut self,
        run: &Run,
        instance: InstanceIndex,
        template: &Template,
    ) -> Result<Option<String>, R::Error> {
        if template.is_plain() {
            return Ok(Some(template.0.trim().to_owned()));
        }
        let text = self.read(WHOLE_RUN_READS).render(run.key, instance, template).await?;
        Ok(text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()))
    }
}

/// Returns the id of the run's backfill, if the run was cancelled.
fn cancelled_backfill(run: &Run) -> Option<u64> {
    run.backfill.filter(|_| run.was_cancelled()).map(|backfill| backfill.id)
}

/// Returns the need for an event of `dataset` in one of `partitions`, or in any partition if none is given.
fn need(dataset: &DatasetName, partitions: &[String], since: Option<Time>) -> Need {
    Need { dataset: dataset.clone(), partitions: partitions.to_vec(), since }
}
