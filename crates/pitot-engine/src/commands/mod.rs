//! Carries out the commands that people give on DAGs, runs, pending events and pools.

mod approval;
mod checks;
mod clearing;
mod new_runs;
mod why;

use pitot_model::record::{Pool, RunKey, RunState, TaskState};
use pitot_model::scheduling::{Affected, Command, Discard, Refusal, Reply, StoredRun};
use pitot_model::time::Time;
use pitot_model::{DagId, RunId, partition};

use crate::Engine;
use crate::restore::OlderPlans;
use why::Explainer;

impl Engine {
    /// Carries out a command, and returns the reply to send once the batch is committed. `recalled` holds the stored
    /// runs that [`Command::recall`] names. Unless the command [`Command::joins_a_batch`], commit a batch before it,
    /// and take another before any input but [`crate::Input::FireTimers`].
    pub fn command(&mut self, command: Command, recalled: Vec<StoredRun>, now: Time) -> Result<Reply, Refusal> {
        self.now = now;
        let reply = self.carry_out(command, recalled);
        self.evaluate_all();
        reply
    }

    fn carry_out(&mut self, command: Command, recalled: Vec<StoredRun>) -> Result<Reply, Refusal> {
        let affected = match command {
            Command::Trigger { dag, run } => return self.trigger(&dag, run, None, !recalled.is_empty()),
            Command::Backfill { dag, backfill } => {
                return self.backfill(&dag, backfill, None, recalled).map(Reply::Backfill);
            }
            Command::ListPools => return Ok(Reply::Pools(self.dispatch.pools_in_use())),
            Command::ListWorkers => return Ok(Reply::Workers(self.dispatch.workers_in_use(&self.runs))),
            Command::Why { dag, run_id: None, .. } => return Explainer::of(self).why_dag(&dag).map(Reply::Why),
            Command::Why { dag, run_id: Some(run_id), task } => {
                let key = self.open_run(&dag, &run_id, recalled)?;
                return Explainer::of(self).why_run(key, task).map(Reply::Why);
            }
            Command::Pause { dag, paused } => self.set_paused(&dag, paused),
            Command::Cancel { dag, run_id: None, dry_run } => self.cancel_all(&dag, dry_run),
            Command::Cancel { dag, run_id: Some(run_id), dry_run } => {
                let key = self.open_run(&dag, &run_id, recalled)?;
                self.cancel(key, dry_run)
            }
            Command::CancelBackfill { dag, id, dry_run } => self.cancel_backfill(&dag, id, dry_run),
            Command::Clear { dag, run_id, clear } => {
                let key = self.open_run(&dag, &run_id, recalled)?;
                self.clear(key, &clear)
            }
            Command::Mark { dag, run_id, mark, outlets } => {
                let key = self.open_run(&dag, &run_id, recalled)?;
                self.mark(key, &mark, outlets)
            }
            Command::Decide { decision, .. } => self.decide(*decision),
            Command::DeleteRun { dag, run_id } => {
                let key = self.open_run(&dag, &run_id, recalled)?;
                self.delete_run(key)
            }
            Command::DeleteDag { dag } => self.delete_dag(&dag),
            Command::Discard { dag, discard } => self.discard(&dag, &discard, "it was discarded by hand"),
            Command::SetPool(pool) => self.set_pool(pool),
            Command::DeletePool { name } => {
                self.dispatch.delete_pool(name, &mut self.batch).map(|()| Affected::default())
            }
        };
        affected.map(Reply::Affected)
    }

    /// Finds a run in memory, or else loads the stored one.
    fn open_run(&mut self, dag: &DagId, run_id: &RunId, mut recalled: Vec<StoredRun>) -> Result<RunKey, Refusal> {
        if let Some(key) = self.catalog.find(dag)?.runs.key_of(run_id) {
            return Ok(key);
        }
        let stored = recalled.pop().ok_or_else(|| Refusal::no_run(dag, run_id))?;
        Ok(self.reopen(stored, &mut OlderPlans::new()))
    }

    pub(crate) fn set_paused(&mut self, dag: &DagId, paused: bool) -> Result<Affected, Refusal> {
        if self.catalog.find(dag)?.record().paused == paused {
            return Ok(Affected::default());
        }
        self.catalog.set_paused(dag, paused);
        // The watchers of an asset run only while it triggers a DAG that is not paused.
        self.batch.reload_watches();
        if paused {
            for key in self.catalog[dag].runs.keys() {
                self.dispatch.withdraw(&self.runs[key]);
            }
            self.arm_expiry(dag);
            return Ok(Affected::default());
        }
        let events = self.catalog[dag].inbox.len();
        self.refold(dag);
        self.dags_to_review.insert(dag.clone());
        for key in self.catalog[dag].runs.sorted_keys() {
            if self.runs[key].record.state == RunState::Running {
                self.resume_tasks(key);
            }
        }
        Ok(Affected { events, owed_runs: self.catalog[dag].ticks_owed(self.now), ..Affected::default() })
    }

    fn cancel(&mut self, key: RunKey, dry_run: bool) -> Result<Affected, Refusal> {
        let run = &self.runs[key];
        let record = &run.record;
        if record.state.is_finished() {
            return Err(Refusal::Conflict(format!("run {} has already ended as {}", record.run_id, record.state)));
        }
        let unfinished = run.indices().filter(|&index| !run.instance(index).state.is_finished());
        let tasks = unfinished.map(|index| run.label(index)).collect();
        if !dry_run {
            self.fail_run_early(key, "cancelled", TaskState::Failed);
        }
        Ok(Affected { runs: 1, tasks, dry_run, ..Affected::default() })
    }

    /// Cancels those of the runs that are unfinished, and returns how many they are.
    fn cancel_each(&mut self, keys: Vec<RunKey>, dry_run: bool) -> usize {
        let mut cancelled = 0;
        for key in keys {
            if self.cancel(key, dry_run).is_ok() {
                cancelled += 1;
            }
        }
        cancelled
    }

    fn cancel_backfill(&mut self, dag: &DagId, id: u64, dry_run: bool) -> Result<Affected, Refusal> {
        let mut keys = self.catalog.find(dag)?.runs.sorted_keys();
        keys.retain(|&key| self.runs[key].backfill_id() == Some(id));
        Ok(Affected { runs: self.cancel_each(keys, dry_run), dry_run, ..Affected::default() })
    }

    /// Cancels a DAG's runs, discards its pending events, and gives up the runs that its schedule owes.
    fn cancel_all(&mut self, dag: &DagId, dry_run: bool) -> Result<Affected, Refusal> {
        let everything = Discard { dry_run, ..Discard::default() };
        let events = self.discard(dag, &everything, "the DAG's runs and backlog were cancelled")?.events;
        let keys = self.catalog[dag].runs.sorted_keys();
        let runs = self.cancel_each(keys, dry_run);
        let owed_runs = self.catalog[dag].ticks_owed(self.now);
        // A timetable in Python may owe runs that it has not named yet.
        let may_owe_runs = owed_runs > 0 || self.catalog[dag].plan().dag.python_schedule().is_some();
        if may_owe_runs && !dry_run {
            self.catalog.set_last_tick(dag, self.now);
            self.dags_to_review.insert(dag.clone());
        }
        Ok(Affected { runs, events, owed_runs, dry_run, tasks: Vec::new() })
    }

    fn discard(&mut self, dag: &DagId, discard: &Discard, reason: &str) -> Result<Affected, Refusal> {
        let partition = discard.partition.as_deref().map(partition::canonical);
        let selected = self.catalog.find(dag)?.inbox.iter().filter(|event| {
            discard.dataset.as_ref().is_none_or(|dataset| *dataset == event.dataset)
                && discard.seq.is_none_or(|seq| seq == event.seq)
                && (partition.is_none() || partition == event.join_key())
        });
        let seqs = Vec::from_iter(selected.map(|event| event.seq));
        if !discard.dry_run {
            let entry = self.catalog.dag_mut(dag);
            for &seq in &seqs {
                entry.drop_event(seq, reason, &mut self.batch);
            }
            self.arm_expiry(dag);
        }
        Ok(Affected { events: seqs.len(), dry_run: discard.dry_run, ..Affected::default() })
    }

    fn delete_run(&mut self, key: RunKey) -> Result<Affected, Refusal> {
        let record = &self.runs[key].record;
        if !record.state.is_finished() {
            return Err(Refusal::Conflict(format!("run {} is {}; cancel it first", record.run_id, record.state)));
        }
        self.batch.delete_run(key);
        self.followers.on_deleted(key, &self.runs, &mut self.batch);
        Ok(Affected { runs: 1, ..Affected::default() })
    }

    fn delete_dag(&mut self, dag: &DagId) -> Result<Affected, Refusal> {
        let record = self.catalog.find(dag)?.record();
        if record.missing_since.is_none() {
            return Err(Refusal::Conflict(format!("{} still defines DAG {dag}; remove it there first", record.file)));
        }
        let affected = self.cancel_all(dag, false)?;
        self.catalog.delete(dag, &mut self.timers, &mut self.batch);
        Ok(affected)
    }

    fn set_pool(&mut self, mut pool: Pool) -> Result<Affected, Refusal> {
        pool.name = pool.name.trim().into();
        checks::pool_name(&pool.name)?;
        self.dispatch.set_pool(pool, &mut self.batch);
        Ok(Affected::default())
    }
}
