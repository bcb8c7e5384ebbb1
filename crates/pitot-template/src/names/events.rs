//! The events that a run claimed.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{State, Value};
use pitot_model::record::RunContext;

use super::json::{self, Root};
use crate::dates::Moment;
use crate::python::Result;
use crate::python::args::{bind, within};

pub fn named(run: &Arc<RunContext>, name: &str) -> Option<Value> {
    Some(match name {
        "event" if run.events.len() == 1 => Value::from_object(Event(run.clone(), 0)),
        "events" => Value::from_object(Events { run: run.clone(), positions: None }),
        "events_of" => Value::from_object(EventsOf(run.clone())),
        "triggering_asset_events" | "triggering_dataset_events" => Value::from_object(ByDataset(run.clone())),
        _ => return None,
    })
}

fn of_dataset(run: &Arc<RunContext>, dataset: &str) -> Value {
    let positions = run.events.positions_by_dataset().get(dataset).cloned().unwrap_or_default();
    Value::from_object(Events { run: run.clone(), positions: Some(positions) })
}

#[derive(Debug)]
pub struct EventsOf(Arc<RunContext>);

impl Object for EventsOf {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call(self: &Arc<Self>, _: &mut State, args: &[Value]) -> Result<Value> {
        bind(args, ["name"]).and_then(|[name]| Ok(of_dataset(&self.0, name.text()?))).map_err(within("events_of"))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<function events_of>")
    }
}

#[derive(Debug)]
struct Events {
    run: Arc<RunContext>,
    /// Which of the run's events the list has. `None` means all of them.
    positions: Option<Arc<[usize]>>,
}

impl Object for Events {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let index = key.as_usize()?;
        let position = match &self.positions {
            Some(positions) => *positions.get(index)?,
            None => index,
        };
        (position < self.run.events.len()).then(|| Value::from_object(Event(self.run.clone(), position)))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.positions.as_ref().map_or(self.run.events.len(), |positions| positions.len()))
    }
}

/// As in Airflow, a dataset without events has an empty list.
#[derive(Debug)]
struct ByDataset(Arc<RunContext>);

impl Object for ByDataset {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(of_dataset(&self.0, key.as_str()?))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let mut datasets = Vec::from_iter(self.0.events.positions_by_dataset());
        datasets.sort_by_key(|(_, positions)| positions[0]);
        Enumerator::Values(datasets.into_iter().map(|(dataset, _)| dataset.as_name().into()).collect())
    }
}

#[derive(Debug)]
struct Event(Arc<RunContext>, usize);

impl Object for Event {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let event = self.0.events.get(self.1)?;
        let body = &event.body;
        let producer = event.body.origin.producer.as_deref();
        Some(match key.as_str()? {
            "id" => (&body.id).into(),
            "dataset" => body.dataset.as_name().into(),
            "source" => (&body.source).into(),
            "partition" => body.partition.as_deref().into(),
            "time" | "timestamp" => Moment::utc(body.time.unwrap_or(event.stored_at)).into(),
            "extra" => json::view(Root::Extra(self.0.clone(), self.1))?,
            "source_dag_id" => producer.map(|producer| producer.dag.as_name()).into(),
            "source_run_id" => producer.map(|producer| producer.run_id.as_name()).into(),
            "source_task_id" => producer.map(|producer| &producer.task).into(),
            _ => return None,
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&["id", "dataset", "source", "partition", "time", "extra"])
    }
}
