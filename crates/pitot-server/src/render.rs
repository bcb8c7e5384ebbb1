//! Shows a task with its templates rendered, without running it.

use std::sync::Arc;

use pitot_connect::Vault;
use pitot_core::definition::{Action, Dag, Operator};
use pitot_core::record::{Run, RunContext, RunDetail, RunKind, RunState, TaskContext, TaskRun};
use pitot_core::text::{Template, suggest};
use pitot_core::time::{Interval, Time, isoformat};
use pitot_core::{JsonMap, Name};
use pitot_template::Scope;
use serde_json::{Value, json};

/// The context that `task` would have in a manual run for `date`.
pub fn sample_context(dag: Arc<Dag>, task: &str, date: Time, conf: Option<JsonMap>) -> Result<TaskContext, String> {
    let index = dag.task_index(task).ok_or_else(|| {
        format!("DAG {} has no task {task:?}{}", dag.id, suggest(task, dag.tasks.iter().map(|task| &*task.id)))
    })?;
    let run = Run {
        key: 0,
        dag: dag.id.clone(),
        run_id: format!("{}__{}", RunKind::Manual, isoformat(date)).into(),
        version: Name::default(),
        kind: RunKind::Manual,
        state: RunState::Queued,
        logical_date: date,
        interval: dag.timetable.as_ref().map_or(Interval::at(date), |timetable| timetable.infer(date)),
        partition: None,
        backfill: None,
        created_at: date,
        started_at: None,
        ended_at: None,
        detail: RunDetail { conf: conf.map(Box::new), ..RunDetail::default() },
    };
    let run = Arc::new(RunContext { dag, run, events: Vec::new(), outputs: JsonMap::new() });
    Ok(TaskContext {
        run,
        instance: TaskRun { task: index, try_number: 1, ..TaskRun::default() },
        item: None,
        output: None,
    })
}

/// The task's settings, flattened to dotted names, with secrets masked. A script is shown as bash gets it.
pub fn render(context: &TaskContext, vault: &Arc<Vault>) -> Result<JsonMap, String> {
    let mut fields = fields_of(context, vault).map_err(|cause| vault.mask(&cause).into_owned())?;
    fields.values_mut().for_each(|value| vault.mask_json(value));
    Ok(fields)
}

fn fields_of(context: &TaskContext, vault: &Arc<Vault>) -> Result<JsonMap, String> {
    let (task, scope) = (context.task(), Scope::task(context, vault.clone()));
    let mut fields = JsonMap::new();
    match &task.action {
        Action::Empty => {}
        Action::Wait(sensor) => flatten("", json!(sensor), &scope, &mut fields)?,
        Action::Run(operator) => match &**operator {
            Operator::Bash { script, process } | Operator::WaitCommand { script, process } => {
                let script = scope.shell(script).map_err(|error| format!("{}: {error}", task.kind()))?;
                fields.insert(task.kind().to_owned(), script.source.into());
                fields.extend(script.data.into_iter().map(|(name, value)| (format!("env.{name}"), value.into())));
                flatten(
                    "env",
                    Value::from_iter(process.env.iter().map(|(name, value)| (name, value.0.as_str()))),
                    &scope,
                    &mut fields,
                )?;
                flatten("cwd", json!(process.cwd), &scope, &mut fields)?;
            }
            other => flatten("", json!(other), &scope, &mut fields)?,
        },
    }
    Ok(fields)
}

fn flatten(name: &str, value: Value, scope: &Scope, fields: &mut JsonMap) -> Result<(), String> {
    let below = |key: &dyn std::fmt::Display| if name.is_empty() { key.to_string() } else { format!("{name}.{key}") };
    match value {
        Value::Object(map) => map.into_iter().try_for_each(|(key, value)| flatten(&below(&key), value, scope, fields)),
        Value::Array(items) => {
            (0..).zip(items).try_for_each(|(index, item)| flatten(&below(&index), item, scope, fields))
        }
        Value::String(source) => {
            let text = scope.text(&Template(source)).map_err(|error| format!("{name}: {error}"))?;
            fields.insert(name.to_owned(), text.into());
            Ok(())
        }
        // Only text can hold a template.
        Value::Null | Value::Bool(_) | Value::Number(_) => Ok(()),
    }
}
