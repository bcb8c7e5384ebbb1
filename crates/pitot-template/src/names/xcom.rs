//! `ti.xcom_pull`, over the outputs of the run's tasks.

use std::sync::Arc;

use minijinja::Value;
use pitot_model::record::TaskContext;

use super::json::{self, Root};
use crate::python::args::{Arg, bind};
use crate::python::operators::is_list;
use crate::python::{Result, fail, typed};

pub fn pull(context: &Arc<TaskContext>, args: &[Value]) -> Result<Value> {
    let [tasks, dag, key, prior, map_indexes, default] =
        bind(args, ["task_ids", "dag_id", "key", "include_prior_dates", "map_indexes", "default"])?;
    if dag.text_or(&context.run.dag.id)? != &*context.run.dag.id || prior.flag_or(false) {
        return Err(fail("only the outputs of this run can be read"));
    }
    let default = default.passed().cloned().unwrap_or_else(|| ().into());
    let pull = Pull { context, key: key.text_or("return_value")?, map_indexes: &map_indexes, default };
    let Some(tasks) = tasks.given() else {
        return Ok(pull.pick(json::view(Root::OwnOutput(context.clone())).unwrap_or_default()));
    };
    if !is_list(tasks) {
        let (values, is_one) = pull.of_task(tasks)?;
        return Ok(if is_one { values.into_iter().next().unwrap_or_default() } else { values.into() });
    }
    let each = tasks.try_iter()?.map(|task| Ok(pull.of_task(&task)?.0));
    Ok(each.collect::<Result<Vec<_>>>()?.concat().into())
}

struct Pull<'a> {
    context: &'a Arc<TaskContext>,
    key: &'a str,
    map_indexes: &'a Arg,
    default: Value,
}

impl Pull<'_> {
    /// Returns the values that a task's instances left, and whether the caller expects one value and not a list.
    fn of_task(&self, id: &Value) -> Result<(Vec<Value>, bool)> {
        let run = &self.context.run;
        let outputs = json::view(Root::Outputs(run.clone())).unwrap_or_default();
        let pushed = outputs.get_attr(&format!("{id}:{}", self.key))?;
        let is_pushed = !pushed.is_undefined();
        let output = if is_pushed { pushed } else { outputs.get_item(id)? };
        let pick = |value| if is_pushed { self.or_default(typed::restore(value)) } else { self.pick(value) };
        let is_mapped = |task: &pitot_model::definition::Task| task.expand.is_some() && id.as_str() == Some(&*task.id);
        if !is_list(&output) || !run.dag.tasks.iter().any(is_mapped) {
            return Ok((vec![pick(output)], true));
        }
        let at = |index: Value| {
            pick(index.as_usize().and_then(|index| output.get_item_by_index(index).ok()).unwrap_or_default())
        };
        Ok(match self.map_indexes.given() {
            None => (output.try_iter()?.map(pick).collect(), false),
            Some(indexes) if is_list(indexes) => (indexes.try_iter()?.map(at).collect(), false),
            Some(_) => (vec![at(self.map_indexes.int()?.into())], true),
        })
    }

    fn pick(&self, output: Value) -> Value {
        self.or_default(match self.key {
            "return_value" => output,
            // In Airflow, the keys of a dict that was returned are no XComs.
            _ if self.context.is_from_airflow() => Value::UNDEFINED,
            key => output.get_attr(key).unwrap_or_default(),
        })
    }

    fn or_default(&self, value: Value) -> Value {
        if value.is_undefined() || value.is_none() { self.default.clone() } else { value }
    }
}
