//! Changes a DAG so that a run of it does the work of one task, for `pitot tasks run`.

use anyhow::{Context as _, Result, ensure};
use pitot_model::definition::{Alerts, Dag, Retry, Role, RunRules, Task, TaskRules, TriggerRule};
use pitot_model::text::suggest;

/// Returns the DAG with the task `id` free to start at once, and without its retries. The other tasks stay, but do
/// nothing, so that a branch can still name them. Nothing is sent about the run as a whole.
pub fn isolate(dag: &Dag, id: &str) -> Result<Dag> {
    let chosen = dag.tasks.iter().find(|task| *task.id == *id).with_context(|| {
        format!("DAG {} has no task {id:?}{}", dag.id, suggest(id, dag.tasks.iter().map(|task| &*task.id)))
    })?;
    ensure!(
        !chosen.is_counted_in_python(),
        "task {id} expands over what other tasks return, so it cannot run without them\n  help: use `pitot run {}`",
        dag.id
    );
    let tasks = dag.tasks.iter().map(|task| if task.id == chosen.id { freed(task) } else { emptied(task) });
    Ok(Dag {
        tasks: tasks.collect(),
        alerts: Alerts::default(),
        sla: None,
        dagrun_timeout: None,
        rules: RunRules::default(),
        ..dag.clone()
    })
}

fn freed(task: &Task) -> Task {
    Task {
        upstream: Vec::new(),
        setups: Vec::new(),
        trigger_rule: TriggerRule::AllSuccess,
        role: Role::Work,
        retry: Retry::default(),
        sla: None,
        rules: TaskRules::default(),
        ..task.clone()
    }
}

fn emptied(task: &Task) -> Task {
    Task { id: task.id.clone(), group: task.group.clone(), upstream: task.upstream.clone(), ..Task::default() }
}
