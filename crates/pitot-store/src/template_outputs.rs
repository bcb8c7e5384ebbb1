//! Loads the outputs and XComs that templates read, and no others.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use pitot_model::definition::Dag;
use pitot_model::record::{KeptApproval, Outputs, RunContext, RunKey, TaskState};
use pitot_model::time::Time;
use pitot_model::{Shared, limits};
use pitot_template::OutputsRead;
use serde_json::Value;

use crate::shared_reads::{Loaded, SharedReads};
use crate::sql::{Row, Session, listed, params};
use crate::{Error, Result, Store, task_state};

/// An output of at most this many bytes is read again for each task, which costs less than sharing it.
const SMALL_BYTES: u64 = 4 * 1024;
const TASKS_AT_ONCE: usize = 256;
const OF_TASK: &str = "FROM outputs WHERE run = ? AND task = ? AND is_item = 0";

/// The outputs of tasks that have ended, by run, the run's `reworked_at`, and task id. Only a clear or a mark changes
/// such an output, and both set `reworked_at`.
pub(crate) type SharedOutputs = SharedReads<(RunKey, Option<Time>, String), Value>;

/// The outputs that have been read so far for one task or alert.
#[derive(Default)]
struct Gathered {
    outputs: Outputs,
    bytes: u64,
}

impl Gathered {
    fn count(&mut self, bytes: u64) -> Result<()> {
        self.bytes += bytes;
        check_size(self.bytes)
    }
}

impl Store {
    /// Adds the `wanted` outputs to a run's context. It adds none if together they are past the limit.
    pub async fn with_outputs(&self, run: Arc<RunContext>, wanted: &OutputsRead) -> Result<Arc<RunContext>> {
        if wanted.is_empty() {
            return Ok(run);
        }
        let mut session = self.database.read().await?;
        let added = self.add_outputs(&mut session, &run, wanted).await;
        match added {
            Err(Error::TooLarge(_)) => Ok(run),
            added => Ok(added?.0),
        }
    }

    /// Returns `run` with the `wanted` outputs added, and how many bytes they take in the store.
    pub(crate) async fn add_outputs(
        &self,
        session: &mut Session,
        run: &Arc<RunContext>,
        wanted: &OutputsRead,
    ) -> Result<(Arc<RunContext>, u64)> {
        if wanted.is_empty() {
            return Ok((run.clone(), 0));
        }
        let mut gathered = Gathered::default();
        self.gather_outputs(session, run, wanted, &mut gathered).await?;
        let pushers = task_ids(&run.dag, wanted.is_all, &wanted.xcoms);
        gather_xcoms(session, run.run.key, &pushers, &mut gathered).await?;
        let mut context = RunContext::clone(run);
        context.outputs.append(&mut gathered.outputs);
        Ok((Arc::new(context), gathered.bytes))
    }

    async fn gather_outputs(
        &self,
        session: &mut Session,
        run: &RunContext,
        wanted: &OutputsRead,
        gathered: &mut Gathered,
    ) -> Result<()> {
        let tasks = task_ids(&run.dag, wanted.is_all, &wanted.outputs);
        let unmapped = if wanted.is_all { unmapped_tasks(&run.dag) } else { HashSet::new() };
        for some in tasks.chunks(TASKS_AT_ONCE) {
            let mut plain = plain_outputs(session, run.run.key, some).await?;
            for &task in some {
                let loaded = match plain.remove(task) {
                    Some(Some(text)) => parse_small(&text)?,
                    None if unmapped.contains(task) => continue,
                    _ => Box::pin(self.large_output(session, run, task)).await?,
                };
                gathered.count(loaded.bytes)?;
                if let Some(output) = loaded.data {
                    gathered.outputs.insert(task.to_owned(), output);
                }
            }
        }
        Ok(())
    }

    /// Returns an output that is large, or that comes from the instances of a mapped task.
    async fn large_output(&self, session: &mut Session, context: &RunContext, task: &str) -> Result<Loaded<Value>> {
        let run = &context.run;
        // A limited handle may see less than others do, and Airflow changes its runs without a clear.
        if self.visible().is_none() && !run.detail.in_airflow {
            let key = (run.key, run.detail.reworked_at, task.to_owned());
            if let Some(loaded) = self.shared_outputs.find(&key, &context.dag) {
                return Ok(loaded);
            }
            if has_ended(session, context, task).await? {
                return self.shared_outputs.find_or_read(key, &context.dag, read_output(session, run.key, task)).await;
            }
        }
        read_output(session, run.key, task).await
    }
}

fn task_ids<'a>(dag: &'a Dag, is_all: bool, named: &'a BTreeSet<String>) -> Vec<&'a str> {
    if is_all { dag.tasks.iter().map(|task| &*task.id).collect() } else { named.iter().map(String::as_str).collect() }
}

fn unmapped_tasks(dag: &Dag) -> HashSet<&str> {
    let unmapped = dag.tasks.iter().filter(|task| task.expand.is_none() && task.mapped_group.is_none());
    unmapped.map(|task| &*task.id).collect()
}

fn check_size(bytes: u64) -> Result<()> {
    if bytes <= limits::READ_OUTPUT_BYTES {
        return Ok(());
    }
    Err(Error::TooLarge(format!(
        "the outputs that the task's templates read hold at least {bytes} bytes of JSON; the limit is {}",
        limits::READ_OUTPUT_BYTES
    )))
}

/// Returns an entry for each of `tasks` that is not mapped and has an output. It has the output's text if that is small.
async fn plain_outputs(session: &mut Session, run: RunKey, tasks: &[&str]) -> Result<HashMap<String, Option<String>>> {
    let sql = "SELECT task, CASE WHEN octet_length(value) <= ? THEN value END FROM outputs \
        WHERE run = ? AND map_index = -1 AND is_item = 0 AND task IN ({})";
    let items = listed(tasks.iter().copied());
    let mut outputs = HashMap::new();
    for mut row in session.each(sql, params![SMALL_BYTES, run], items).await? {
        outputs.insert(row.get()?, row.optional()?);
    }
    Ok(outputs)
}

fn parse_small(text: &str) -> Result<Loaded<Value>> {
    let output: Value = serde_json::from_str(text)?;
    let data = (!KeptApproval::is_in(&output)).then(|| Shared::from(output));
    Ok(Loaded { data, bytes: text.len() as u64 })
}

/// Whether a task has ended. A mapped task ends with the last of its instances.
async fn has_ended(session: &mut Session, context: &RunContext, task: &str) -> Result<bool> {
    let Some(index) = context.dag.task_index(task) else { return Ok(false) };
    let sql = "SELECT state FROM tasks WHERE run = ? AND slot = ?";
    let states = session.all(sql, params![context.run.key, index], Row::parsed::<TaskState>).await?;
    Ok(states.iter().any(|state| state.is_finished()))
}

/// Reads a task's output or, for a mapped task, the list of its instances' outputs.
async fn read_output(session: &mut Session, run: RunKey, task: &str) -> Result<Loaded<Value>> {
    let sql = format!("SELECT sum(octet_length(value)) {OF_TASK}");
    let sums = session.all(&sql, params![run, task], Row::optional::<u64>).await?;
    let bytes: u64 = sums.into_iter().flatten().sum();
    check_size(bytes)?;
    let sql = format!("SELECT map_index, value {OF_TASK} ORDER BY map_index");
    let mut output = None;
    for mut row in session.rows(&sql, params![run, task]).await? {
        let map_index = row.optional()?;
        let value: Value = row.json()?;
        if !KeptApproval::is_in(&value) {
            add_value(output.get_or_insert(Value::Array(Vec::new())), map_index, value);
        }
    }
    Ok(Loaded { data: output.map(Shared::from), bytes })
}

/// XComs are never shared, since a callback may push one after its task has ended.
async fn gather_xcoms(session: &mut Session, run: RunKey, tasks: &[&str], gathered: &mut Gathered) -> Result<()> {
    let bytes = task_state::xcom_bytes(session, run, tasks).await?;
    if bytes == 0 {
        return Ok(());
    }
    gathered.count(bytes)?;
    let mut xcoms = BTreeMap::<String, Value>::new();
    for (name, map_index, value) in task_state::xcoms(session, run, tasks).await? {
        add_value(xcoms.entry(name).or_insert(Value::Array(Vec::new())), map_index, value);
    }
    gathered.outputs.extend(xcoms.into_iter().map(|(name, value)| (name, Shared::from(value))));
    Ok(())
}

/// Adds a mapped instance's value to the list `whole`. Any other instance's value replaces `whole`.
fn add_value(whole: &mut Value, map_index: Option<u32>, value: Value) {
    match (map_index, whole) {
        (Some(_), Value::Array(list)) => list.push(value),
        (_, whole) => *whole = value,
    }
}
