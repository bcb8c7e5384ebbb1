//! Carries out commands on DAGs, runs, pending events and pools.

use serde_json::Value;

use super::restore::OlderPlans;
use super::runs::NewRun;
use super::{Affected, Command, Discard, Engine, PoolUse, Refusal, Reply, StoredRun, Trigger};
use pitot_model::definition::DEFAULT_POOL;
use pitot_model::record::{Pool, RunDetail, RunKey, RunKind, RunState, TaskState};
use pitot_model::text::{check_json, check_name};
use pitot_model::time::{Interval, Time, isoformat};
use pitot_model::{DagId, JsonMap, Name, PackedMap, RunId, limits, partition};

impl Engine {
    /// `recalled` holds the stored runs that [`Command::recall`] names. Unless it [`Command::joins_a_batch`],
    /// commit a batch before it, and take another before any input but a tick.
    pub fn command(&mut self, command: Command, recalled: Vec<StoredRun>, now: Time) -> Result<Reply, Refusal> {
        self.now = now;
        let reply = self.carry_out(command, recalled);
        self.evaluate_all();
        reply
    }

    fn carry_out(&mut self, command: Command, recalled: Vec<StoredRun>) -> Result<Reply, Refusal> {
        let affected = match command {
            Command::Trigger { dag, run } => return self.trigger(&dag, run, !recalled.is_empty()),
            Command::Backfill { dag, backfill } => return self.backfill(&dag, backfill, recalled).map(Reply::Backfill),
            Command::ListPools => return Ok(Reply::Pools(self.pools_in_use())),
            Command::ListWorkers => return Ok(Reply::Workers(self.workers_in_use())),
            Command::Why { dag, run_id: None, .. } => return self.why_dag(&dag).map(Reply::Why),
            Command::Why { dag, run_id: Some(run_id), task } => {
                let key = self.open_run(&dag, &run_id, recalled)?;
                return self.why_run(key, task).map(Reply::Why);
            }
            Command::Pause { dag, paused } => self.pause(&dag, paused),
            Command::Cancel { dag, run_id: None, dry_run } => self.cancel_all(&dag, dry_run),
            Command::Cancel { dag, run_id: Some(run_id), dry_run } => {
                self.open_run(&dag, &run_id, recalled).and_then(|key| self.cancel(key, dry_run))
            }
            Command::CancelBackfill { dag, id, dry_run } => self.cancel_backfill(&dag, id, dry_run),
            Command::Clear { dag, run_id, clear } => {
                self.open_run(&dag, &run_id, recalled).and_then(|key| self.clear(key, &clear))
            }
            Command::Mark { dag, run_id, mark, outlets } => {
                self.open_run(&dag, &run_id, recalled).and_then(|key| self.mark(key, &mark, outlets))
            }
            Command::DeleteRun { dag, run_id } => {
                self.open_run(&dag, &run_id, recalled).and_then(|key| self.delete_run(key))
            }
            Command::DeleteDag { dag } => self.delete_dag(&dag),
            Command::Discard { dag, discard } => self.discard(&dag, &discard, "it was discarded by hand"),
            Command::SetPool(pool) => self.set_pool(pool),
            Command::DeletePool { name } => self.delete_pool(name),
        };
        affected.map(Reply::Affected)
    }

    pub(super) fn check_dag(&self, dag: &DagId) -> Result<(), Refusal> {
        let known = self.dags.keys().map(|id| &**id);
        if self.dags.contains_key(dag) { Ok(()) } else { Err(Refusal::no_dag(dag, known)) }
    }

    /// Refuses a DAG that cannot take new runs, or a `conf` past the limits.
    pub(super) fn check_new_runs(&self, dag: &DagId, conf: Option<&JsonMap>) -> Result<(), Refusal> {
        self.check_dag(dag)?;
        let entry = &self.dags[dag];
        if entry.record.missing_since.is_some() {
            return Err(Refusal::NotFound(format!(
                "no file defines DAG {dag} any more; it was in {}",
                entry.record.file
            )));
        }
        if entry.runs.len() >= limits::BACKLOG {
            return Err(Refusal::Conflict(format!("DAG {dag} has {} unfinished runs, the limit", limits::BACKLOG)));
        }
        // Whoever sealed its secrets has checked it in the clear.
        if conf.is_some_and(pitot_model::sealed::is_in_map) {
            return Ok(());
        }
        let check = |conf: &JsonMap| check_json("conf", &Value::Object(conf.clone()), limits::EXTRA_BYTES);
        conf.map_or(Ok(()), check).map_err(Refusal::invalid)?;
        entry.plan.dag.check_params(conf).map_err(Refusal::invalid)
    }

    /// Packs the `conf` of `runs` new runs, unless the unfinished runs would then hold too much.
    pub(super) fn admit_conf(&self, conf: Option<JsonMap>, runs: usize) -> Result<Option<Box<PackedMap>>, Refusal> {
        let Some(conf) = conf.map(PackedMap::from) else { return Ok(None) };
        match self.conf_bytes + runs * conf.bytes() {
            total if total > limits::UNFINISHED_CONF_BYTES => Err(Refusal::Conflict(format!(
                "the unfinished runs would hold {total} bytes of conf; the limit is {}",
                limits::UNFINISHED_CONF_BYTES
            ))),
            _ => Ok(Some(Box::new(conf))),
        }
    }

    /// Finds a run in memory, or else brings the stored one in.
    fn open_run(&mut self, dag: &DagId, run_id: &RunId, mut recalled: Vec<StoredRun>) -> Result<RunKey, Refusal> {
        self.check_dag(dag)?;
        let in_memory = self.dags[dag].runs.get(run_id).copied();
        let reopen = || recalled.pop().map(|run| self.reopen(run, &mut OlderPlans::new()));
        in_memory.or_else(reopen).ok_or_else(|| Refusal::no_run(dag, run_id))
    }

    fn trigger(&mut self, dag: &DagId, mut trigger: Trigger, is_stored: bool) -> Result<Reply, Refusal> {
        trigger.partition = trigger.partition.map(|partition| partition.trim().into());
        self.check_new_runs(dag, trigger.conf.as_ref())?;
        let entry = &self.dags[dag];
        let run_id = match trigger.run_id {
            Some(id) if is_stored || entry.runs.contains_key(&id) => {
                return Err(Refusal::RunExists { dag: dag.clone(), run_id: id });
            }
            Some(id) => check_run_id(&id).map(|()| id).map_err(Refusal::Invalid)?,
            None => format!("{}__{}_{}", RunKind::Manual, isoformat(self.now), self.cursor.last_run + 1).into(),
        };
        if let Some(partition) = &trigger.partition {
            check_name("partition", partition, limits::EVENT_FIELD_BYTES).map_err(Refusal::invalid)?;
        }
        let (logical_date, interval) =
            match (trigger.logical_date, trigger.partition.as_deref().and_then(partition::interval)) {
                (Some(date), _) => (date, entry.plan.dag.interval_of(date)),
                (None, Some(span)) => (span.start, span),
                (None, None) if entry.plan.dag.airflow.is_some() => (self.now, entry.plan.dag.interval_of(self.now)),
                (None, None) => (self.now, Interval::at(self.now)),
            };
        let key = self.make_run(NewRun {
            dag: dag.clone(),
            run_id,
            kind: RunKind::Manual,
            logical_date,
            interval,
            partition: trigger.partition,
            backfill: None,
            detail: RunDetail { conf: self.admit_conf(trigger.conf, 1)?, ..RunDetail::default() },
        });
        Ok(Reply::Run(Box::new(self.run(key).record.clone())))
    }

    fn pause(&mut self, dag: &DagId, paused: bool) -> Result<Affected, Refusal> {
        self.check_dag(dag)?;
        if std::mem::replace(&mut self.dag_mut(dag).record.paused, paused) == paused {
            return Ok(Affected::default());
        }
        self.dirty.dags.insert(dag.clone());
        if paused {
            self.dags[dag].run_keys().into_iter().for_each(|key| self.line_up(key, |_| {}));
            self.arm_expiry(dag);
            return Ok(Affected::default());
        }
        let events = self.dags[dag].inbox.len();
        self.refold(dag);
        self.dags_to_review.insert(dag.clone());
        for key in self.dags[dag].run_keys() {
            if self.run(key).record.state == RunState::Running {
                self.resume_tasks(key);
            }
        }
        Ok(Affected { events, owed_runs: self.skip_owed_ticks(dag, true), ..Affected::default() })
    }

    fn cancel(&mut self, key: RunKey, dry_run: bool) -> Result<Affected, Refusal> {
        let run = self.run(key);
        if run.record.state.is_finished() {
            return Err(Refusal::Conflict(format!(
                "run {} has already ended as {}",
                run.record.run_id, run.record.state
            )));
        }
        let unfinished = run.all_slots().filter(|&instance_index| !run.instance(instance_index).state.is_finished());
        let affected = Affected {
            runs: 1,
            tasks: unfinished.map(|instance_index| run.label(instance_index)).collect(),
            dry_run,
            ..Affected::default()
        };
        if !dry_run {
            self.fail_run_early(key, "cancelled", TaskState::Failed);
        }
        Ok(affected)
    }

    fn cancel_backfill(&mut self, dag: &DagId, id: u64, dry_run: bool) -> Result<Affected, Refusal> {
        self.check_dag(dag)?;
        let mut keys = self.dags[dag].run_keys();
        keys.retain(|&key| self.run(key).lane() == Some(id) && self.cancel(key, dry_run).is_ok());
        Ok(Affected { runs: keys.len(), dry_run, ..Affected::default() })
    }

    fn cancel_all(&mut self, dag: &DagId, dry_run: bool) -> Result<Affected, Refusal> {
        let everything = Discard { dry_run, ..Discard::default() };
        let events = self.discard(dag, &everything, "the DAG's runs and backlog were cancelled")?.events;
        let runs = self.dags[dag].run_keys().into_iter().filter(|&key| self.cancel(key, dry_run).is_ok()).count();
        Ok(Affected { runs, events, owed_runs: self.skip_owed_ticks(dag, dry_run), dry_run, tasks: Vec::new() })
    }

    fn discard(&mut self, dag: &DagId, discard: &Discard, reason: &str) -> Result<Affected, Refusal> {
        self.check_dag(dag)?;
        let partition = discard.partition.as_deref().map(partition::canonical);
        let selected = self.dags[dag].inbox.iter().filter(|event| {
            discard.dataset.as_ref().is_none_or(|dataset| *dataset == event.dataset)
                && discard.seq.is_none_or(|seq| seq == event.seq)
                && (partition.is_none() || partition == event.join_key())
        });
        let seqs = Vec::from_iter(selected.map(|event| event.seq));
        if !discard.dry_run {
            seqs.iter().for_each(|&seq| self.drop_event(dag, seq, reason));
            self.arm_expiry(dag);
        }
        Ok(Affected { events: seqs.len(), dry_run: discard.dry_run, ..Affected::default() })
    }

    fn delete_run(&mut self, key: RunKey) -> Result<Affected, Refusal> {
        let record = &self.run(key).record;
        if !record.state.is_finished() {
            return Err(Refusal::Conflict(format!("run {} is {}; cancel it first", record.run_id, record.state)));
        }
        self.batch.changes.deleted_runs.push(key);
        for follower in self.followers.get(&key).cloned().unwrap_or_default() {
            self.find_previous(follower);
        }
        Ok(Affected { runs: 1, ..Affected::default() })
    }

    fn delete_dag(&mut self, dag: &DagId) -> Result<Affected, Refusal> {
        self.check_dag(dag)?;
        let record = &self.dags[dag].record;
        if record.missing_since.is_none() {
            return Err(Refusal::Conflict(format!("{} still defines DAG {dag}; remove it there first", record.file)));
        }
        let affected = self.cancel_all(dag, false)?;
        self.forget_dag(dag);
        Ok(affected)
    }

    fn pools_in_use(&self) -> Vec<PoolUse> {
        let used = |name| self.slots.used_of_pool.get(name).map_or(0, |&used| u32::try_from(used).unwrap_or(u32::MAX));
        self.slots.pools.iter().map(|(name, pool)| PoolUse { pool: pool.clone(), used: used(name) }).collect()
    }

    fn set_pool(&mut self, mut pool: Pool) -> Result<Affected, Refusal> {
        pool.name = pool.name.trim().into();
        check_name("the pool's name", &pool.name, limits::NAME_BYTES).map_err(Refusal::invalid)?;
        self.batch.changes.pools.insert(pool.name.clone(), Some(pool.clone()));
        self.slots.pools.insert(pool.name.clone(), pool);
        Ok(Affected::default())
    }

    fn delete_pool(&mut self, name: Name) -> Result<Affected, Refusal> {
        // A store may hold a pool whose name has space around it.
        let name = if self.slots.pools.contains_key(&name) { name } else { name.trim().into() };
        if &*name == DEFAULT_POOL {
            return Err(Refusal::Invalid(format!("{DEFAULT_POOL} can be resized, but not deleted")));
        }
        self.slots.pools.remove(&name).ok_or_else(|| Refusal::NotFound(format!("there is no pool {name:?}")))?;
        self.batch.changes.pools.insert(name, None);
        Ok(Affected::default())
    }
}

fn check_run_id(id: &str) -> Result<(), String> {
    check_name("run_id", id, limits::NAME_BYTES)?;
    if [".", ".."].contains(&id) {
        return Err(format!("a run_id of {id:?} could not be named in a URL"));
    }
    let prefixes = [RunKind::Scheduled, RunKind::Dataset, RunKind::Backfill].map(|kind| format!("{kind}__"));
    match prefixes.iter().find(|prefix| id.starts_with(*prefix)) {
        Some(prefix) => Err(format!("run ids that start with {prefix} are kept for the runs that Pitot makes")),
        None => Ok(()),
    }
}
