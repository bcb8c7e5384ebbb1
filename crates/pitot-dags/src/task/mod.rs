//! Reads one task: its kind, and the keys beside the kind.

mod decision;
pub mod http;
pub mod objects;
mod operator;
mod other_dag;
pub mod pod;
mod process;
mod sender;
mod sensor;
mod settings;
pub mod sql;
pub mod standalone;

use operator::OperatorKind;
use pitot_model::Name;
use pitot_model::definition::{Action, Decision, Operator, Outlet, Process, Task, WaitPolicy};
use pitot_model::limits::MAPPED_INSTANCES;
use pitot_model::record::is_web_address;
use pitot_model::text::{JsonTemplate, Template};
use sender::SenderKind;
pub use sender::{ALERTS, alert_senders};
use sensor::SensorKind;
use serde_json::{Value, json};
use settings::Setting;
pub use settings::{DEFAULT_ARGS, Settings};
use strum::{EnumString, VariantNames};

use crate::cross_file::Mention;
use crate::read::{Field, Fields, parse_flag};
use crate::report::Diagnostic;
use crate::schema::{Definitions, Key, KeyEnum, Keys, Shape, Type};
use crate::yaml::Kind;

pub const TASK: Shape = Shape::new("task", TASK_GROUPS).overriding(task_overrides);
const TASK_GROUPS: &[Keys] = &[
    Keys::of::<OperatorKind>(),
    Keys::of::<SenderKind>(),
    Keys::of::<FlowKind>(),
    Keys::of::<SensorKind>(),
    Keys::List(OWN_KEYS),
    Keys::of::<Setting>(),
];
/// The keys beside its kind that a task cannot inherit from `default_args`.
const OWN_KEYS: &[Key] = &[
    Key::new("after", Type::Texts, "The tasks or groups upstream of it."),
    Key::new("description", Type::Text, "Shown in listings."),
    Key::new("doc_md", Type::Text, "Documentation in Markdown, shown on the web page."),
    Key::new("links", Type::Pairs, "Links for the web page, by name: templates, which also see the task's `output`."),
    Key::new("outlets", Type::OneOrList(&Type::Mapping(&OUTLET)), "The datasets that get an event when it succeeds."),
    Key::new("expand", Type::ListTemplate, "Runs one instance for each item of a list. Templates see it as `item`."),
    Key::new(
        "ignore_downstream_trigger_rules",
        Type::Flag,
        "With `false`, a `short_circuit` skips only the tasks directly after it. Default: true.",
    ),
];
const OUTLET: Shape = Shape::new("outlet", &[Keys::List(OUTLET_KEYS)]).or_scalar("dataset");
const OUTLET_KEYS: &[Key] = &[
    Key::new("dataset", Type::Text, "The dataset's name.").required(),
    Key::new("partition", Type::Text, "The event's partition. Default: the run's."),
    Key::new("extra", Type::MappingTemplate, "The event's data: templates, which also see the task's `output`."),
];

/// What a task does, as one of its keys says.
#[derive(Clone, Copy, PartialEq)]
enum TaskKind {
    Operator(OperatorKind),
    Sender(SenderKind),
    Flow(FlowKind),
    Sensor(SensorKind),
}

impl TaskKind {
    fn from_key(key: &str) -> Option<Self> {
        let operator = key.parse().map(Self::Operator).ok();
        operator
            .or_else(|| key.parse().map(Self::Sender).ok())
            .or_else(|| key.parse().map(Self::Flow).ok())
            .or_else(|| key.parse().map(Self::Sensor).ok())
    }
}

/// Returns whether a key of a task says what the task does.
pub fn is_kind(key: &str) -> bool {
    TaskKind::from_key(key).is_some()
}

/// The kinds of task that only join other tasks, or decide which of them run.
#[derive(Clone, Copy, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
enum FlowKind {
    Empty,
    Branch,
    ShortCircuit,
}

impl KeyEnum for FlowKind {
    fn describe(self) -> (Type, &'static str) {
        match self {
            Self::Empty => {
                (Type::Custom(empty_schema), "`true`: does nothing, for joining tasks or emitting an outlet.")
            }
            Self::Branch => (
                Type::Mapping(&decision::DECISION),
                "Names the tasks to follow among those directly after it, and skips the others.",
            ),
            Self::ShortCircuit => {
                (Type::Mapping(&decision::DECISION), "Skips everything downstream when its value is false.")
            }
        }
    }
}

/// A task needs its kind, so it can be neither null nor an empty mapping.
fn task_overrides() -> Value {
    json!({"type": ["object", "string"], "minProperties": 1})
}

fn empty_schema(definitions: &mut Definitions) -> Value {
    let spelled_true = json!({"type": "string", "pattern": "^([Tt]rue|TRUE|[Yy]es|YES|[Oo]n|ON)$"});
    let unset = definitions.unset();
    json!({"anyOf": [{"enum": [true, {}]}, spelled_true, unset]})
}

/// Returns the full id of a branch's target.
pub type ResolveTarget<'a> = &'a dyn Fn(Field) -> Option<Name>;

/// Reads all of a task but its id, group and upstream tasks.
pub fn read(field: Field, inherited: &Settings, resolve: ResolveTarget) -> Option<Task> {
    inherited.count_size(field)?;
    let fields = field.titled_mapping("a task", &TASK);
    let (mut task, process) = inherited.clone().apply(&fields).into_parts();
    let kind = kind(&fields);
    let action = kind.and_then(|(kind, field)| action(kind, field, &process, resolve));
    task.description = fields.optional("description", description);
    task.doc_md = fields.optional("doc_md", description);
    task.links = fields.or_default("links", |links| links.with_template_names(&["output"]).pairs(link));
    task.outlets = fields.or_default("outlets", |outlets| outlets.each(outlet));
    task.expand = fields.optional("expand", expand);
    let (kind, kind_field) = kind?;
    task.decides = decides(kind, kind_field, &fields);
    task.action = action?;
    task.depends_on_past |= task.wait_for_downstream;
    task.reads_outputs |= field.reader.reads_outputs.take();
    drop_unused_settings(&mut task, &fields);
    Some(task)
}

/// Reads a description, which may be empty.
pub fn description(field: Field) -> Option<String> {
    field.written().map(|text| text.trim_end().to_owned())
}

/// Reads a link's name and address. An address that begins with a template is checked when it is rendered.
fn link(field: Field) -> Option<(String, Template)> {
    let url = field.name_template()?;
    if !is_web_address(&url.0) && !url.0.starts_with('{') {
        return field.fail(format!("the link {} must begin with http:// or https://", field.name()));
    }
    Some((field.key.to_owned(), url))
}

/// Finds the task's kind, and the field that names it. Unlike other keys, a kind counts even when it is null, as in
/// `empty:`.
fn kind<'a>(fields: &Fields<'a>) -> Option<(TaskKind, Field<'a>)> {
    let mut kinds = fields.iter().filter_map(|field| Some((TaskKind::from_key(field.key)?, field)));
    let Some((kind, first)) = kinds.next() else {
        let keys: Vec<&str> = TASK.key_names().filter(|key| is_kind(key)).collect();
        let help = "add one key that says what it does, such as `bash`, `sql`, `wait_s3` or `empty: true`";
        fields.lacks(&keys, || Diagnostic::new(format!("the task {} has no kind", fields.owner.name())).help(help));
        return None;
    };
    for (_, other) in kinds {
        let message = format!("the task {} has two kinds, {} and {}", fields.owner.name(), first.name(), other.name());
        other.key_error(Diagnostic::new(message).help("make it two tasks, one `after` the other"));
    }
    Some((kind, first))
}

fn action(kind: TaskKind, field: Field, process: &Process, resolve: ResolveTarget) -> Option<Action> {
    let run = |operator: Operator| Action::Run(Box::new(operator));
    match kind {
        TaskKind::Operator(kind) => operator::read(kind, field, process).map(run),
        TaskKind::Sender(kind) => Some(run(Operator::Send(sender::for_task(kind, field)))),
        TaskKind::Flow(FlowKind::Empty) => empty(field),
        TaskKind::Flow(FlowKind::Branch) => decision::branch(field, process, resolve).map(run),
        TaskKind::Flow(FlowKind::ShortCircuit) => decision::short_circuit(field, process).map(run),
        TaskKind::Sensor(kind) => Some(Action::Wait(Box::new(sensor::read(kind, field)?))),
    }
}

fn empty(field: Field) -> Option<Action> {
    let is_bare = field.node.is_null() || matches!(&field.node.kind, Kind::Map(entries) if entries.is_empty());
    match is_bare || field.node.text().and_then(parse_flag) == Some(true) {
        true => Some(Action::Empty),
        false => field.expected("`true`"),
    }
}

/// Returns how the task's output decides which tasks run after it, or `None` if it does not.
fn decides(kind: TaskKind, kind_field: Field, fields: &Fields) -> Option<Decision> {
    const IGNORE_RULES: &str = "ignore_downstream_trigger_rules";
    if kind != TaskKind::Flow(FlowKind::ShortCircuit) {
        fields.refuse_without("short_circuit", &[IGNORE_RULES]);
    }
    let decision = match kind {
        TaskKind::Flow(FlowKind::Branch) => Decision::Branch,
        TaskKind::Flow(FlowKind::ShortCircuit) => Decision::ShortCircuit {
            ignore_downstream_trigger_rules: fields.optional(IGNORE_RULES, Field::flag).unwrap_or(true),
        },
        TaskKind::Flow(FlowKind::Empty) | TaskKind::Operator(_) | TaskKind::Sender(_) | TaskKind::Sensor(_) => {
            return None;
        }
    };
    if let Some(expand) = fields.get("expand") {
        let message = format!("a task with {} cannot have `expand`", kind_field.name());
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
    let fields = field.with_template_names(&["output"]).mapping(&OUTLET);
    let dataset = fields.required("dataset", |name| Some(name.dataset_name()));
    let partition = fields.optional("partition", Field::template);
    let extra = fields.optional("extra", Field::mapping_template);
    field.mention(Mention::Produces(dataset.clone()?));
    Some(Outlet { dataset: dataset?, partition, extra })
}

/// Clears the inherited settings that mean nothing to this kind of task, and reports those that it sets itself.
fn drop_unused_settings(task: &mut Task, fields: &Fields) {
    let refuse = |key: &str, that_do: &str, help: &str| {
        if let Some(field) = fields.get(key) {
            let message = format!("`{key}` is for tasks that {that_do}, which this one does not");
            field.key_error(Diagnostic::new(message).help(help));
        }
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
    if !task.needs_a_pod() {
        task.pod = None;
        refuse("pod", "start a process or call a service", "remove it");
    }
    if matches!(task.action, Action::Wait(_)) {
        task.execution_timeout = None;
        refuse("execution_timeout", "run on a worker", "to limit how long it waits, use `timeout`");
    }
}
