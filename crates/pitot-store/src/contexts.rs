//! Loads what templates see, for workers and the triggerer. A run is read once for all of its instances.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use pitot_model::JsonMap;
use pitot_model::record::{Attempt, InstanceIndex, Run, RunContext, RunKey, TaskContext, TaskInstance, TaskState};
use pitot_model::scheduling::OutputKey;
use serde_json::Value;

use crate::sql::{Session, params};
use crate::{Result, Store, history, runs, tasks};

type Instances = HashMap<RunKey, Vec<(InstanceIndex, TaskInstance)>>;

/// Contexts are read for runs that together hold about this many bytes of `conf` and `extra`, and then for the next.
const BYTES_AT_ONCE: u64 = 16 * 1024 * 1024;

/// Keeps the first runs, as many as can be read at once, and at least one.
fn keep_one_read(runs: &mut Vec<Run>) {
    let mut bytes = 0;
    runs.retain(|run| {
        let fits = bytes < BYTES_AT_ONCE;
        bytes += run.detail.extra_bytes + run.detail.conf_bytes() as u64;
        fits
    });
}

impl Store {
    /// The contexts of those `attempts` that are still current and in `state`.
    pub async fn task_contexts(&self, attempts: &[Attempt], state: TaskState) -> Result<Vec<(Attempt, TaskContext)>> {
        Ok(self.first_task_contexts(attempts, state).await?.0)
    }

    /// Like [`Self::task_contexts`], for as many runs as can be read at once. Also returns the attempts that are left
    /// for another call.
    pub(crate) async fn first_task_contexts(
        &self,
        attempts: &[Attempt],
        state: TaskState,
    ) -> Result<(Vec<(Attempt, TaskContext)>, Vec<Attempt>)> {
        let mut session = self.database.look_up().await?;
        let mut keys = Vec::from_iter(attempts.iter().map(|attempt| attempt.run));
        keys.sort_unstable();
        keys.dedup();
        let indexes = || attempts.iter().map(|attempt| attempt.instance_index);
        let params = params![<&str>::from(state), indexes().min(), indexes().max()];
        let mut instances = tasks::of_runs(&mut session, &keys, "state = ? AND slot BETWEEN ? AND ?", params).await?;
        let wanted: HashSet<_> = attempts.iter().collect();
        for (&run, found) in &mut instances {
            found.retain(|(instance_index, instance)| {
                wanted.contains(&Attempt { run, instance_index: *instance_index, serial: instance.serial })
            });
        }
        let mut runs = runs::by_keys(&mut session, &keys).await?;
        keep_one_read(&mut runs);
        let last_read = runs.last().map_or(RunKey::MAX, |run| run.key);
        let left = attempts.iter().copied().filter(|attempt| attempt.run > last_read).collect();
        Ok((self.assemble(&mut session, runs, instances).await?, left))
    }

    /// The deferred instances of the next `limit` unfinished runs after `after`, and the last of those runs.
    pub async fn deferred(&self, after: RunKey, limit: usize) -> Result<(Vec<(Attempt, TaskContext)>, Option<RunKey>)> {
        let mut session = self.database.read().await?;
        let mut runs = runs::unfinished(&mut session, after, limit).await?;
        keep_one_read(&mut runs);
        let keys = Vec::from_iter(runs.iter().map(|run| run.key));
        let instances = tasks::of_runs(&mut session, &keys, "state = 'deferred'", params![]).await?;
        Ok((self.assemble(&mut session, runs, instances).await?, keys.last().copied()))
    }

    /// A run's context, outputs included.
    pub async fn run_context(&self, key: RunKey) -> Result<Option<Arc<RunContext>>> {
        let mut session = self.database.read().await?;
        let Some(run) = runs::by_keys(&mut session, &[key]).await?.pop() else { return Ok(None) };
        let dag = self.version_on(&mut session, &run.version).await?;
        let events =
            self.events_for_tasks(&mut session, std::slice::from_ref(&run)).await?.remove(&key).unwrap_or_default();
        let outputs = outputs_by_task(&mut session, key).await?;
        Ok(Some(Arc::new(RunContext { dag_folder: self.dag_folder_of(&dag, &run), dag, run, events, outputs })))
    }

    /// Returns the context of one instance of a run, in whatever state it is, or `None` if the run has no such
    /// instance.
    pub async fn task_context(
        &self,
        run: Arc<RunContext>,
        instance_index: InstanceIndex,
    ) -> Result<Option<TaskContext>> {
        let never_started = ((instance_index as usize) < run.dag.tasks.len())
            .then(|| TaskInstance { task: instance_index, ..TaskInstance::default() });
        let Some(instance) =
            self.instances(run.run.key, &[instance_index]).await?.remove(&instance_index).or(never_started)
        else {
            return Ok(None);
        };
        self.context_of(run, instance).await.map(Some)
    }

    /// Returns the context of an instance whose record the caller has.
    pub async fn context_of(&self, run: Arc<RunContext>, instance: TaskInstance) -> Result<TaskContext> {
        complete(&mut self.database.read().await?, run, instance).await
    }

    async fn assemble(
        &self,
        session: &mut Session,
        mut runs: Vec<Run>,
        mut instances: Instances,
    ) -> Result<Vec<(Attempt, TaskContext)>> {
        runs.retain(|run| instances.get(&run.key).is_some_and(|found| !found.is_empty()));
        let mut events = self.events_for_tasks(session, &runs).await?;
        let mut contexts = Vec::new();
        for run in runs {
            let key = run.key;
            let dag = self.version_on(session, &run.version).await?;
            let mut found = instances.remove(&key).unwrap_or_default();
            // A run that moved to another version between the two reads has ended these attempts.
            found.retain(|(_, instance)| (instance.task as usize) < dag.tasks.len());
            let outputs = match found.iter().any(|(_, instance)| dag.tasks[instance.task as usize].reads_outputs) {
                true => outputs_by_task(session, key).await?,
                false => JsonMap::new(),
            };
            let events = events.remove(&key).unwrap_or_default();
            let run = Arc::new(RunContext { dag_folder: self.dag_folder_of(&dag, &run), dag, run, events, outputs });
            for (instance_index, instance) in found {
                let attempt = Attempt { run: key, instance_index, serial: instance.serial };
                contexts.push((attempt, complete(session, run.clone(), instance).await?));
            }
        }
        Ok(contexts)
    }
}

/// Adds an instance's item and its own output, where it can have them.
async fn complete(session: &mut Session, run: Arc<RunContext>, instance: TaskInstance) -> Result<TaskContext> {
    let mut context = TaskContext { run, instance, item: None, output: None };
    let task = context.task();
    let map_index = context.instance.map_index;
    let key = OutputKey { run: context.run.run.key, task: task.id.clone(), map_index, is_item: false };
    if context.instance.state == TaskState::Deferred && matches!(task.action, pitot_model::definition::Action::Run(_)) {
        context.output = history::output(session, &key).await?;
    }
    if map_index.is_some() {
        context.item = history::output(session, &OutputKey { is_item: true, ..key }).await?;
    }
    Ok(context)
}

async fn outputs_by_task(session: &mut Session, run: RunKey) -> Result<JsonMap> {
    let mut outputs = BTreeMap::<String, Value>::new();
    let returned = history::outputs_of(session, &[run]).await?.into_iter().filter(|(key, _)| !key.is_item);
    let returned = returned.filter(|(_, value)| !pitot_model::record::KeptApproval::is_in(value));
    let returned = returned.map(|(key, value)| (key.task.to_string(), key.map_index, value));
    for (name, map_index, value) in returned.chain(crate::task_state::xcoms(session, run).await?) {
        let output = outputs.entry(name).or_insert(Value::Array(Vec::new()));
        match (map_index, output) {
            (Some(_), Value::Array(list)) => list.push(value),
            (_, output) => *output = value,
        }
    }
    Ok(outputs.into_iter().collect())
}
