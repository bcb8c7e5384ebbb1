//! Finds the runs of a producer that owe an event of a dataset.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use chrono::{TimeDelta, Timelike};
use pitot_model::definition::Dag;
use pitot_model::record::{Run, RunState, TaskState};
use pitot_model::scheduling::Need;
use pitot_model::{DagId, DatasetName, partition};

use super::debts::{Covers, Debt, Producing};
use super::{Demand, Lead, MOST_QUEUED, MOST_RUNS, RunLead, Search, cancelled_backfill, need};
use crate::finding::{Bearing, Route};
use crate::{KnownDag, RUNS_READ, Records, Runs};

/// A run that owes an event, which nothing else has made up for.
#[derive(Clone)]
pub struct Shortfall {
    run: Arc<Run>,
    debt: Debt,
    /// Whether the run has skipped those tasks, and is not the producer's newest.
    is_earlier_skip: bool,
    /// Whether a newer run has produced the dataset.
    is_overtaken: bool,
}

/// Whether a run's logical date was chosen, and is not just the moment at which something started the run.
pub fn stands_for_a_date(run: &Run) -> bool {
    let date = run.logical_date;
    run.kind.is_timed() || (date != run.created_at && date.second() == 0 && date.nanosecond() == 0)
}

impl Shortfall {
    fn is_for(&self, partitions: &[String]) -> bool {
        matches!(&self.debt.covers, Covers::Partition(name) if partitions.contains(name))
    }
}

impl<R: Records> Search<'_, R> {
    /// Adds a lead for each run of `producer` that owes the event `need`. Returns whether there is such a run.
    pub(super) async fn add_runs_that_owe(
        &mut self,
        need: &Need,
        producer: &KnownDag,
        consumer: &DagId,
        demand: Demand,
        route: &Route,
    ) -> Result<bool, R::Error> {
        let mut shortfalls = self.recent_shortfalls(producer.id(), &need.dataset).await?;
        if need.partitions.is_empty() {
            // A skip is meant. It matters only while it is the producer's last word.
            shortfalls.retain(|shortfall| !shortfall.is_earlier_skip);
            // The newest run of a cancelled backfill stands for the others.
            let mut backfills = HashSet::new();
            shortfalls.retain(|shortfall| cancelled_backfill(&shortfall.run).is_none_or(|id| backfills.insert(id)));
        } else {
            shortfalls.retain(|shortfall| shortfall.is_for(&need.partitions));
            if shortfalls.is_empty() {
                shortfalls = self.older_shortfalls(producer.id(), need).await?;
            }
        }
        if shortfalls.len() > MOST_RUNS {
            shortfalls.truncate(MOST_RUNS);
            self.unread.insert(producer.id().clone());
        }
        let mut has_a_run = false;
        for shortfall in shortfalls {
            if demand == Demand::Next && self.has_run_without(&shortfall, consumer).await? {
                continue;
            }
            // A day of a cancelled backfill holds nothing up, unless something waits for that day.
            let is_given_up = demand == Demand::Next && cancelled_backfill(&shortfall.run).is_some();
            let route = &Route { bearing: if is_given_up { Bearing::Future } else { route.bearing }, ..route.clone() };
            let Shortfall { run, debt: Debt { tasks, covers, .. }, is_overtaken, .. } = shortfall;
            // For an event of any partition, a run that has been overtaken does not explain why no further one comes.
            has_a_run |= !is_overtaken || !need.partitions.is_empty();
            if !run.state.is_finished() {
                self.note_if_inactive(producer, false, route);
            }
            let is_doubtful = is_overtaken && matches!(covers, Covers::Date(_));
            let partition = if let Covers::Partition(name) = covers { Some(name) } else { None };
            let dataset = Some(need.dataset.clone());
            self.add_lead(Lead::Run(RunLead { dataset, partition, is_doubtful, ..RunLead::new(run, tasks) }), route);
        }
        Ok(has_a_run)
    }

    /// Whether `consumer` has had a run for the partition since the producer gave up on it, as after a trigger by hand.
    async fn has_run_without(&mut self, shortfall: &Shortfall, consumer: &DagId) -> Result<bool, R::Error> {
        let (Covers::Partition(name), Some(ended_at)) = (&shortfall.debt.covers, shortfall.run.ended_at) else {
            return Ok(false);
        };
        // The instances that have succeeded have started such a run themselves.
        if shortfall.debt.is_partial {
            return Ok(false);
        }
        let run = self.read_runs(consumer, &Runs::Partition(name.clone())).await?.pop();
        Ok(run.is_some_and(|run| run.created_at >= ended_at && run.key > shortfall.run.key))
    }

    async fn recent_shortfalls(&mut self, dag: &DagId, dataset: &DatasetName) -> Result<Vec<Shortfall>, R::Error> {
        let key = (dag.clone(), dataset.clone());
        if let Some(known) = self.shortfalls.get(&key) {
            return Ok(known.clone());
        }
        let runs = self.recent_runs(dag).await?;
        let shortfalls = self.shortfalls_among(runs, dataset).await?;
        self.shortfalls.insert(key, shortfalls.clone());
        Ok(shortfalls)
    }

    /// Looks for the runs that owe a partition, however many runs have been made since.
    async fn older_shortfalls(&mut self, dag: &DagId, need: &Need) -> Result<Vec<Shortfall>, R::Error> {
        let mut runs = Vec::new();
        for name in &need.partitions {
            let mut found = self.read_runs(dag, &Runs::Partition(name.clone())).await?;
            // A run without a partition may give one to its event, most likely the one of its own date.
            if found.is_empty()
                && let Some(span) = partition::interval(name)
            {
                found = self.read_runs(dag, &Runs::Between(span.start, span.end - TimeDelta::microseconds(1))).await?;
            }
            runs.extend(found);
        }
        runs.sort_by_key(|run| std::cmp::Reverse(run.key));
        runs.dedup_by_key(|run| run.key);
        let mut shortfalls = self.shortfalls_among(runs, &need.dataset).await?;
        shortfalls.retain(|shortfall| shortfall.is_for(&need.partitions));
        Ok(shortfalls)
    }

    /// Returns those of `runs` that owe an event of `dataset`. Both lists have the newest run first.
    async fn shortfalls_among(
        &mut self,
        runs: Vec<Arc<Run>>,
        dataset: &DatasetName,
    ) -> Result<Vec<Shortfall>, R::Error> {
        let runs = self.with_outlet_tasks(runs, dataset).await?;
        let mut shortfalls = Vec::new();
        let mut covered = HashSet::new();
        let mut queued = 0;
        for (number, producing) in runs.iter().enumerate() {
            let run = &producing.run;
            queued += usize::from(run.state == RunState::Queued);
            if producing.has_produced_all() || (run.state == RunState::Queued && queued > MOST_QUEUED) {
                continue;
            }
            for debt in self.debts_of(producing, dataset).await? {
                let is_newest = covered.insert(debt.covers.clone());
                if run.state.is_finished() {
                    // Later runs are not all known beyond the newest ones, and only a partition can be looked up.
                    let is_unknown = number >= RUNS_READ && matches!(debt.covers, Covers::Date(_));
                    if !is_newest || is_unknown || self.is_made_good(run, &debt, dataset, &runs).await? {
                        continue;
                    }
                }
                let is_skipped =
                    |(_, state): &(u32, TaskState)| matches!(state, TaskState::Skipped | TaskState::Removed);
                shortfalls.push(Shortfall {
                    run: run.clone(),
                    debt,
                    is_earlier_skip: number > 0
                        && run.state == RunState::Success
                        && producing.tasks.iter().all(is_skipped),
                    is_overtaken: run.state.is_finished() && runs[..number].iter().any(Producing::has_produced),
                });
            }
        }
        Ok(shortfalls)
    }

    /// Adds to each run the tasks that have `dataset` as an outlet. Leaves out a run whose version has no such task.
    async fn with_outlet_tasks(
        &mut self,
        runs: Vec<Arc<Run>>,
        dataset: &DatasetName,
    ) -> Result<Vec<Producing>, R::Error> {
        let mut found = Vec::<Producing>::new();
        for run in runs {
            let definition = self.definition_of(&run).await?;
            let tasks = outlet_tasks(&definition, dataset);
            if !tasks.is_empty() {
                found.push(Producing { run, definition, tasks });
            }
        }
        if found.is_empty() {
            return Ok(found);
        }
        let keys = Vec::from_iter(found.iter().map(|one| one.run.key));
        let indexes = BTreeSet::from_iter(found.iter().flat_map(|one| &one.tasks).map(|(task, _)| *task));
        let indexes = Vec::from_iter(indexes);
        let states = self.read(1).states(&keys, &indexes).await?;
        for Producing { run, tasks, .. } in &mut found {
            for (task, state) in tasks {
                *state = states.get(&(run.key, *task)).copied().unwrap_or_default();
            }
        }
        Ok(found)
    }

    /// Whether another run or a publisher has sent the event since the finished run `run` began.
    async fn is_made_good(
        &mut self,
        run: &Run,
        debt: &Debt,
        dataset: &DatasetName,
        others: &[Producing],
    ) -> Result<bool, R::Error> {
        let since = run.started_at.unwrap_or(run.created_at);
        let partitions = match &debt.covers {
            Covers::Partition(name) => std::slice::from_ref(name),
            Covers::Whole => &[],
            Covers::Date(date) => {
                let is_rerun = |other: &Producing| {
                    let has_the_date = other.run.logical_date == *date || !stands_for_a_date(&other.run);
                    has_the_date && other.has_produced() && other.run.started_at >= Some(since)
                };
                if others.iter().any(is_rerun) {
                    return Ok(true);
                }
                return Ok(self.read(1).last_published(dataset).await? >= Some(since));
            }
        };
        // The run before this one may have sent its event at the very instant at which this one began.
        let need = need(dataset, partitions, Some(since + TimeDelta::microseconds(1)));
        if debt.is_partial {
            return self.read(1).is_met_by_another(&need, run).await;
        }
        Ok(self.read(1).arrival(&need, &run.dag).await?.is_some())
    }
}

fn outlet_tasks(dag: &Dag, dataset: &DatasetName) -> Vec<(u32, TaskState)> {
    let tasks = (0..).zip(&dag.tasks).filter(|(_, task)| task.outlets.iter().any(|outlet| outlet.dataset == *dataset));
    tasks.map(|(index, _)| (index, TaskState::None)).collect()
}
