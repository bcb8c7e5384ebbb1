//! The kinds of task that start a process.

use std::collections::HashSet;

use pitot_model::definition::{Action, Operator, Process, PythonCall};
use pitot_model::text::Template;
use serde_json::{Value, json};

use crate::read::Field;
use crate::report::Diagnostic;
use crate::schema::{Key, Keys, PLACEHOLDER, Shape, Type};

pub const PYTHON: Shape = Shape::new("python", &[Keys::List(PYTHON_KEYS)]).overriding(python_overrides);
const PYTHON_KEYS: &[Key] = &[
    Key::new("file", Type::Text, "The Python file, relative to this one.").required(),
    Key::new("function", Type::Text, "The function to call.").required(),
    Key::new("args", Type::ListTemplate, "Positional arguments."),
    Key::new("kwargs", Type::MappingTemplate, "Keyword arguments."),
];

/// Allows `file.py:function` in place of the mapping.
fn python_overrides() -> Value {
    let pattern = format!(":|{PLACEHOLDER}");
    json!({"pattern": pattern, "patternErrorMessage": "Expected file.py:function, or a mapping."})
}

/// Whether the action of a YAML task starts a process, so that `env`, `cwd` and `skip_on_exit_code` apply to it.
pub fn starts_one(action: &Action) -> bool {
    let Action::Run(operator) = action else { return false };
    match **operator {
        Operator::Bash { .. } | Operator::Exec { .. } | Operator::Python(_) | Operator::WaitCommand { .. } => true,
        Operator::Value(_)
        | Operator::When(_)
        | Operator::Sql(_)
        | Operator::SqlCheck(_)
        | Operator::SqlCopy(_)
        | Operator::Http(_)
        | Operator::TriggerDag(_)
        | Operator::AirflowDag { .. }
        | Operator::Send(_)
        | Operator::Airflow(_) => false,
    }
}

pub fn merge_env(inherited: &[(String, Template)], env: Field) -> Option<Vec<(String, Template)>> {
    let own = env.pairs(|variable| {
        if variable.key.is_empty() || variable.key.contains(['=', '\0']) {
            variable.key_error(format!("{} cannot name an environment variable", variable.name()));
        }
        Some((variable.key.to_owned(), variable.any_template()?))
    })?;
    let names: HashSet<&str> = env.entries().map(|variable| variable.key).collect();
    Some(inherited.iter().filter(|(name, _)| !names.contains(name.as_str())).cloned().chain(own).collect())
}

pub fn argv(field: Field) -> Option<Vec<Template>> {
    if field.node.text().is_some_and(|text| text.trim().contains(char::is_whitespace)) {
        let help = "write `[program, argument]`, or use `bash` for a command line";
        return field.fail(Diagnostic::new("`exec` must be a list").help(help));
    }
    let argv = field.at_least_one(Field::any_template)?;
    if argv[0].0.is_empty() { field.fail(Diagnostic::new("`exec` names no program")) } else { Some(argv) }
}

pub fn python(field: Field, process: &Process) -> Option<PythonCall> {
    let call = |file: &str, function: &str| PythonCall {
        file: file.into(),
        function: function.to_owned(),
        args: None,
        kwargs: None,
        process: process.clone(),
    };
    if !field.is_mapping() {
        return field.parsed("`file.py:function`", |text| {
            let (file, function) = text.rsplit_once(':')?;
            (!file.is_empty() && !text.contains(['\0', '\n']) && is_function(function)).then(|| call(file, function))
        });
    }
    let fields = field.mapping(&PYTHON);
    let function = |name: Field| name.parsed("a function's name", |text| is_function(text).then(|| text.to_owned()));
    Some(PythonCall {
        args: fields.optional("args", Field::list_template),
        kwargs: fields.optional("kwargs", Field::mapping_template),
        ..call(&fields.required("file", Field::fixed_text), &fields.required("function", function))
    })
}

fn is_function(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_' || !letter.is_ascii())
}
