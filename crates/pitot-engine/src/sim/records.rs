//! Lets `pitot-why` read the simulated world, as the server lets it read the real one.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use pitot_model::definition::Dag;
use pitot_model::record::*;
use pitot_model::scheduling::{Command, Need, Reply};
use pitot_model::text::Template;
use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, Name, partition};
use pitot_why::{Arrival, Catalog, Diagnosis, KnownDag, RUNS_READ, Records, Runs, Subject};

use super::World;

impl World {
    /// Asks why a DAG has not run or, with `run`, why that run has not finished.
    pub fn diagnose(&mut self, dag: &str, run: Option<RunKey>) -> Diagnosis {
        self.diagnose_with(dag, run, true)
    }

    /// Asks why a DAG has not run. No command is sent, so the world stays exactly as it is.
    pub fn diagnose_from_the_store(&mut self, dag: &str) -> Diagnosis {
        self.diagnose_with(dag, None, false)
    }

    fn diagnose_with(&mut self, dag: &str, run: Option<RunKey>, asks_scheduler: bool) -> Diagnosis {
        let record = self.store.dags[dag].clone();
        let definition = self.store.versions[&record.version].clone();
        let run = run.map(|key| Arc::new(self.run(key).clone()));
        let subject = Subject { dag: KnownDag::of((record, definition)), run, task: None };
        let now = self.now;
        let mut records = WorldRecords { world: self, asks_scheduler };
        let search = pin!(pitot_why::diagnose(&mut records, &subject, now));
        let Poll::Ready(Ok(diagnosis)) = search.poll(&mut Context::from_waker(Waker::noop())) else {
            panic!("nothing in the simulation waits");
        };
        diagnosis
    }
}

struct WorldRecords<'a> {
    world: &'a mut World,
    asks_scheduler: bool,
}

fn partition_of(event: &Event) -> Option<String> {
    event.body.partition.as_deref().map(partition::canonical)
}

fn newest_meeting<'a>(events: &'a [Event], need: &Need) -> Option<&'a Event> {
    events.iter().rfind(|event| {
        !event.body.is_replay() && need.is_met_by(&event.body.dataset, partition_of(event).as_ref(), event.stored_at)
    })
}

impl Records for WorldRecords<'_> {
    type Error = Infallible;

    async fn catalog(&mut self) -> Result<Catalog, Infallible> {
        let snapshot = self.world.store.snapshot();
        Ok(Catalog::new(snapshot.dags, snapshot.datasets))
    }

    async fn version(&mut self, version: &Name) -> Result<Arc<Dag>, Infallible> {
        Ok(self.world.store.versions[version].clone())
    }

    async fn runs(&mut self, dag: &DagId, which: &Runs) -> Result<Vec<Run>, Infallible> {
        let is_selected = |run: &&Run| match which {
            Runs::Newest | Runs::Latest => true,
            Runs::InState(state) => run.state == *state,
            Runs::Between(from, to) => (*from..=*to).contains(&run.logical_date),
            Runs::Id(run_id) => run.run_id == *run_id,
            Runs::Date(date) => run.logical_date == *date,
            Runs::Partition(name) => run.partition.as_deref().map(partition::canonical).as_ref() == Some(name),
            Runs::Before(date) => run.logical_date < *date,
        };
        let mut runs = Vec::from_iter(self.world.store.runs_of(dag).filter(is_selected).cloned());
        if matches!(which, Runs::Latest | Runs::Before(_) | Runs::Between(..)) {
            runs.sort_by_key(|run| run.logical_date);
        }
        let limit = if matches!(which, Runs::Newest | Runs::InState(_) | Runs::Between(..)) { RUNS_READ } else { 1 };
        Ok(runs.into_iter().rev().take(limit).collect())
    }

    async fn states(
        &mut self,
        runs: &[RunKey],
        instances: &[InstanceIndex],
    ) -> Result<HashMap<(RunKey, InstanceIndex), TaskState>, Infallible> {
        let rows =
            self.world.store.tasks.iter().filter(|((run, index), _)| runs.contains(run) && instances.contains(index));
        Ok(rows.map(|(key, instance)| (*key, instance.state)).collect())
    }

    async fn instances(&mut self, run: &Run) -> Result<Vec<(InstanceIndex, TaskInstance)>, Infallible> {
        Ok(self.world.store.rows(run.key).map(|(index, instance)| (index, instance.clone())).collect())
    }

    async fn pending(&mut self, dag: &DagId, limit: usize) -> Result<Vec<PendingInput>, Infallible> {
        let events = self.world.pending(dag).into_iter().rev().filter_map(|seq| self.world.store.event(seq));
        let input = |event: &Event| PendingInput {
            dataset: event.body.dataset.clone(),
            partition: event.body.partition.clone(),
            stored_at: event.stored_at,
        };
        Ok(events.take(limit).map(input).collect())
    }

    async fn arrival(&mut self, need: &Need, dag: &DagId) -> Result<Option<Arrival>, Infallible> {
        let store = &self.world.store;
        Ok(newest_meeting(&store.events, need).map(|event| match store.fates.get(&(event.seq, dag.clone())) {
            Some(Fate::Claimed(run)) => Arrival::Claimed(store.runs[run].run_id.clone()),
            Some(Fate::Dropped { reason }) => Arrival::Dropped(reason.to_string()),
            None if event.seq <= store.cursor.folded => Arrival::Unheard,
            Some(Fate::Pending) | None => Arrival::Pending,
        }))
    }

    async fn is_met_by_another(&mut self, need: &Need, run: &Run) -> Result<bool, Infallible> {
        let Some(event) = newest_meeting(&self.world.store.events, need) else { return Ok(false) };
        Ok(event.body.origin.producer.as_ref().is_none_or(|by| by.dag != run.dag || by.run_id != run.run_id))
    }

    async fn last_published(&mut self, dataset: &DatasetName) -> Result<Option<Time>, Infallible> {
        let is_published = |event: &&Event| {
            event.body.dataset == *dataset && event.body.source != OUTLET_SOURCE && !event.body.is_replay()
        };
        Ok(self.world.store.events.iter().rfind(is_published).map(|event| event.stored_at))
    }

    /// The simulated world has no watchers.
    async fn broken_watchers(&mut self, _: &[DatasetName]) -> HashMap<DatasetName, String> {
        HashMap::new()
    }

    /// The simulated world knows only the templates `{{ ds }}` and `{{ map_index }}`.
    async fn render(
        &mut self,
        run: RunKey,
        instance: InstanceIndex,
        template: &Template,
    ) -> Result<Option<String>, Infallible> {
        if template.0 == "{{ map_index }}" {
            let row = self.world.store.rows(run).find(|(index, _)| *index == instance);
            return Ok(row.and_then(|(_, row)| row.map_index).map(|number| number.to_string()));
        }
        Ok((template.0 == "{{ ds }}").then(|| self.world.run(run).logical_date.format("%F").to_string()))
    }

    async fn describe(&mut self, run: &Run, task: Option<Name>) -> Option<String> {
        if !self.asks_scheduler {
            return None;
        }
        let why = Command::Why { dag: run.dag.clone(), run_id: Some(run.run_id.clone()), task: task.clone() };
        let Ok(Reply::Why(reasons)) = self.world.command(why) else { return None };
        reasons.iter().find(|reason| reason.task == task).map(|reason| reason.full_text(|_| true))
    }
}
