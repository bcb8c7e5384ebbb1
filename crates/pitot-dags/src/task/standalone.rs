//! Reads a standalone wait. It has the keys of a sensor task, but its author is a client of the API. So nothing in it
//! may be a template, or make the reader open a file.

use std::path::Path;

use pitot_model::JsonMap;
use pitot_model::definition::{Problem, RunMatch, Sensor, WaitPolicy, default_project};
use pitot_model::record::WaitDefinition;
use pitot_model::text::Template;
use serde_json::Value;

use super::sensor::{self, SensorKind};
use super::settings::Setting;
use crate::read::{Field, REPLY_NAMES, Reader};
use crate::report::{Diagnostic, Position, Report, alternatives, quote};
use crate::schema::{Keys, Shape};
use crate::yaml::{Documents, Node, Style};

const KINDS: &[&str] = &[
    "wait_s3",
    "wait_gcs",
    "wait_azure",
    "wait_sql",
    "wait_http",
    "wait_hdfs",
    "wait_file",
    "wait_time",
    "wait_dataset",
    "wait_task",
    "wait_airflow",
];
/// These kinds need a worker or a run.
const ONLY_FOR_TASKS: [&str; 2] = ["wait_command", "wait_approval"];
const WAIT: Shape =
    Shape::new("wait", &[Keys::some_of::<SensorKind>(KINDS), Keys::some_of::<Setting>(&["timeout", "poke_interval"])]);
/// Stands for the DAG folder, which a standalone wait lacks. No path leads into it.
const NO_FOLDER: &str = "/dev/null/dags";

/// Reads the keys of a standalone wait, but for its `id`. Fails with an error that is in them.
pub fn read_wait(keys: &JsonMap) -> Result<WaitDefinition, Problem> {
    read_with(|reader| {
        let node = node_of(&Value::Object(keys.clone()), &reader.report);
        if reader.report.errors() > 0 {
            return None;
        }
        definition(Field::document(&node, reader))
    })
}

/// Turns the YAML of a standalone wait into the JSON that the API takes. It does not check the keys.
pub fn parse_wait(yaml: &str) -> Result<JsonMap, Problem> {
    read_with(|reader| {
        let (node, _) = Documents::new(yaml, &reader.report).next()?;
        match Field::document(&node, reader).json()? {
            Value::Object(keys) => Some(keys),
            _ => None,
        }
    })
}

fn read_with<T>(read: impl FnOnce(&Reader) -> Option<T>) -> Result<T, Problem> {
    let reader = Reader::new(&default_project(), Path::new(NO_FOLDER), Path::new(NO_FOLDER), Report::new(""));
    let value = read(&reader);
    let (report, ..) = reader.finish();
    if let Some(error) = report.into_problems().into_iter().find(|problem| problem.is_error_of_loading()) {
        return Err(error);
    }
    let Some(value) = value else {
        let diagnostic = Diagnostic::new("a wait must be a mapping").help("write it as `wait_s3: s3://bucket/key`");
        return Err(diagnostic.into_problem(crate::Severity::Error, "", Position::START));
    };
    Ok(value)
}

/// Returns `value` as a YAML tree, and reports each text in it that would be taken for a template.
fn node_of(value: &Value, report: &Report) -> Node {
    let at = Position::START;
    let text = |text: &str| {
        if !Template::from(text).is_plain() {
            let diagnostic = Diagnostic::new("a wait without a DAG has no templates, so no text may hold {{, {% or {#");
            report.error(at, diagnostic.help("send the finished text"));
        }
        Node::scalar(at, text, Style::Quoted)
    };
    match value {
        Value::String(string) => text(string),
        Value::Array(items) => Node::list(at, items.iter().map(|item| node_of(item, report)).collect()),
        Value::Object(map) => {
            Node::map(at, map.iter().map(|(key, item)| (text(key), node_of(item, report))).collect(), report)
        }
        other => Node::scalar(at, &other.to_string(), Style::Plain),
    }
}

fn definition(document: Field) -> Option<WaitDefinition> {
    if let Some(kind) = ONLY_FOR_TASKS.iter().find_map(|key| document.peek(key)) {
        return kind.fail(format!("only a task of a DAG can be a {}", kind.name()));
    }
    let fields = document.titled_mapping("a wait", &WAIT);
    let kind = fields.exactly_one(KINDS)?;
    if let Some(file) = kind.peek("file").filter(|_| kind.key == "wait_sql") {
        return file.fail(Diagnostic::new("a wait without a DAG cannot have `file`").help("send the SQL as `query`"));
    }
    let sensor = sensor::read(kind.key.parse::<SensorKind>().ok()?, kind)?;
    if document.reader.report.errors() == 0 {
        kind.check(check_needs_no_run(&sensor))?;
    }
    let usual = WaitPolicy::default();
    let policy = WaitPolicy {
        timeout: fields.optional("timeout", Field::duration).unwrap_or(usual.timeout),
        poke_interval: fields.optional("poke_interval", Field::poke_interval).unwrap_or(usual.poke_interval),
        ..usual
    };
    Some(WaitDefinition { sensor, policy, airflow_run: None })
}

/// Refuses what has a meaning only in a DAG's folder or run.
fn check_needs_no_run(sensor: &Sensor) -> Result<(), Diagnostic> {
    match sensor {
        Sensor::WaitFile(objects) if objects.paths.iter().any(|path| !path.0.starts_with('/')) => {
            Err(Diagnostic::new("a wait without a DAG has no folder, so `path` must be absolute"))
        }
        Sensor::WaitHttp(request) => request.condition.iter().try_for_each(check_reads_only_the_reply),
        Sensor::WaitTask(wait) | Sensor::WaitAirflow { wait, .. }
            if matches!(wait.run, RunMatch::Delta(_) | RunMatch::Interval | RunMatch::Partition(None)) =>
        {
            let diagnostic = Diagnostic::new("a wait without a DAG has no run of its own to match");
            Err(diagnostic.help("name the other run, as with `logical_date` or `run_id`"))
        }
        _ => Ok(()),
    }
}

/// A task's condition can also read the run's names, and so variables and connections.
fn check_reads_only_the_reply(condition: &Template) -> Result<(), Diagnostic> {
    let names =
        pitot_template::names_in_expression(&condition.0).map_err(|error| Diagnostic::new(error.to_string()))?;
    match names.into_iter().find(|name| !REPLY_NAMES.contains(name)) {
        Some(name) => {
            Err(Diagnostic::new(format!("the condition of a wait without a DAG cannot read {}", quote(name)))
                .help(format!("it can read {}", alternatives(REPLY_NAMES))))
        }
        None => Ok(()),
    }
}
