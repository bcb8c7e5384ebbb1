//! Carries out the commands that people give on DAGs, runs, pending events and pools.

mod checks;
mod clearing;
mod contract;
mod new_runs;
mod why;

use pitot_model::record::{Pool, Run, RunKey, RunState, TaskState};
use pitot_model::scheduling::{Affected, Command, Discard, Expected, Reason, Refusal, Reply, StoredRun};
use pitot_model::time::Time;
use pitot_model::{DagId, RunId, partition};
use serde_json::json;

use crate::Engine;
use crate::restore::OlderPlans;
use contract::Contract;
use why::Explainer;

impl Engine {
    /// Carries out a command, and returns the reply to send once the batch is committed. `recalled` holds the stored
    /// runs that [`Command::recall`] names. Unless the command [`Command::joins_a_batch`], commit a batch before it,
    /// and take another before any input but [`crate::Input::FireTimers`].
    pub fn command(
        &mut self,
        command: Command,
        expected: Option<&Expected>,
        recalled: Vec<StoredRun>,
        now: Time,
    ) -> Result<Reply, Refusal> {
        self.now = now;
        let reply = self.carry_out(command, expected, recalled);
        self.evaluate_all();
        reply
    }

    fn carry_out(
        &mut self,
        command: Command,
        expected: Option<&Expected>,
        mut recalled: Vec<StoredRun>,
    ) -> Result<Reply, Refusal> {
        self.check_home(&command)?;
        let contract = Contract::new(expected, self.cursor(), self.now);
        let affected = match command {
            Command::Trigger { dag, run } => return self.trigger(&dag, run, None, !recalled.is_empty()),
            Command::Backfill { dag, backfill } => {
                return self.backfill(&dag, backfill, None, recalled, &contract?).map(Reply::Backfill);
            }
            Command::ListPools => return Ok(Reply::Pools(self.dispatch.pools_in_use())),
            Command::ListWorkers => return Ok(Reply::Workers(self.dispatch.workers_in_use(&self.runs))),
            Command::Why { dag, run_id: None, .. } => return Explainer::of(self).why_dag(&dag).map(Reply::Why),
            Command::Why { dag, run_id: Some(run_id), task } => {
                if let Some(copy) = recalled.first().filter(|stored| stored.run.is_under_way_in_airflow()) {
                    let reason = Reason::general(format!("{} in Airflow", copy.run.state));
                    return Ok(Reply::Why(vec![Reason { run_id: Some(run_id), ..reason }]));
                }
                let key = self.open_run(&dag, &run_id, recalled)?;
                return Explainer::of(self).why_run(key, task).map(Reply::Why);
            }
            Command::Pause { dag, paused } => self.pause_by_hand(&dag, paused),
            Command::Adopt { dag } => self.adopt(&dag),
            Command::Release { dag } => self.release(&dag),
            Command::Link(step) => self.take_link_step(step, recalled.pop()),
            Command::Cancel { dag, run_id: None, dry_run } => self.cancel_all(&dag, dry_run, &contract?),
            Command::Cancel { dag, run_id: Some(run_id), dry_run } => {
                let key = self.open_run(&dag, &run_id, recalled)?;
                self.cancel(key, dry_run, &contract?)
            }
            Command::CancelBackfill { dag, id, dry_run } => self.cancel_backfill(&dag, id, dry_run, &contract?),
            Command::Clear { dag, run_id, clear } => {
                let key = self.open_run(&dag, &run_id, recalled)?;
                self.clear(key, &clear, &contract?)
            }
            Command::Mark { dag, run_id, mark, outlets } => {
                let key = self.open_run(&dag, &run_id, recalled)?;
                self.mark(key, &mark, outlets, &contract?)
            }
            Command::Decide { decision, .. } => self.decide(*decision),
            Command::DeleteRun { dag, run_id, dry_run } => {
                let record = match self.catalog.find(&dag)?.runs.key_of(&run_id) {
                    Some(key) => self.runs[key].record.clone(),
                    None => recalled.pop().ok_or_else(|| Refusal::no_run(&dag, &run_id))?.run,
                };
                self.delete_run(&record, dry_run, &contract?)
            }
            Command::DeleteDag { dag } => self.delete_dag(&dag, &contract?),
            Command::Discard { dag, discard } => self.discard(&dag, &discard, &contract?),
            Command::SetPool(pool) => self.set_pool(pool, expected),
            Command::DeletePool { name } => {
                self.dispatch.delete_pool(name, &mut self.batch).map(|()| Affected::default())
            }
        };
        affected.map(Reply::Affected)
    }

    /// Whether the command sets a pool to what it is already. Such a command shares its batch with other changes, so
    /// the batch cannot tell.
    pub(crate) fn repeats_a_setting(&self, command: &Command) -> bool {
        let Command::SetPool(pool) = command else { return false };
        let wanted = Pool { name: pool.name.trim().into(), ..pool.clone() };
        self.dispatch.pools_in_use().iter().any(|stored| stored.pool == wanted)
    }

    /// Finds a run in memory, or else loads the stored one.
    fn open_run(&mut self, dag: &DagId, run_id: &RunId, mut recalled: Vec<StoredRun>) -> Result<RunKey, Refusal> {
        if let Some(key) = self.catalog.find(dag)?.runs.key_of(run_id) {
            return Ok(key);
        }
        let stored = recalled.pop().ok_or_else(|| Refusal::no_run(dag, run_id))?;
        if stored.run.is_under_way_in_airflow() {
            return Err(Refusal::Conflict(format!("run {run_id} is {} in Airflow", stored.run.state)));
        }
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

    fn cancel(&mut self, key: RunKey, dry_run: bool, contract: &Contract) -> Result<Affected, Refusal> {
        let run = &self.runs[key];
        let record = &run.record;
        if record.state.is_finished() {
            return Err(Refusal::Conflict(format!("run {} has already ended as {}", record.run_id, record.state)));
        }
        // Tasks that end meanwhile do not count as a change, or a busy run could never be cancelled.
        let preview = contract.check(json!(["cancel", key, record.detail.reworked_at]), dry_run)?;
        let unfinished = run.indices().filter(|&index| !run.instance(index).state.is_finished());
        let tasks = unfinished.map(|index| run.label(index)).collect();
        if !dry_run {
            self.end_as_cancelled(key);
        }
        Ok(Affected { runs: 1, tasks, dry_run, preview, ..Affected::default() })
    }

    fn end_as_cancelled(&mut self, key: RunKey) {
        self.runs.edit(key).record.detail.cancelled = true;
        self.fail_run_early(key, "cancelled", TaskState::Failed);
    }

    /// Cancels those of the runs that are unfinished and that the contract covers, and returns how many they are.
    fn cancel_each(&mut self, keys: Vec<RunKey>, dry_run: bool, contract: &Contract) -> usize {
        let mut cancelled = 0;
        for key in keys {
            let record = &self.runs[key].record;
            if record.state.is_finished() || !contract.covers_run(record) {
                continue;
            }
            cancelled += 1;
            if !dry_run {
                self.end_as_cancelled(key);
            }
        }
        cancelled
    }

    fn cancel_backfill(
        &mut self,
        dag: &DagId,
        id: u64,
        dry_run: bool,
        contract: &Contract,
    ) -> Result<Affected, Refusal> {
        let mut keys = self.catalog.find(dag)?.runs.sorted_keys();
        let preview = contract.check(json!(["cancel backfill", id]), dry_run)?;
        keys.retain(|&key| self.runs[key].backfill_id() == Some(id));
        Ok(Affected { runs: self.cancel_each(keys, dry_run, contract), dry_run, preview, ..Affected::default() })
    }

    /// Cancels a DAG's runs, discards its pending events, and gives up the runs that its schedule owes.
    fn cancel_all(&mut self, dag: &DagId, dry_run: bool, contract: &Contract) -> Result<Affected, Refusal> {
        let preview = contract.check(json!(["cancel all", dag]), dry_run)?;
        let everything = Discard { dry_run, ..Discard::default() };
        let events = self.drop_pending(dag, &everything, "the DAG's runs and backlog were cancelled", contract)?;
        let keys = self.catalog[dag].runs.sorted_keys();
        let runs = self.cancel_each(keys, dry_run, contract);
        let entry = &self.catalog[dag];
        let owed_runs = entry.ticks_owed(contract.time());
        // A timetable in Python may owe runs that it has not named yet.
        let may_owe_runs = owed_runs > 0 || entry.plan().dag.python_schedule().is_some();
        let has_moved_on = entry.record().last_tick.is_some_and(|tick| tick > contract.time());
        if may_owe_runs && !has_moved_on && !dry_run {
            self.catalog.set_last_tick(dag, contract.time().min(self.now));
            self.dags_to_review.insert(dag.clone());
        }
        Ok(Affected { runs, events, owed_runs, dry_run, preview, ..Affected::default() })
    }

    fn discard(&mut self, dag: &DagId, discard: &Discard, contract: &Contract) -> Result<Affected, Refusal> {
        let Discard { dataset, partition, seq, seqs, dry_run } = discard;
        let preview = contract.check(json!(["discard", dag, dataset, partition, seq, seqs]), *dry_run)?;
        let events = self.drop_pending(dag, discard, "it was discarded by hand", contract)?;
        Ok(Affected { events, dry_run: *dry_run, preview, ..Affected::default() })
    }

    /// Drops the pending events that `discard` selects and the contract covers, and returns how many they are.
    fn drop_pending(
        &mut self,
        dag: &DagId,
        discard: &Discard,
        reason: &str,
        contract: &Contract,
    ) -> Result<usize, Refusal> {
        let partition = discard.partition.as_deref().map(partition::canonical);
        let selected = self.catalog.find(dag)?.inbox.iter().filter(|event| {
            discard.dataset.as_ref().is_none_or(|dataset| *dataset == event.dataset)
                && discard.seq.is_none_or(|seq| seq == event.seq)
                && discard.seqs.as_ref().is_none_or(|seqs| seqs.contains(&event.seq))
                && contract.covers_event(event.seq)
                && (partition.is_none() || partition == event.join_key() || partition == event.own_key())
        });
        let seqs = Vec::from_iter(selected.map(|event| event.seq));
        if !discard.dry_run {
            let entry = self.catalog.dag_mut(dag);
            for &seq in &seqs {
                entry.drop_event(seq, reason, &mut self.batch);
            }
            self.arm_expiry(dag);
        }
        Ok(seqs.len())
    }

    fn delete_run(&mut self, record: &Run, dry_run: bool, contract: &Contract) -> Result<Affected, Refusal> {
        let key = record.key;
        // An unfinished copy is left over from an Airflow that is gone, and nothing else could end it.
        if !record.state.is_finished() && !record.detail.in_airflow {
            return Err(Refusal::Conflict(format!("run {} is {}; cancel it first", record.run_id, record.state)));
        }
        let preview = contract.check(json!(["delete", key, record.state, record.detail.reworked_at]), dry_run)?;
        if !dry_run {
            self.note_deletion(&record.dag, &record.run_id)?;
            self.batch.delete_run(key);
            self.followers.on_replaced(key, &self.runs, &mut self.batch);
        }
        Ok(Affected { runs: 1, dry_run, preview, ..Affected::default() })
    }

    fn delete_dag(&mut self, dag: &DagId, contract: &Contract) -> Result<Affected, Refusal> {
        let record = self.catalog.find(dag)?.record();
        if record.missing_since.is_none() {
            return Err(Refusal::Conflict(format!("{} still defines DAG {dag}; remove it there first", record.file)));
        }
        let affected = self.cancel_all(dag, false, contract)?;
        self.catalog.delete(dag, &mut self.timers, &mut self.batch);
        Ok(affected)
    }

    fn set_pool(&mut self, mut pool: Pool, expected: Option<&Expected>) -> Result<Affected, Refusal> {
        pool.name = pool.name.trim().into();
        checks::pool_name(&pool.name)?;
        if let Some(expected) = expected {
            let stored = self.dispatch.pools_in_use().into_iter().find(|stored| stored.pool.name == pool.name);
            let version = stored.map(|stored| stored.version);
            // Storing what is there already undoes nothing, so a request whose reply was lost can be repeated.
            if version != Some(pool.version()) {
                expected.check(&format!("pool {}", pool.name), version.as_deref())?;
            }
        }
        self.dispatch.set_pool(pool, &mut self.batch);
        Ok(Affected::default())
    }
}
