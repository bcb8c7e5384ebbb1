//! Goes from a DAG to the events that it lacks, and from each of those to the DAGs that should have made it.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use pitot_model::definition::{Condition, Grouping};
use pitot_model::record::{PendingInput, Trouble};
use pitot_model::scheduling::Need;
use pitot_model::time::{Time, later, show_duration};
use pitot_model::{DagId, DatasetName, partition};

use super::schedule::{next_run_of, passed_over};
use super::{Lead, Search, need};
use crate::catalog::started_dag;
use crate::finding::{Bearing, Finding, Route};
use crate::{Arrival, EVENTS_READ, KnownDag, Records, Runs, awaited_dags, needed_datasets};

/// How many of a DAG's pending partitions are followed one by one. Failures in the others are found all the same.
pub(super) const MOST_PARTITIONS: usize = 5;

/// Why a DAG wants an event.
#[derive(Clone, Copy, PartialEq)]
pub enum Demand {
    /// No run can be made without it. The time is when the rest of the run's events arrived, if any has.
    Join(Option<Time>),
    /// A run or task waits for it, and will not use it up.
    Wait,
    /// It would be the DAG's next input. Nobody knows its partition.
    Next,
}

/// The pending events of one partition.
struct Join {
    partition: Option<String>,
    datasets: BTreeSet<DatasetName>,
    /// When the newest of the events was stored.
    since: Time,
}

/// Groups a DAG's pending events by partition. The partition with the newest event comes first.
fn joins(dag: &KnownDag, pending: Vec<PendingInput>) -> Vec<Join> {
    let mut joins = Vec::<Join>::new();
    for PendingInput { dataset, partition, stored_at } in pending {
        let partition = partition.filter(|_| dag.definition.grouping != Grouping::LikeAirflow);
        let partition = partition.as_deref().map(partition::canonical);
        match joins.iter_mut().find(|join| join.partition == partition) {
            Some(join) => _ = join.datasets.insert(dataset),
            None => joins.push(Join { partition, datasets: BTreeSet::from([dataset]), since: stored_at }),
        }
    }
    joins
}

/// Returns what `dag` still lacks for a run, beside the events of `join`.
fn lacking(dag: &KnownDag, join: Option<&Join>) -> Option<Condition> {
    let has = |dataset: &DatasetName| join.is_some_and(|join| join.datasets.contains(dataset));
    dag.definition.triggered_by.as_ref()?.lacking(&has)
}

impl<R: Records> Search<'_, R> {
    pub(super) async fn follow_inputs(
        &mut self,
        dag: &KnownDag,
        partitions: Vec<String>,
        route: &Route,
    ) -> Result<(), R::Error> {
        if let Some(rollup) = &dag.definition.rollup {
            return self.follow_periods(dag, rollup, &partitions, route).await;
        }
        let mut pending = Vec::new();
        if dag.definition.triggered_by.is_some() {
            pending = self.read(1).pending(dag.id(), EVENTS_READ).await?;
        }
        let joins = joins(dag, pending);
        if passes_partitions_on(dag) && !partitions.is_empty() {
            let join = joins.iter().find(|join| join.partition.as_ref().is_some_and(|name| partitions.contains(name)));
            self.add_lacking(dag, join, &partitions, route);
            return Ok(());
        }
        self.add_next_inputs(dag, &joins, route);
        for join in joins.iter().take(MOST_PARTITIONS) {
            self.add_lacking(dag, Some(join), join.partition.as_slice(), route);
        }
        self.add_other_inputs(dag, route).await
    }

    /// Adds leads for what `dag` depends on beside `triggered_by`: what its runs wait for, and the DAGs that start it.
    pub(super) async fn add_other_inputs(&mut self, dag: &KnownDag, route: &Route) -> Result<(), R::Error> {
        self.add_future_needs(dag, route);
        let starters = self.catalog().await?.starters(dag);
        for starter in starters {
            self.add_starter(dag, &starter, route);
        }
        Ok(())
    }

    /// Adds a lead for each event that `dag` lacks in one partition.
    fn add_lacking(&mut self, dag: &KnownDag, join: Option<&Join>, partitions: &[String], route: &Route) {
        let Some(lacking) = lacking(dag, join) else { return };
        let since = join.map(|join| join.since);
        let onwards = route.through(dag.id(), Bearing::Direct);
        if dag.id() == self.subject.dag.id() {
            self.findings.push(Finding {
                partition: partitions.first().cloned(),
                predicate: Some(format!("lacks {lacking}")),
                since,
                ..Finding::of_dag(Trouble::Pending, dag.id(), &onwards)
            });
        }
        for dataset in lacking.datasets() {
            let need = need(&dataset, partitions, None);
            self.add_lead(Lead::Event { need, consumer: dag.id().clone(), demand: Demand::Join(since) }, &onwards);
        }
    }

    /// Adds a lead for each input, whatever the partition. That finds the partitions of which nothing has arrived.
    fn add_next_inputs(&mut self, dag: &KnownDag, joins: &[Join], route: &Route) {
        for dataset in dag.definition.inputs() {
            let bearing = match joins.first().filter(|newest| newest.datasets.contains(&dataset)) {
                Some(Join { partition: None, .. }) => continue,
                Some(_) => Bearing::Arrived,
                None => Bearing::Direct,
            };
            self.add_next_event(dag, &dataset, &route.through(dag.id(), bearing));
        }
    }

    pub(super) fn add_next_event(&mut self, dag: &KnownDag, dataset: &DatasetName, route: &Route) {
        let need = need(dataset, &[], None);
        self.add_lead(Lead::Event { need, consumer: dag.id().clone(), demand: Demand::Next }, route);
    }

    /// Adds leads for what the next run of `dag` is going to wait for.
    fn add_future_needs(&mut self, dag: &KnownDag, route: &Route) {
        let onwards = route.through(dag.id(), Bearing::Future);
        for dataset in needed_datasets(&dag.definition) {
            self.add_next_event(dag, &dataset, &onwards);
        }
        for awaited in awaited_dags(&dag.definition) {
            self.add_lead(Lead::Runs { dag: awaited, which: Runs::Latest, tasks: Vec::new() }, &onwards);
        }
    }

    fn add_starter(&mut self, dag: &KnownDag, starter: &KnownDag, route: &Route) {
        if starter.id() == dag.id() {
            return;
        }
        let tasks = starter.definition.tasks.iter().filter(|task| started_dag(task).as_ref() == Some(dag.id()));
        let tasks = tasks.map(|task| task.id.clone()).collect();
        let onwards = route.through(dag.id(), Bearing::Direct);
        self.note_if_inactive(starter, false, &onwards);
        self.add_lead(Lead::Runs { dag: starter.id().clone(), which: Runs::Latest, tasks }, &onwards);
        self.add_lead(Lead::Inputs { dag: starter.clone(), partitions: Vec::new() }, &onwards);
    }

    pub(super) async fn follow_event(
        &mut self,
        need: &Need,
        consumer: &DagId,
        demand: Demand,
        route: &Route,
    ) -> Result<(), R::Error> {
        // Without a partition, an event that an earlier run has claimed says nothing about the next one.
        let mut arrival = None;
        if matches!(demand, Demand::Join(_)) && !need.partitions.is_empty() {
            arrival = self.read(1).arrival(need, consumer).await?;
        }
        if arrival == Some(Arrival::Pending) {
            return Ok(());
        }
        let mut producers = self.catalog().await?.producers(&need.dataset);
        producers.retain(|producer| producer.id() != consumer);
        let onwards = route.through_dataset(&need.dataset);
        let mut has_a_run = false;
        for producer in &producers {
            if self.is_exhausted() {
                self.unread.insert(consumer.clone());
                return Ok(());
            }
            has_a_run |= self.add_runs_that_owe(need, producer, consumer, demand, &onwards).await?;
        }
        if has_a_run && demand != Demand::Next {
            return Ok(());
        }
        if let Some(arrival) = arrival {
            self.note_used_event(need, consumer, arrival, demand, route);
            return Ok(());
        }
        self.add_sources(need, &producers, consumer, demand, route).await
    }

    /// Notes that the event which a join lacks has come already, and is gone.
    fn note_used_event(&mut self, need: &Need, consumer: &DagId, arrival: Arrival, demand: Demand, route: &Route) {
        let dataset = &need.dataset;
        let (predicate, detail) = match arrival {
            Arrival::Pending => return,
            Arrival::Claimed(run_id) => (format!("has used up {dataset}"), format!("run {run_id} claimed the event")),
            Arrival::Dropped(reason) => (format!("dropped {dataset}"), reason),
            Arrival::Unheard => (format!("missed {dataset}"), "the event came before the DAG listened".to_owned()),
        };
        self.findings.push(Finding {
            predicate: Some(predicate),
            detail: Some(detail + "; `pitot events replay` sends it again"),
            ..missing_event(Trouble::Dropped, consumer, need, demand, route)
        });
    }

    /// Looks beyond the runs of an event's producers: at the DAGs themselves, their inputs, and the dataset's watcher.
    async fn add_sources(
        &mut self,
        need: &Need,
        producers: &[KnownDag],
        consumer: &DagId,
        demand: Demand,
        route: &Route,
    ) -> Result<(), R::Error> {
        let dataset = &need.dataset;
        self.lacking.push((dataset.clone(), route.clone()));
        if producers.is_empty() && matches!(demand, Demand::Join(_)) && consumer != self.subject.dag.id() {
            let finding = missing_event(Trouble::Pending, consumer, need, demand, route);
            self.findings.push(Finding { predicate: Some(format!("lacks {dataset}")), ..finding });
        }
        let route = &route.through_dataset(dataset);
        let has_an_active_producer = producers.iter().any(KnownDag::is_active);
        for producer in producers {
            self.note_if_inactive(producer, has_an_active_producer, route);
            let sets_partition = sets_partition_of(producer, dataset);
            let keeps_partition = passes_partitions_on(producer) && !sets_partition;
            let partitions = if keeps_partition { need.partitions.clone() } else { Vec::new() };
            if demand != Demand::Next && partitions.is_empty() && producer.is_active() {
                let gives_none = !sets_partition && !need.partitions.is_empty();
                let passed = if sets_partition { self.date_passed_over(producer, need).await? } else { None };
                self.findings.push(Finding {
                    predicate: Some(format!("has not produced {dataset}")),
                    is_passed_over: passed.is_some(),
                    detail: Some(passed.unwrap_or_else(|| next_run_of(producer, gives_none))),
                    ..missing_event(Trouble::Pending, producer.id(), need, demand, route)
                });
            }
            self.add_lead(Lead::Inputs { dag: producer.clone(), partitions }, route);
        }
        Ok(())
    }

    /// Says so if `need` is for a date that has no run of `producer`, and that its schedule has left behind.
    async fn date_passed_over(&mut self, producer: &KnownDag, need: &Need) -> Result<Option<String>, R::Error> {
        // Where an hour's day would do too, the day comes last.
        let Some(span) = need.partitions.last().and_then(|name| partition::interval(name)) else { return Ok(None) };
        let Some(text) = passed_over(producer, span) else { return Ok(None) };
        let which = Runs::Between(span.start, span.end - TimeDelta::microseconds(1));
        Ok(self.read_runs(producer.id(), &which).await?.is_empty().then_some(text))
    }

    /// Notes which of the datasets that lack an event are late, or have a broken watcher.
    pub(super) async fn examine_lacking_datasets(&mut self) -> Result<(), R::Error> {
        let lacking = std::mem::take(&mut self.lacking);
        if lacking.is_empty() {
            return Ok(());
        }
        let catalog = self.catalog().await?;
        let mut watched = Vec::from_iter(BTreeSet::from_iter(lacking.iter().map(|(dataset, _)| dataset.clone())));
        watched.retain(|dataset| catalog.is_watched(dataset));
        let errors = self.records.broken_watchers(&watched).await;
        for (dataset, route) in lacking {
            let late = catalog.dataset(&dataset).filter(|record| record.late);
            let late = late.and_then(|record| Some((record.fresh_at, record.definition.freshness?)));
            let (trouble, detail, since) = match (errors.get(&dataset), late) {
                (Some(error), _) => (Trouble::Broken, error.clone(), None),
                (None, Some((fresh_at, freshness))) => {
                    let detail = format!("due every {}", show_duration(freshness));
                    (Trouble::Late, detail, Some(later(fresh_at, freshness)))
                }
                (None, None) => continue,
            };
            let detail = Some(detail);
            self.findings.push(Finding { dataset: Some(dataset), detail, since, ..Finding::new(trouble, &route) });
        }
        Ok(())
    }
}

/// Whether an outlet of `dag` gives the events of `dataset` a partition of its own.
fn sets_partition_of(dag: &KnownDag, dataset: &DatasetName) -> bool {
    let mut outlets = dag.definition.tasks.iter().flat_map(|task| &task.outlets);
    outlets.any(|outlet| outlet.dataset == *dataset && outlet.partition.is_some())
}

/// Whether events give their partition to the runs of `dag`.
fn passes_partitions_on(dag: &KnownDag) -> bool {
    dag.definition.triggered_by.is_some() && dag.definition.grouping != Grouping::LikeAirflow
}

fn missing_event(trouble: Trouble, dag: &DagId, need: &Need, demand: Demand, route: &Route) -> Finding {
    Finding {
        dataset: Some(need.dataset.clone()),
        partition: need.partitions.first().cloned(),
        since: if let Demand::Join(since) = demand { since } else { None },
        ..Finding::of_dag(trouble, dag, route)
    }
}
