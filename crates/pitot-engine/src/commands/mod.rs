//! Carries out the commands that people give on DAGs, runs, pending events and pools.

mod backlog;
mod checks;
mod clearing;
mod contract;
mod new_runs;
mod why;

use pitot_model::record::{Pool, Run, RunKey, TaskState};
use pitot_model::scheduling::{Affected, Command, Expected, Reason, Refusal, Reply, StoredRun};
use pitot_model::time::Time;
use pitot_model::{DagId, RunId};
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
            for key in self.catalog[dag].runs.running() {
                self.dispatch.withdraw(&self.runs[key]);
            }
            self.arm_expiry(dag);
            return Ok(Affected::default());
        }
        let events = self.catalog[dag].inbox.len();
        self.apply_unpause(dag);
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

    pub(crate) fn end_as_cancelled(&mut self, key: RunKey) {
        self.runs.edit(key).record.detail.cancelled = true;
        self.fail_run_early(key, "cancelled", TaskState::Failed);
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
