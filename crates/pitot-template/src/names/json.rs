//! A run's JSON as template values, read in place: picking one key of a large output copies nothing else.

use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectExt, ObjectRepr};
use pitot_model::JsonMap;
use pitot_model::record::{Outputs, RunContext, TaskContext};
use serde_json::Value as Json;

use crate::python::json::from_json;

#[derive(Clone)]
pub enum Root {
    Params(Arc<RunContext>),
    TaskParams(Arc<TaskContext>),
    Conf(Arc<RunContext>),
    Outputs(Arc<RunContext>),
    /// The `extra` of the run's event with this index.
    Extra(Arc<RunContext>, usize),
    Item(Arc<TaskContext>),
    OwnOutput(Arc<TaskContext>),
    Named(Arc<JsonMap>, Box<str>),
}

#[derive(Clone, Copy)]
enum Node<'a> {
    Outputs(&'a Outputs),
    Map(&'a JsonMap),
    List(&'a [Json]),
    Scalar(&'a Json),
}

impl<'a> Node<'a> {
    fn of(json: &'a Json) -> Self {
        match json {
            Json::Object(map) => Self::Map(map),
            Json::Array(items) => Self::List(items),
            scalar => Self::Scalar(scalar),
        }
    }

    fn child(self, key: &Value) -> Option<Self> {
        match self {
            Self::Outputs(outputs) => Some(Self::of(outputs.get(key.as_str()?)?)),
            Self::Map(map) => map.get(key.as_str()?).map(Self::of),
            Self::List(items) => items.get(key.as_usize()?).map(Self::of),
            Self::Scalar(_) => None,
        }
    }
}

pub fn view(root: Root) -> Option<Value> {
    View { root, path: Vec::new() }.into_value()
}

/// The conf of a run that has none is an empty dict.
pub fn conf(run: &Arc<RunContext>) -> Value {
    view(Root::Conf(run.clone())).unwrap_or_else(|| from_json(&JsonMap::new().into()))
}

struct View {
    root: Root,
    path: Vec<Value>,
}

impl View {
    fn node(&self) -> Option<Node<'_>> {
        let root = match &self.root {
            Root::Params(run) => Node::Map(&run.dag.params),
            Root::TaskParams(task) => Node::Map(&task.task().params),
            Root::Conf(run) => Node::Map(run.run.detail.conf()?),
            Root::Outputs(run) => Node::Outputs(&run.outputs),
            Root::Extra(run, index) => Node::Map(&run.events.get(*index)?.body.extra),
            Root::Item(task) => Node::of(task.item.as_ref()?),
            Root::OwnOutput(task) => Node::of(task.output.as_ref()?),
            Root::Named(names, name) => Node::of(names.get(&**name)?),
        };
        self.path.iter().try_fold(root, Node::child)
    }

    fn into_value(self) -> Option<Value> {
        Some(match self.node()? {
            Node::Scalar(scalar) => from_json(scalar),
            _ => Value::from_object(self),
        })
    }
}

impl Object for View {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if matches!(self.node(), Some(Node::List(_))) { ObjectRepr::Seq } else { ObjectRepr::Map }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Self { root: self.root.clone(), path: [&self.path[..], std::slice::from_ref(key)].concat() }.into_value()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.node() {
            Some(Node::List(items)) => Enumerator::Seq(items.len()),
            _ => self.mapped_enumerator(|view| match view.node() {
                Some(Node::Outputs(outputs)) => Box::new(outputs.keys().map(Value::from)),
                Some(Node::Map(map)) => Box::new(map.keys().map(Value::from)),
                _ => Box::new(std::iter::empty()),
            }),
        }
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<json>")
    }
}

/// The DAG's params, with a task's and then the run's conf over them.
#[derive(Debug)]
pub struct Params(pub Arc<RunContext>, pub Option<Arc<TaskContext>>);

impl Object for Params {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let below = |root| View { root, path: vec![key.clone()] }.into_value();
        below(Root::Conf(self.0.clone()))
            .or_else(|| below(Root::TaskParams(self.1.clone()?)))
            .or_else(|| below(Root::Params(self.0.clone())))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let params = &self.0.dag.params;
        let conf = self.0.run.detail.conf();
        let own = self.1.as_ref().map(|task| &task.task().params);
        let mut seen = std::collections::HashSet::new();
        let keys = [Some(params), own, conf].into_iter().flatten().flat_map(JsonMap::keys);
        Enumerator::Values(keys.filter(|key| seen.insert(*key)).map(Value::from).collect())
    }
}
