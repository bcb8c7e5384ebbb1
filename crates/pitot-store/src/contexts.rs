//! Loads what templates see, for workers and the triggerer. A run is read once for all of its instances.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use pitot_model::record::{
    Attempt, InstanceIndex, Outputs, Run, RunContext, RunKey, TaskContext, TaskInstance, TaskState,
};
use pitot_model::scheduling::OutputKey;
use pitot_template::OutputsRead;

use crate::claimed::bytes_of_events;
use crate::sql::{Session, listed, params};
use crate::{Result, Store, history, runs, tasks};

type Instances = HashMap<RunKey, Vec<(InstanceIndex, TaskInstance)>>;
type Contexts = Vec<(Attempt, TaskContext)>;

/// Contexts are read for runs that together hold about this many bytes of `conf` and events, or of outputs that their
/// tasks read. The other runs are left for the next read.
const BYTES_AT_ONCE: u64 = 16 * 1024 * 1024;
/// Instances below this index are read for many runs in one statement, along with their neighbours.
const LOW_INDEXES: InstanceIndex = 64;

/// Keeps the first runs, as many as can be read at once, and at least one.
fn keep_one_read(runs: &mut Vec<Run>) {
    let mut bytes = 0;
    runs.retain(|run| {
        let fits = bytes < BYTES_AT_ONCE;
        bytes += bytes_of_events(run) + run.detail.conf_bytes() as u64;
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
        let instances = current_instances(&mut session, attempts, state).await?;
        let mut runs = runs::by_keys(&mut session, &keys).await?;
        keep_one_read(&mut runs);
        let last_kept = runs.last().map_or(RunKey::MAX, |run| run.key);
        let (contexts, stopped_at) = self.assemble(&mut session, runs, instances).await?;
        let last_read = stopped_at.unwrap_or(last_kept);
        Ok((contexts, attempts.iter().copied().filter(|attempt| attempt.run > last_read).collect()))
    }

    /// The deferred instances of the next `limit` unfinished runs after `after`, and the last of those runs.
    pub async fn deferred(&self, after: RunKey, limit: usize) -> Result<(Vec<(Attempt, TaskContext)>, Option<RunKey>)> {
        let mut session = self.database.read().await?;
        let mut runs = runs::unfinished(&mut session, after, limit).await?;
        keep_one_read(&mut runs);
        let keys = Vec::from_iter(runs.iter().map(|run| run.key));
        let instances = tasks::of_runs(&mut session, &keys, "state = 'deferred'", params![]).await?;
        let (contexts, stopped_at) = self.assemble(&mut session, runs, instances).await?;
        Ok((contexts, stopped_at.or(keys.last().copied())))
    }

    /// Returns a run's context without outputs. [`Self::with_outputs`] and [`Self::task_context`] add those.
    pub async fn run_context(&self, key: RunKey) -> Result<Option<Arc<RunContext>>> {
        let mut session = self.database.read().await?;
        let Some(run) = runs::by_keys(&mut session, &[key]).await?.pop() else { return Ok(None) };
        let dag = self.version_on(&mut session, &run.version).await?;
        let events =
            self.events_for_tasks(&mut session, std::slice::from_ref(&run)).await?.remove(&key).unwrap_or_default();
        let outputs = Outputs::new();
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

    /// Returns the context of an instance whose record the caller has, with the outputs that its task's settings read.
    pub async fn context_of(&self, run: Arc<RunContext>, instance: TaskInstance) -> Result<TaskContext> {
        let wanted = OutputsRead::by_any_setting(&run.dag.tasks[instance.task as usize], &instance);
        let run = self.with_outputs(run, &wanted).await?;
        complete(&mut self.database.read().await?, run, instance).await
    }

    /// Returns the contexts of `instances`. If it stops early because outputs are large, it also returns the last run
    /// that it has read.
    async fn assemble(
        &self,
        session: &mut Session,
        mut runs: Vec<Run>,
        mut instances: Instances,
    ) -> Result<(Contexts, Option<RunKey>)> {
        runs.retain(|run| instances.get(&run.key).is_some_and(|found| !found.is_empty()));
        let mut events = self.events_for_tasks(session, &runs).await?;
        let mut contexts = Vec::new();
        let mut output_bytes = 0;
        for run in runs {
            let key = run.key;
            let dag = self.version_on(session, &run.version).await?;
            let events = events.remove(&key).unwrap_or_default();
            let outputs = Outputs::new();
            let run = Arc::new(RunContext { dag_folder: self.dag_folder_of(&dag, &run), dag, run, events, outputs });
            let found = instances.remove(&key).unwrap_or_default();
            output_bytes += self.assemble_run(session, &run, found, &mut contexts).await?;
            if output_bytes >= BYTES_AT_ONCE {
                return Ok((contexts, Some(key)));
            }
        }
        Ok((contexts, None))
    }

    /// Adds the contexts of one run's instances to `contexts`, and returns how many bytes of outputs they read.
    async fn assemble_run(
        &self,
        session: &mut Session,
        run: &Arc<RunContext>,
        instances: Vec<(InstanceIndex, TaskInstance)>,
        contexts: &mut Contexts,
    ) -> Result<u64> {
        let mut output_bytes = 0;
        // The instances of a mapped task all read the same outputs.
        let mut by_task = HashMap::<(u32, bool), Arc<RunContext>>::new();
        for (instance_index, instance) in instances {
            // A run that moved to another version between the two reads has ended this attempt.
            let Some(task) = run.dag.tasks.get(instance.task as usize) else { continue };
            let mut with_outputs = run.clone();
            if task.reads_outputs {
                with_outputs = match by_task.entry((instance.task, instance.is_mapping(task))) {
                    Entry::Occupied(known) => known.get().clone(),
                    Entry::Vacant(place) => {
                        let wanted = OutputsRead::by_attempt(task, &instance);
                        let (added, bytes) = Box::pin(self.add_outputs(session, run, &wanted)).await?;
                        output_bytes += bytes;
                        place.insert(added).clone()
                    }
                };
            }
            let attempt = Attempt { run: run.run.key, instance_index, serial: instance.serial };
            contexts.push((attempt, complete(session, with_outputs, instance).await?));
        }
        Ok(output_bytes)
    }
}

/// Returns the instances of those `attempts` that are still current and in `state`. The cost does not depend on how many
/// instances their runs have.
async fn current_instances(session: &mut Session, attempts: &[Attempt], state: TaskState) -> Result<Instances> {
    let mut low_runs = BTreeSet::new();
    let mut low_indexes = BTreeSet::new();
    let mut high_indexes = BTreeMap::<RunKey, BTreeSet<InstanceIndex>>::new();
    for attempt in attempts {
        if attempt.instance_index < LOW_INDEXES {
            low_runs.insert(attempt.run);
            low_indexes.insert(attempt.instance_index);
        } else {
            high_indexes.entry(attempt.run).or_default().insert(attempt.instance_index);
        }
    }
    let state = <&str>::from(state);
    let low_runs = Vec::from_iter(low_runs);
    let params = params![state, low_indexes.first().copied(), low_indexes.last().copied()];
    let mut instances = tasks::of_runs(session, &low_runs, "state = ? AND slot BETWEEN ? AND ?", params).await?;
    for (run, indexes) in high_indexes {
        let sql = format!("{} WHERE run = ? AND state = ? AND slot IN ({{}})", tasks::SELECT);
        for mut row in session.each(&sql, params![run, state], listed(indexes)).await? {
            let (_, instance_index, instance) = tasks::read(&mut row)?;
            instances.entry(run).or_default().push((instance_index, instance));
        }
    }
    let wanted: HashSet<_> = attempts.iter().collect();
    for (&run, found) in &mut instances {
        found.retain(|(instance_index, instance)| {
            wanted.contains(&Attempt { run, instance_index: *instance_index, serial: instance.serial })
        });
    }
    Ok(instances)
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
