//! The names that templates see, each made when it is read, and which of them hold outside text.

mod events;
mod json;
mod lookup;
mod records;
mod xcom;

use std::fmt;
use std::sync::Arc;

use chrono::TimeDelta;
use minijinja::Value;
use minijinja::value::Object;
use pitot_model::JsonMap;
use pitot_model::record::{Lookup, RunContext, TaskContext};
use pitot_model::text::suggest;
use pitot_model::time::Time;

use crate::compile::{KEEPS_VALUE, Origin};
use crate::dates::{self, DATE_FORMATS, Moment};
use crate::python::FROM_AIRFLOW;
use crate::python::modules::Module;
use crate::shell::is_plain;
use json::{Params, Root};
use lookup::LookupObject;
use records::Record;

const EVERYWHERE: [&str; 3] = ["var", "conn", "macros"];
const RUN_IDS: [&str; 4] = ["run_id", "dag_run.run_id", "ti.run_id", "task_instance.run_id"];
const OF_A_TASK: [&str; 5] = ["task", "ti", "task_instance", "task_instance_key_str", "item"];
#[rustfmt::skip]
const OF_A_RUN: [&str; 31] = [
    "ds", "ds_nodash", "ts", "ts_nodash", "ts_nodash_with_tz", "logical_date", "data_interval_start",
    "data_interval_end", "params", "dag", "dag_run", "run_id", "partition", "event", "events", "events_of", "outputs",
    "triggering_asset_events", "triggering_dataset_events", "execution_date", "prev_execution_date",
    "next_execution_date", "yesterday_ds", "yesterday_ds_nodash", "tomorrow_ds", "tomorrow_ds_nodash", "prev_ds",
    "prev_ds_nodash", "next_ds", "next_ds_nodash", "partition_key",
];

/// Returns every name that some scope defines.
pub fn known<'a>() -> impl Iterator<Item = &'a str> {
    OF_A_RUN.into_iter().chain(OF_A_TASK).chain(EVERYWHERE)
}

/// Whether the value looks its contents up in the scope on demand, so that it cannot be copied out.
pub fn is_tied_to_scope(value: &Value) -> bool {
    value.downcast_object_ref::<LookupObject>().is_some()
        || value.downcast_object_ref::<Record>().is_some()
        || value.downcast_object_ref::<events::EventsOf>().is_some()
}

#[derive(Clone)]
pub struct Names {
    pub lookup: Arc<dyn Lookup>,
    pub run: Option<Arc<RunContext>>,
    pub task: Option<Arc<TaskContext>>,
    pub extra: Option<Arc<JsonMap>>,
    pub now: Option<Time>,
    pub transcript: Option<Arc<crate::Transcript>>,
    /// Whether a text without template syntax keeps its line ends, which Jinja would change.
    pub is_verbatim: bool,
    /// Whether the value of a template's one expression is wanted, and not its text.
    pub keeps_value: bool,
}

impl Names {
    pub fn is_extra(&self, name: &str) -> bool {
        self.extra.as_ref().is_some_and(|extra| extra.contains_key(name))
    }

    pub fn is_from_airflow(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.dag.airflow.is_some())
    }

    /// Returns where the value at `path` comes from in this scope.
    pub fn origin(&self, path: &[String]) -> Origin {
        match path {
            _ if !self.is_outside(path) => Origin::Author,
            _ if !self.is_from_airflow() => Origin::Outside,
            // `ti` is read as a whole when `xcom_pull` is called on it.
            [name] if name == "ti" || name == "task_instance" => Origin::Relay,
            [name, key, ..] if name == "params" && self.repeats_default(key) => Origin::Author,
            _ if RUN_IDS.contains(&path.join(".").as_str()) && self.has_generated_run_id() => Origin::Author,
            _ => Origin::Outside,
        }
    }

    /// Whether the run's conf gives a param just the value that the DAG gives it, as a form for a new run does.
    fn repeats_default(&self, key: &str) -> bool {
        let Some(run) = &self.run else { return false };
        run.run.detail.conf().and_then(|conf| conf.get(key)) == run.dag.params.get(key)
    }

    /// Whether the run's id has the form `kind__date`, which cannot name a command or lead out of a folder.
    fn has_generated_run_id(&self) -> bool {
        let is_generated = |id: &str| id.contains("__") && id.chars().all(|letter| is_plain(letter) && letter != '/');
        self.run.as_ref().is_some_and(|run| is_generated(&run.run.run_id))
    }

    fn is_outside(&self, path: &[String]) -> bool {
        let conf = self.run.as_ref().and_then(|run| run.run.detail.conf());
        let conf_has =
            |key: Option<&str>| conf.is_some_and(|conf| key.map_or(!conf.is_empty(), |key| conf.contains_key(key)));
        let [name, key, inner_key] = [0, 1, 2].map(|index| path.get(index).map(String::as_str));
        match (name.unwrap_or_default(), key) {
            (name, _) if self.is_extra(name) => true,
            ("params", _) => conf_has(key),
            ("dag_run", Some("conf")) => conf_has(inner_key),
            ("dag_run" | "ti" | "task_instance", _) => key.is_none_or(|key| records::OUTSIDE.contains(&key)),
            ("item", _) => self.task.as_ref().is_some_and(|task| task.item.is_some()),
            ("run_id" | "partition" | "partition_key" | "outputs" | "event" | "events" | "events_of", _) => true,
            (name, _) => name.starts_with("triggering_") && OF_A_RUN.contains(&name),
        }
    }

    /// Returns the advice to append to the message that `path` is undefined.
    pub fn explain(&self, path: &str) -> String {
        let run = self.run.as_deref();
        let (parent, key) = path.rsplit_once(['.', '[']).unwrap_or(("", path));
        let key = key.trim_matches([']', '\'']);
        let conf = run.and_then(|run| run.run.detail.conf()).into_iter().flat_map(JsonMap::keys);
        let reason = match (parent, run) {
            ("var.value" | "var.json", _) => "no variable has that name",
            ("conn", _) => "no connection has that id",
            ("params", Some(run)) => return suggest(key, run.dag.params.keys().chain(conf).map(String::as_str)),
            ("dag_run.conf", _) => "the run's conf has no such key; `.get(key, default)` allows that",
            ("outputs", Some(run)) if run.dag.task_index(key).is_some() => "that task has left no output",
            ("outputs", Some(run)) => {
                return format!(
                    ": the DAG has no such task{}",
                    suggest(key, run.dag.tasks.iter().map(|task| &*task.id))
                );
            }
            ("", Some(run)) if key == "event" => {
                return format!(
                    ": the run has {} events, not exactly one; use `events` or `events_of('name')`",
                    run.events.len()
                );
            }
            ("", _) if key == "item" => "only a task with `expand` has one",
            ("", _) if OF_A_TASK.contains(&key) => "this template belongs to no task",
            ("", _) if OF_A_RUN.contains(&key) => "this template belongs to no run",
            ("", _) => return suggest(key, known()),
            _ => return String::new(),
        };
        format!(": {reason}")
    }

    fn of_task(task: &Arc<TaskContext>, name: &str) -> Option<Value> {
        Some(match name {
            "params" => Value::from_object(Params(task.run.clone(), Some(task.clone()))),
            "task" => Value::from_object(Record::Task(task.clone())),
            "ti" | "task_instance" => Value::from_object(Record::TaskInstance(task.clone())),
            "task_instance_key_str" => {
                format!("{}__{}__{}", task.run.dag.id, task.task().id, task.run.run.logical_date.format("%Y%m%d"))
                    .into()
            }
            "item" => json::view(Root::Item(task.clone()))?,
            _ => return None,
        })
    }

    fn of_run(context: &Arc<RunContext>, name: &str) -> Option<Value> {
        let run = &context.run;
        Some(match name {
            "params" => Value::from_object(Params(context.clone(), None)),
            "dag" => Value::from_object(Record::Dag(context.clone())),
            "dag_run" => Value::from_object(Record::Run(context.clone())),
            "run_id" => run.run_id.as_name().into(),
            "partition" | "partition_key" => run.partition.clone().into(),
            "outputs" => json::view(Root::Outputs(context.clone()))?,
            _ => return events::named(context, name).or_else(|| date_named(context, name)),
        })
    }
}

/// Returns the value of a name such as `ds`, `logical_date` or `prev_ds_nodash`.
fn date_named(context: &RunContext, name: &str) -> Option<Value> {
    let run = &context.run;
    let date = context.run.logical_date;
    if let Some((_, date_format)) = DATE_FORMATS.iter().find(|(date_format, _)| *date_format == name) {
        return Some(date_format(Moment::utc(date)).into());
    }
    let (base, form) = name.split_once('_')?;
    let time = match (base, form) {
        ("logical" | "execution", "date") => Some(date),
        ("data", "interval_start") => Some(run.interval.start),
        ("data", "interval_end") => Some(run.interval.end),
        _ if !OF_A_RUN.contains(&name) => None,
        ("yesterday", _) => date.checked_sub_signed(TimeDelta::days(1)),
        ("tomorrow", _) => date.checked_add_signed(TimeDelta::days(1)),
        // As in Airflow, a neighbour that the schedule does not have is None.
        ("prev", _) if context.previous_date().is_none() => return Some(Value::from(())),
        ("next", _) if context.next_date().is_none() => return Some(Value::from(())),
        ("prev", _) => context.previous_date(),
        ("next", _) => context.next_date(),
        _ => None,
    };
    let moment = Moment::utc(time?);
    match DATE_FORMATS.iter().find(|(date_format, _)| *date_format == form) {
        Some((_, date_format)) => Some(date_format(moment).into()),
        None => Some(moment.into()),
    }
}

impl Object for Names {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        match name {
            _ if self.is_extra(name) => json::view(Root::Named(self.extra.clone()?, name.into())),
            "var" => Some(LookupObject::value(&self.lookup, lookup::LookupKind::Variables, self.is_from_airflow())),
            "conn" => Some(LookupObject::value(&self.lookup, lookup::LookupKind::Connections, self.is_from_airflow())),
            "macros" => Some(Module::root()),
            FROM_AIRFLOW => Some(self.is_from_airflow().into()),
            KEEPS_VALUE => Some(self.keeps_value.into()),
            dates::NOW => self.now.map(|now| Moment::utc(now).into()),
            "params" if let Some(task) = &self.task => Self::of_task(task, name),
            _ if OF_A_TASK.contains(&name) => Self::of_task(self.task.as_ref()?, name),
            _ => Self::of_run(self.run.as_ref()?, name),
        }
    }
}

impl fmt::Debug for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Names").finish_non_exhaustive()
    }
}
