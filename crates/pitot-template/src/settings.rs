//! Lists the settings of a task that people are shown, under dotted names.

use std::fmt::Display;

use pitot_model::definition::{Action, Operator, Process, Task};
use pitot_model::text::Template;
use serde_json::{Value, json};

/// The keys below which all is the author's own JSON.
const AUTHORS_JSON: [&str; 7] = ["json", "args", "kwargs", "conf", "parameters", "extra", "expand"];

/// One setting of a task, not yet rendered.
pub struct Setting<'a> {
    /// A dotted name, such as `http.url` or `env.REGION`.
    pub name: String,
    /// What the author wrote.
    pub template: Template,
    /// Where its text goes, which decides how it is rendered.
    pub place: Place<'a>,
}

/// The kind of place that a setting's text goes to.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// A place that takes any text.
    Text,
    /// The address of a request.
    Url,
    /// A bash script, with the settings of its process.
    Script(&'a Process),
    /// A part of an outlet. Its template may need the task's output.
    Outlet,
}

/// Returns the settings of a task's action, and then those of its outlets.
pub fn settings_of(task: &Task) -> Vec<Setting<'_>> {
    let mut settings = Vec::new();
    match &task.action {
        Action::Empty => {}
        Action::Wait(sensor) => flatten("", json!(sensor), &mut settings),
        Action::Run(operator) => match &**operator {
            Operator::Bash { script, process } | Operator::WaitCommand { script, process } => {
                let name = task.kind().to_owned();
                settings.push(Setting { name, template: script.clone(), place: Place::Script(process) });
                for (name, value) in &process.env {
                    flatten(&format!("env.{name}"), json!(value), &mut settings);
                }
                flatten("cwd", json!(process.cwd), &mut settings);
            }
            other => flatten("", json!(other), &mut settings),
        },
    }
    let first_outlet = settings.len();
    for (number, outlet) in task.outlets.iter().enumerate() {
        let parts = json!({"dataset": outlet.dataset, "partition": outlet.partition, "extra": outlet.extra});
        flatten(&format!("outlets.{number}"), parts, &mut settings);
    }
    for setting in &mut settings[first_outlet..] {
        setting.place = Place::Outlet;
    }
    settings
}

/// Returns the settings from which a mapped task gets its list.
pub(crate) fn expand_settings_of(task: &Task) -> Vec<Setting<'_>> {
    let mut settings = Vec::new();
    flatten("expand", json!(task.expand), &mut settings);
    settings
}

fn flatten(name: &str, value: Value, settings: &mut Vec<Setting<'_>>) {
    let below = |key: &dyn Display| if name.is_empty() { key.to_string() } else { format!("{name}.{key}") };
    let in_json = name.split('.').any(|part| AUTHORS_JSON.contains(&part));
    let source = match value {
        Value::Object(map) => return map.into_iter().for_each(|(key, item)| flatten(&below(&key), item, settings)),
        Value::Array(items) => {
            return items.into_iter().enumerate().for_each(|(index, item)| flatten(&below(&index), item, settings));
        }
        Value::String(source) => source,
        Value::Bool(_) | Value::Number(_) if in_json => value.to_string(),
        // Other settings hold no template.
        Value::Null | Value::Bool(_) | Value::Number(_) => return,
    };
    let place = if name.ends_with(".url") && !in_json { Place::Url } else { Place::Text };
    settings.push(Setting { name: name.to_owned(), template: Template(source), place });
}
