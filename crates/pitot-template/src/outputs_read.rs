//! Finds which tasks' outputs some templates can read, so that no others need to be loaded.

use std::collections::BTreeSet;

use pitot_model::definition::{Action, Operator, Sensor, Task};
use pitot_model::record::TaskInstance;
use pitot_model::text::Template;
use serde_json::{Value, json};

use crate::check::outline;
use crate::compile::flow::{Analysis, analyse, analyse_expression};
use crate::compile::syntax::{parse, parse_expression};

const OUTPUTS: &str = "outputs";
const XCOM_PULL: &str = "xcom_pull";
/// Stands for each `{{ }}` in a condition. A task id that holds it is known only when the condition is rendered.
const FILLER: &str = "__rendered_later__";

/// The outputs and XComs that templates may read. It may name too many, but never too few.
#[derive(Debug, Default, PartialEq)]
pub struct OutputsRead {
    /// Whether a template computes a task's id or uses `outputs` as a whole, and so may read anything.
    pub is_all: bool,
    /// The tasks whose outputs are read.
    pub outputs: BTreeSet<String>,
    /// The tasks whose XComs are read.
    pub xcoms: BTreeSet<String>,
}

impl OutputsRead {
    /// Returns what an attempt of `instance` reads. A mapped task's own instance renders only `expand`, and the
    /// instances for its items render all the rest.
    pub fn by_attempt(task: &Task, instance: &TaskInstance) -> Self {
        let mut read = Self::default();
        if instance.is_mapping(task) {
            read.add_settings(&json!(task.expand));
        } else {
            read.add_work(task);
        }
        read
    }

    /// Returns what is read by all that people can be shown of `instance`, such as its links.
    pub fn by_any_setting(task: &Task, instance: &TaskInstance) -> Self {
        let mut read = Self::by_attempt(task, instance);
        if instance.is_mapping(task) {
            read.add_work(task);
        }
        read.add_settings(&json!([task.links, task.rules.also_clears]));
        read
    }

    /// Returns what is read if every key and string of `settings` is rendered as a template.
    pub fn in_settings(settings: &Value) -> Self {
        let mut read = Self::default();
        read.add_settings(settings);
        read
    }

    /// Whether nothing is read.
    pub fn is_empty(&self) -> bool {
        !self.is_all && self.outputs.is_empty() && self.xcoms.is_empty()
    }

    fn add_work(&mut self, task: &Task) {
        self.add_settings(&json!([task.action, task.outlets]));
        let condition = match &task.action {
            Action::Run(operator) if let Operator::Http(request) = &**operator => request.condition.as_ref(),
            Action::Wait(sensor) if let Sensor::WaitHttp(request) = &**sensor => request.condition.as_ref(),
            _ => None,
        };
        if let Some(condition) = condition {
            self.add_condition(condition);
        }
    }

    fn add_settings(&mut self, settings: &Value) {
        match settings {
            Value::String(source) => self.add_template(source),
            Value::Array(items) => items.iter().for_each(|item| self.add_settings(item)),
            Value::Object(map) => {
                for (key, item) in map {
                    self.add_template(key);
                    self.add_settings(item);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn add_template(&mut self, source: &str) {
        if !source.contains(OUTPUTS) && !source.contains(XCOM_PULL) {
            return;
        }
        // A text that is no template cannot be rendered, and so reads nothing.
        let Ok(tree) = parse(source) else { return };
        let analysis = analyse(&tree);
        self.add_found(&analysis);
        // The text may reach the method in a way that the analysis does not follow, as in a condition.
        self.is_all |= source.matches(XCOM_PULL).count() > analysis.pulls.len();
    }

    /// Adds what an expression without braces reads outside its `{{ }}`.
    fn add_condition(&mut self, condition: &Template) {
        if !condition.0.contains(OUTPUTS) {
            return;
        }
        let source = outline(condition, FILLER).ok().flatten().unwrap_or_default();
        match parse_expression(&source) {
            Ok(expression) => self.add_found(&analyse_expression(&expression)),
            Err(_) => self.is_all = true,
        }
    }

    fn add_found(&mut self, analysis: &Analysis) {
        for path in analysis.paths_read().filter(|path| path[0] == OUTPUTS) {
            match path.get(1).filter(|name| !name.contains(FILLER)) {
                Some(name) => {
                    self.outputs.insert(name.clone());
                    // An XCom lies among the outputs as `task:key`.
                    self.xcoms.extend(name.split_once(':').map(|(task, _)| task.to_owned()));
                }
                None => self.is_all = true,
            }
        }
        for pull in &analysis.pulls {
            match pull {
                Some(tasks) => {
                    self.outputs.extend(tasks.iter().cloned());
                    self.xcoms.extend(tasks.iter().cloned());
                }
                None => self.is_all = true,
            }
        }
    }
}
