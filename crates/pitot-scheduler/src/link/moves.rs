//! Takes the DAGs that are moving one step further, and compares the recent runs of both sides.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use pitot_connect::Airflow;
use pitot_connect::plugin::Stop;
use pitot_model::DagId;
use pitot_model::record::{AIRFLOW_SOURCE, DagRecord, Home, LinkRecord, Run, RunState};
use pitot_model::scheduling::LinkStep;
use pitot_model::time;
use pitot_store::{RunFilter, TimeRange};
use tokio::time::Instant;

use super::runs::is_for_airflow;
use super::{Link, LinkError, Result, is_refusal};

/// How many of a DAG's newest runs are copied when it is first linked, and when it is adopted.
const HISTORY_RUNS: usize = 200;
/// A comparison also covers all runs that have ended within this time.
const RECENT: Duration = Duration::from_secs(86_400);
/// The most runs of one DAG that a comparison reads here.
const MOST_COMPARED: usize = 100_000;
/// A pass copies the history of newly linked DAGs for this long, so that news is not held up.
const TIME_FOR_HISTORY: Duration = Duration::from_secs(2);
/// One DAG after another is compared at this pace. That finds deleted runs, which leave no trace among the changes.
const ROUND_INTERVAL: Duration = Duration::from_secs(30);

/// Whose turn it is to be compared.
#[derive(Default)]
pub(super) struct Rounds {
    last: Option<(DagId, Instant)>,
    /// The DAGs that need not wait for their turn, since the link has missed some of their changes.
    pub(super) out_of_step: HashSet<DagId>,
}

impl Rounds {
    /// Returns the DAG that is due, if one is.
    fn take_turn<'a>(&mut self, dags: &[&'a DagRecord]) -> Option<&'a DagRecord> {
        let next = match &self.last {
            Some((_, at)) if at.elapsed() < ROUND_INTERVAL => return None,
            Some((last, _)) => dags.iter().find(|record| record.id > *last).or(dags.first()),
            None => dags.first(),
        }?;
        self.last = Some((next.id.clone(), Instant::now()));
        Some(next)
    }
}

impl Link {
    /// Returns whether there is more to do soon. A DAG that fails holds up no other.
    pub(super) async fn advance_dags(&mut self, airflow: &Airflow) -> Result<bool> {
        let records = self.records().await?;
        let is_listed = |record: &&DagRecord| self.dags.contains_key(&record.id);
        let listed = Vec::from_iter(records.values().filter(is_listed));
        let in_turn = self.rounds.take_turn(&listed).map(|record| record.id.clone());
        let deadline = Instant::now() + TIME_FOR_HISTORY;
        let mut is_busy = false;
        let mut outcome = Ok(());
        for record in records.values() {
            let Some(link) = &record.link else { continue };
            let needs_history = !link.has_history || self.rounds.out_of_step.contains(&record.id);
            is_busy |= matches!(link.home, Home::Adopting | Home::Releasing) || needs_history;
            let advanced = match link.home {
                Home::Adopting => self.advance_adoption(airflow, record, link).await,
                Home::Releasing => self.advance_release(airflow, record, link).await,
                _ if needs_history && Instant::now() < deadline => self.compare(airflow, record, HISTORY_RUNS).await,
                _ if !needs_history && (!link.deleted_runs.is_empty() || in_turn.as_ref() == Some(&record.id)) => {
                    self.compare(airflow, record, 0).await
                }
                _ => Ok(()),
            };
            outcome = outcome.and(advanced);
        }
        outcome.map(|()| is_busy)
    }

    async fn advance_adoption(&mut self, airflow: &Airflow, record: &DagRecord, link: &LinkRecord) -> Result<()> {
        self.send_events(airflow).await?;
        // Airflow has had the events up to this one, so its answer accounts for them.
        let counted_through = self.progress.sent_event;
        let stop = match airflow.stop(&record.id, link.since, self.read_since()).await {
            // Somebody has deleted the DAG there.
            Err(fault) if is_refusal(&fault) && !self.dags.contains_key(&record.id) => {
                Stop { stopped: true, owed: Vec::new(), events: Vec::new() }
            }
            stop => stop?,
        };
        if !stop.stopped {
            return Ok(());
        }
        self.copy_events(stop.events).await?;
        self.compare(airflow, record, HISTORY_RUNS).await?;
        let mut also_counted = Vec::new();
        let mut after = counted_through;
        while let events @ [.., last] = &self.store.events_after(after, HISTORY_RUNS).await?[..] {
            after = last.seq;
            also_counted
                .extend(events.iter().filter(|event| event.body.source == AIRFLOW_SOURCE).map(|event| event.seq));
        }
        let owed = self.owed_to(&record.id, link.since, &stop.owed);
        self.tell(LinkStep::Adopted { dag: record.id.clone(), counted_through, also_counted, owed }).await?;
        // The runs that are queued there have been copied as Airflow's. The engine waits until they are taken over.
        self.copied.clear();
        let Some((adopted, _)) = self.store.dag(&record.id).await? else { return Ok(()) };
        self.compare(airflow, &adopted, 0).await
    }

    async fn advance_release(&mut self, airflow: &Airflow, record: &DagRecord, link: &LinkRecord) -> Result<()> {
        if !self.dags.contains_key(&record.id) {
            // Airflow does not run the DAG, so the release can be called off.
            self.tell(LinkStep::Seen(vec![(record.id.clone(), true)])).await?;
            return Err(LinkError::NoWayBack(record.id.clone()));
        }
        if self.has_running_run(&record.id).await? {
            return Ok(());
        }
        // No run starts here any more, so what is sent now is final.
        self.send_events(airflow).await?;
        self.send_changed_runs(airflow).await?;
        self.compare(airflow, record, HISTORY_RUNS).await?;
        self.send_queued_runs(airflow, &record.id).await?;
        if self.store.dag(&record.id).await?.is_none_or(|(record, _)| record.home() != Some(Home::Releasing)) {
            // Somebody has called the release off.
            return Ok(());
        }
        // From this step on, the engine lets nobody call it off. Before it, a short call-off may have started a run.
        self.tell(LinkStep::Seen(vec![(record.id.clone(), false)])).await?;
        if self.has_running_run(&record.id).await? {
            return Ok(());
        }
        self.send_changed_runs(airflow).await?;
        airflow.resume(&record.id, link.since).await?;
        self.tell(LinkStep::Released(record.id.clone())).await?;
        self.copied.clear();
        // A run may have been triggered here in the meantime.
        self.send_queued_runs(airflow, &record.id).await
    }

    /// Whether Pitot itself is executing a run of the DAG.
    async fn has_running_run(&self, dag: &DagId) -> Result<bool> {
        Ok(self.runs_in(dag, RunState::Running).await?.iter().any(|run| !run.detail.in_airflow))
    }

    async fn send_queued_runs(&mut self, airflow: &Airflow, dag: &DagId) -> Result<()> {
        let queued = self.runs_in(dag, RunState::Queued).await?;
        self.send_runs(airflow, queued, true).await
    }

    /// Gives each side the recent runs that it lacks or has in another state. These are the unfinished runs, those of
    /// the last day, and the `latest` newest ones.
    async fn compare(&mut self, airflow: &Airflow, record: &DagRecord, latest: usize) -> Result<()> {
        let dag = &record.id;
        let deleted_runs = record.link.as_ref().map(|link| link.deleted_runs.clone()).unwrap_or_default();
        if !self.dags.contains_key(dag) {
            self.rounds.out_of_step.remove(dag);
            return self.tell(LinkStep::Reconciled { dag: dag.clone(), deleted_runs }).await;
        }
        if !deleted_runs.is_empty() {
            airflow.delete_runs(self.store.installation(), dag, &deleted_runs).await?;
        }
        let since = time::earlier(time::now(), RECENT.min(self.retention));
        let mut states_there = HashMap::new();
        let mut page = None;
        loop {
            let history = airflow.history(dag, since, latest, page).await?;
            for run in history.runs {
                states_there.insert(run.run_id.clone(), run.state);
                self.copy_run(run).await?;
            }
            page = history.more;
            if page.is_none() {
                break;
            }
        }

        let of_dag = RunFilter { dag: Some(dag.to_string()), ..RunFilter::default() };
        let recent = TimeRange { since: Some(since), until: None };
        let mut here = self.store.runs_by_time(&of_dag, recent, None, MOST_COMPARED).await?;
        here.extend(self.store.runs(&of_dag, latest).await?);
        here.extend(self.runs_in(dag, RunState::Queued).await?);
        here.extend(self.runs_in(dag, RunState::Running).await?);
        here.sort_by_key(|run| run.key);
        here.dedup_by_key(|run| run.key);
        here.retain(|run| states_there.get(&run.run_id) != Some(&run.state));
        for run in here.iter().filter(|run| run.detail.in_airflow && !states_there.contains_key(&run.run_id)) {
            if run.ended_at.is_none_or(|end| end >= since) {
                self.tell(LinkStep::Gone { dag: dag.clone(), run_id: run.run_id.clone() }).await?;
            }
        }
        self.send_runs(airflow, here, is_for_airflow(record)).await?;
        self.rounds.out_of_step.remove(dag);
        self.tell(LinkStep::Reconciled { dag: dag.clone(), deleted_runs }).await
    }

    async fn runs_in(&self, dag: &DagId, state: RunState) -> Result<Vec<Run>> {
        let filter = RunFilter { dag: Some(dag.to_string()), state: Some(state), ..RunFilter::default() };
        Ok(self.store.runs(&filter, MOST_COMPARED).await?)
    }
}
