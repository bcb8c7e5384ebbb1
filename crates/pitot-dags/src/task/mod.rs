//! One task: its kind, and the keys beside that.

mod decision;
pub mod http;
pub mod objects;
mod other_dag;
mod process;
mod sender;
mod sensor;
mod settings;
mod sql;

use pitot_model::Name;
use pitot_model::definition::{Action, Decision, Operator, Outlet, Process, Task, WaitPolicy};
use pitot_model::limits::MAPPED_INSTANCES;
use pitot_model::text::JsonTemplate;
pub use sender::alert_senders;
pub use settings::{SETTINGS, Settings};

use crate::across::Mention;
use crate::read::{Field, Fields, Shape, parse_flag};
use crate::report::Diagnostic;
use crate::yaml::Kind;

const KINDS: &[&str] = &[
    "bash",
    "exec",
    "python",
    "sql",
    "sql_check",
    "sql_copy",
    "http",
    "trigger_dag",
    "airflow_dag",
    "email",
    "slack",
    "telegram",
    "webhook",
    "empty",
    "branch",
    "short_circuit",
    "wait_command",
    "wait_s3",
    "wait_file",
    "wait_hdfs",
    "wait_sql",
    "wait_http",
    "wait_time",
    "wait_task",
    "wait_airflow",
    "wait_dataset",
];
const TASK: Shape =
    &[KINDS, &["after", "description", "outlets", "expand", "ignore_downstream_trigger_rules"], SETTINGS];
const OUTLET: Shape = &[&["dataset", "partition", "extra"]];

/// Gives the full id of a branch's target.
pub type ResolveTarget<'a> = &'a dyn Fn(Field) -> Option<Name>;

/// Reads all of a task but its id, group and upstream tasks.
pub fn read(field: Field, inherited: &Settings, resolve: ResolveTarget) -> Option<Task> {
    inherited.spend(field)?;
    let fields = field.titled_mapping("a task", TASK);
    let (mut task, process) = inherited.clone().apply(&fields).into_parts();
    let kind = kind(&fields);
    let action = kind.and_then(|kind| action(kind, &process, resolve));
    task.description = fields.optional("description", prose);
    task.outlets = fields.or_default("outlets", |outlets| outlets.each(outlet));
    task.expand = fields.optional("expand", expand);
    task.decides = decides(kind?, &fields);
    task.action = action?;
    task.depends_on_past |= task.wait_for_downstream;
    task.reads_outputs |= field.reader.reads_outputs.take();
    drop_unused_settings(&mut task, &fields);
    Some(task)
}

/// Text for people, which may be empty.
pub fn prose(field: Field) -> Option<String> {
    field.written().map(|text| text.trim_end().to_owned())
}

/// Unlike other keys, a kind counts even when it has no value, as in `empty:`.
fn kind<'a>(fields: &Fields<'a>) -> Option<Field<'a>> {
    let mut kinds = fields.iter().filter(|field| KINDS.contains(&field.key));
    let Some(kind) = kinds.next() else {
        let help = "add one key that says what it does, such as `bash`, `sql`, `wait_s3` or `empty: true`";
        fields.lacks(KINDS, || Diagnostic::new(format!("the task {} has no kind", fields.owner.name())).help(help));
        return None;
    };
    for other in kinds {
        let message = format!("the task {} has two kinds, {} and {}", fields.owner.name(), kind.name(), other.name());
        other.key_error(Diagnostic::new(message).help("make it two tasks, one `after` the other"));
    }
    Some(kind)
}

fn action(kind: Field, process: &Process, resolve: ResolveTarget) -> Option<Action> {
    let run = |operator: Option<Operator>| Some(Action::Run(Box::new(operator?)));
    match kind.key {
        "empty" => empty(kind),
        "branch" => run(decision::branch(kind, process, resolve)),
        "short_circuit" => run(decision::short_circuit(kind, process)),
        key if key.starts_with("wait_") && key != "wait_command" => Some(Action::Wait(Box::new(sensor::read(kind)?))),
        _ => run(operator(kind, process)),
    }
}

fn operator(kind: Field, process: &Process) -> Option<Operator> {
    Some(match kind.key {
        "bash" => Operator::Bash { script: kind.template()?, process: process.clone() },
        "wait_command" => Operator::WaitCommand { script: kind.template()?, process: process.clone() },
        "exec" => Operator::Exec { argv: process::argv(kind)?, process: process.clone() },
        "python" => Operator::Python(process::python(kind, process)?),
        "sql" => Operator::Sql(sql::query(&kind.mapping(&[sql::QUERY]))),
        "sql_check" => Operator::SqlCheck(sql::check(kind)),
        "sql_copy" => Operator::SqlCopy(sql::copy(kind)?),
        "http" => Operator::Http(http::checked_request(kind)),
        "trigger_dag" => other_dag::trigger_dag(kind),
        "airflow_dag" => other_dag::airflow_dag(kind),
        _ => Operator::Send(sender::for_task(kind)),
    })
}

fn empty(kind: Field) -> Option<Action> {
    let is_bare = kind.node.is_null() || matches!(&kind.node.kind, Kind::Map(entries) if entries.is_empty());
    match is_bare || kind.node.text().and_then(parse_flag) == Some(true) {
        true => Some(Action::Empty),
        false => kind.expected("`true`"),
    }
}

fn decides(kind: Field, fields: &Fields) -> Option<Decision> {
    const IGNORE_RULES: &str = "ignore_downstream_trigger_rules";
    if kind.key != "short_circuit" {
        fields.refuse_without("short_circuit", &[IGNORE_RULES]);
    }
    let decision = match kind.key {
        "branch" => Decision::Branch,
        "short_circuit" => Decision::ShortCircuit {
            ignore_downstream_trigger_rules: fields.optional(IGNORE_RULES, Field::flag).unwrap_or(true),
        },
        _ => return None,
    };
    if let Some(expand) = fields.get("expand") {
        let message = format!("a task with {} cannot have `expand`", kind.name());
        expand.key_error(Diagnostic::new(message).help("map a task before it, and decide on that task's output"));
    }
    Some(decision)
}

fn expand(field: Field) -> Option<JsonTemplate> {
    match field.node.items().len() {
        count if count > MAPPED_INSTANCES => {
            field.fail(format!("`expand` has {count} items; the limit is {MAPPED_INSTANCES}"))
        }
        _ => field.list_template(),
    }
}

fn outlet(field: Field) -> Option<Outlet> {
    let fields = field.seeing(&["output"]).mapping_or("dataset", OUTLET);
    let dataset = fields.required("dataset", |name| Some(name.dataset_name()));
    let partition = fields.optional("partition", Field::template);
    let extra = fields.optional("extra", Field::mapping_template);
    field.mention(Mention::Produces(dataset.clone()?));
    Some(Outlet { dataset: dataset?, partition, extra })
}

/// Clears the inherited settings that mean nothing to this kind of task, and reports those that it sets itself.
fn drop_unused_settings(task: &mut Task, fields: &Fields) {
    let refuse = |key: &str, whose: &str, help: &str| {
        let fault =
            || Diagnostic::new(format!("`{key}` is for tasks that {whose}, which this one does not")).help(help);
        fields.get(key).into_iter().for_each(|field| field.key_error(fault()));
    };
    if !task.waits() {
        task.wait_policy = WaitPolicy::default();
        refuse("timeout", "wait", "to limit how long it runs, use `execution_timeout`");
        refuse("poke_interval", "wait", "to run a command until it succeeds, use `wait_command`");
        refuse("soft_fail", "wait", "to skip a command, exit with 99; to go on after a failure, use a `trigger_rule`");
    }
    if !process::starts_one(&task.action) {
        for key in ["env", "cwd", "skip_on_exit_code"] {
            refuse(key, "start a process", "remove it");
        }
    }
    if matches!(task.action, Action::Wait(_)) {
        task.execution_timeout = None;
        refuse("execution_timeout", "run on a worker", "to limit how long it waits, use `timeout`");
    }
}
