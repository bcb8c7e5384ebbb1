//! Keeps the pools, and counts the slots that instances hold in pools, in queues and under tasks' own limits.

use pitot_model::Name;
use pitot_model::definition::{ANY_QUEUE, DEFAULT_POOL, Task};
use pitot_model::record::{InstanceIndex, Pool, RunKey};
use pitot_model::scheduling::{PoolUse, Refusal};

use super::Dispatch;
use super::lines::{Line, TaskLimit};
use crate::batch::OpenBatch;
use crate::catalog::Catalog;
use crate::runs::ActiveRuns;
use crate::tasks::ActiveRun;

/// Why a scheduled instance cannot have a slot now. The number is the size of the limit in question.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shortage {
    NoSuchPool,
    /// The task needs more slots than its pool has in all.
    PoolTooSmall(u32),
    PoolFull(u32),
    /// The task's own limit on its instances is reached.
    TaskFull(u32),
    NoWorker,
    WorkersBusy(u32),
}

impl Dispatch {
    /// Starts with the stored pools, and with the default pool if it is not among them.
    pub fn with_pools(stored: Vec<Pool>) -> Self {
        let mut dispatch = Self::default();
        for pool in stored {
            dispatch.pools.insert(pool.name.clone(), pool);
        }
        dispatch
    }

    pub fn set_pool(&mut self, pool: Pool, batch: &mut OpenBatch) {
        batch.set_pool(pool.name.clone(), Some(pool.clone()));
        self.pools.insert(pool.name.clone(), pool);
    }

    pub fn delete_pool(&mut self, name: Name, batch: &mut OpenBatch) -> Result<(), Refusal> {
        // A store may hold a pool whose name has space around it.
        let name = if self.pools.contains_key(&name) { name } else { name.trim().into() };
        if &*name == DEFAULT_POOL {
            return Err(Refusal::Invalid(format!("{DEFAULT_POOL} can be resized, but not deleted")));
        }
        self.pools.remove(&name).ok_or_else(|| Refusal::NotFound(format!("there is no pool {name:?}")))?;
        batch.set_pool(name, None);
        Ok(())
    }

    pub fn pools_in_use(&self) -> Vec<PoolUse> {
        let used = |name: &Name| self.used_of_pool.get(name).map_or(0, |&used| u32::try_from(used).unwrap_or(u32::MAX));
        self.pools
            .iter()
            .map(|(name, pool)| PoolUse { pool: pool.clone(), used: used(name), version: pool.version() })
            .collect()
    }

    /// Returns what keeps an instance of `task`, which waits in `line`, from a slot.
    pub fn shortage(&self, task: &Task, line: &Line) -> Option<Shortage> {
        for TaskLimit { scope, limit } in &line.task_limits {
            if self.used_of_task_limit.get(scope).unwrap_or(&0) >= limit {
                return Some(Shortage::TaskFull(*limit));
            }
        }
        let Some(pool) = self.pools.get(&task.pool) else { return Some(Shortage::NoSuchPool) };
        if let Some(size) = pool.slots {
            // A pool of no slots is closed rather than too small, so its tasks wait.
            if size > 0 && task.pool_slots > size {
                return Some(Shortage::PoolTooSmall(size));
            }
            let used = self.used_of_pool.get(&task.pool).copied().unwrap_or(0);
            if used + u64::from(task.pool_slots) > u64::from(size) {
                return Some(Shortage::PoolFull(size));
            }
        }
        let queue = self.route(task);
        let used = self.used_of_queue.get(&queue).copied().unwrap_or(0);
        match self.capacity.get(&queue).copied().unwrap_or(0) {
            0 => Some(Shortage::NoWorker),
            capacity => (used >= capacity).then_some(Shortage::WorkersBusy(capacity)),
        }
    }

    /// Gives an instance a slot, in place of any that it held. Returns the queue that the slot belongs to.
    pub fn hold_slot(&mut self, run: &mut ActiveRun, index: InstanceIndex, catalog: &Catalog) -> Name {
        self.release_slot(run, index, catalog);
        self.update_run(run, catalog, |state| state.active_tasks += 1);
        let queue = self.queue_of(run, index);
        let task = run.task(index);
        *self.used_of_pool.entry(task.pool.clone()).or_default() += u64::from(task.pool_slots);
        *self.used_of_queue.entry(queue.clone()).or_default() += 1;
        for TaskLimit { scope, .. } in run.task_limits(index) {
            *self.used_of_task_limit.entry(scope).or_default() += 1;
        }
        self.holders.insert((run.record.key, index), queue.clone());
        queue
    }

    /// Frees an instance's slot, if it holds one.
    pub fn release_slot(&mut self, run: &mut ActiveRun, index: InstanceIndex, catalog: &Catalog) {
        let Some(queue) = self.holders.remove(&(run.record.key, index)) else { return };
        self.update_run(run, catalog, |state| state.active_tasks -= 1);
        let task = run.task(index);
        *self.used_of_pool.entry(task.pool.clone()).or_default() -= u64::from(task.pool_slots);
        *self.used_of_queue.entry(queue).or_default() -= 1;
        for TaskLimit { scope, .. } in run.task_limits(index) {
            // A count of zero is removed, since each run would otherwise leave one behind.
            if let Some(used @ 2..) = self.used_of_task_limit.remove(&scope) {
                self.used_of_task_limit.insert(scope, used - 1);
            }
        }
    }

    pub fn slot_holders(&self) -> impl Iterator<Item = (RunKey, InstanceIndex)> {
        self.holders.keys().copied()
    }

    /// Returns the instances whose slot is counted in another queue than the one they now belong in.
    pub fn misrouted(&self, runs: &ActiveRuns) -> Vec<(RunKey, InstanceIndex)> {
        let mut misrouted = Vec::new();
        for (&(key, index), queue) in &self.holders {
            if self.queue_of(&runs[key], index) != *queue {
                misrouted.push((key, index));
            }
        }
        misrouted
    }

    /// Returns the queue that a queued instance belongs in, or through which a running one's worker took it.
    fn queue_of(&self, run: &ActiveRun, index: InstanceIndex) -> Name {
        let task = run.task(index);
        match run.worker_of(index).and_then(|id| self.workers.get(id)) {
            Some(worker) if worker.is_known() => worker.queue_for(task),
            _ => self.route(task),
        }
    }

    /// Returns the task's own queue, unless only the workers that serve any queue can take the task.
    fn route(&self, task: &Task) -> Name {
        let falls_back = !self.capacity.contains_key(&task.queue) && self.capacity.contains_key(ANY_QUEUE);
        if falls_back { ANY_QUEUE.into() } else { task.queue.clone() }
    }
}
