//! Reads a `dag:` document.

mod condition;
mod dependencies;
mod rollup;
mod start;
mod task_tree;

use chrono_tz::Tz;
use pitot_model::definition::{Alerts, Dag, WhilePaused};
use pitot_model::timetable::Semantics;
use serde_json::{Value, json};
use task_tree::TASKS;

use crate::cross_file::NameKind;
use crate::for_each::FOR_EACH;
use crate::read::{Field, Fields};
use crate::report::Diagnostic;
use crate::schema::{Definitions, Key, Keys, PLACEHOLDER, Shape, Type, any_mapping};
use crate::task::{self, ALERTS, DEFAULT_ARGS, Settings};

pub const DAG: Shape = Shape::new("dag", &[Keys::List(DAG_KEYS)]).overriding(dag_overrides);
const DAG_KEYS: &[Key] = &[
    Key::new("dag", Type::Text, "The DAG's id: letters, digits, `_`, `-` and `.`."),
    Key::new("tasks", TASKS, "Tasks and groups, by id."),
    Key::new("description", Type::Text, "Shown in listings."),
    Key::new("doc_md", Type::Text, "Documentation in Markdown, shown on the web page."),
    Key::new("owner", Type::Text, "Shown in listings. Default: that of `default_args`."),
    Key::new("tags", Type::Texts, "Shown in listings."),
    Key::new("params", Type::Custom(params_schema), "A mapping that templates see as `params`."),
    Key::new("default_args", Type::Mapping(&DEFAULT_ARGS), "Task keys for every task."),
    Key::new(
        "triggered_by",
        Type::Texts,
        "A dataset, a condition such as `a & (b | c)`, or a list, which means all of its items.",
    ),
    Key::new(
        "rollup",
        Type::Custom(rollup::schema),
        "`day`, `week` or `month`: one run when every hour or day of it has come. `{period: day, cutoff: 2h}` \
         limits the wait.",
    ),
    Key::new(
        "requires",
        Type::OneOrList(&Type::Mapping(&start::REQUIREMENT)),
        "Datasets that a run awaits before it starts, and does not use up.",
    ),
    Key::new(
        "grouping",
        Type::Custom(start::grouping_schema),
        "`each` (default): a run whenever the condition holds. `coalesce`: join a queued run. `{window: \
         30s}`: gather events.",
    ),
    Key::new(
        "while_paused",
        Type::choice::<WhilePaused>("whilePaused"),
        "What becomes of events during a pause. Default: keep.",
    ),
    Key::new("expire_after", Type::Duration, "How long an event may wait for the rest of the condition. Default: 30d."),
    Key::new("schedule", Type::Text, "A cron expression, a preset such as `@daily`, or a duration."),
    Key::new("timezone", Type::Text, "An IANA name, such as Europe/Berlin. Default: UTC."),
    Key::new("start_date", Type::Text, "Where the schedule begins, such as 2026-01-31."),
    Key::new("end_date", Type::Text, "Where the schedule ends."),
    Key::new(
        "timetable",
        Type::choice::<Semantics>("timetable"),
        "`interval` (default): a run starts when its data interval ends. `trigger`: at its logical date.",
    ),
    Key::new("catchup", Type::Flag, "Also make the runs that were missed since `start_date`. Default: false."),
    Key::new("max_active_runs", LIMIT, "Runs at once: a number or `unlimited`. Default: 1."),
    Key::new("max_active_tasks", LIMIT, "Queued and running tasks in one run: a number or `unlimited`. Default: 16."),
    Key::new("dagrun_timeout", Type::Duration, "Fails a run that takes longer."),
    Key::new("sla", Type::Duration, "How long after it is due a run may take before `on_sla_miss` is sent."),
    Key::new("on_failure", ALERTS, "Sent when a run fails, or events expire unjoined."),
    Key::new("on_success", ALERTS, "Sent when a run succeeds."),
    Key::new("on_sla_miss", ALERTS, "Sent when a run's `sla` passes."),
    FOR_EACH,
];
const LIMIT: Type = Type::Custom(limit_schema);

/// Allows `x-` keys, which hold anchors. A document that has only those needs no `dag` and no `tasks`.
fn dag_overrides() -> Value {
    json!({
        "patternProperties": {"^x-": true, PLACEHOLDER: true},
        "if": {"propertyNames": {"pattern": "^x-"}},
        "else": {"required": ["dag", "tasks"]},
    })
}

fn params_schema(_: &mut Definitions) -> Value {
    any_mapping()
}

fn limit_schema(definitions: &mut Definitions) -> Value {
    let number = definitions.schema_of(Type::integer_from(1));
    json!({"anyOf": [number, {"const": "unlimited"}]})
}

pub fn read(document: Field) -> Option<Dag> {
    let timezone = document.peek("timezone").and_then(Field::given).and_then(Field::time_zone).unwrap_or(Tz::UTC);
    let fields = document.in_zone(timezone).titled_mapping("a DAG", &DAG);
    let id = fields.optional("dag", |id| id.define(NameKind::Dag, id.id()?));
    if fields.get("dag").is_none() {
        let help = "add `dag: NAME`; if this is another tool's file, list it in .pitotignore";
        fields.lacks(&["dag"], || Diagnostic::new("the DAG has no id").help(help));
    }
    let settings = Settings::default().with_defaults(fields.get("default_args"));
    let triggered_by = fields.optional("triggered_by", condition::read);
    let defaults = Dag::default();
    let dag = Dag {
        project: document.reader.project.clone(),
        folder: document.reader.relative_folder(),
        description: fields.optional("description", task::description),
        doc_md: fields.optional("doc_md", task::description),
        owner: fields.optional("owner", Field::trimmed_text).or_else(|| settings.owner()),
        tags: fields.or_default("tags", |tags| tags.each(Field::trimmed_text)),
        rollup: fields.optional("rollup", |field| rollup::read(field, &fields, triggered_by.as_ref(), timezone)),
        triggered_by,
        requires: fields.or_default("requires", |all| all.each(|one| start::requirement(one, &fields))),
        grouping: fields.optional("grouping", start::grouping).unwrap_or(defaults.grouping),
        while_paused: fields.optional("while_paused", Field::choice).unwrap_or(defaults.while_paused),
        expire_after: fields.optional("expire_after", Field::duration).unwrap_or(defaults.expire_after),
        timetable: start::timetable(&fields, timezone),
        timezone: timezone.into(),
        catchup: fields.or_default("catchup", |catchup| start::catchup(catchup, &fields)),
        max_active_runs: fields.optional("max_active_runs", limit).unwrap_or(defaults.max_active_runs),
        max_active_tasks: fields.optional("max_active_tasks", limit).unwrap_or(defaults.max_active_tasks),
        dagrun_timeout: fields.optional("dagrun_timeout", Field::duration),
        sla: fields.optional("sla", Field::duration),
        params: fields.or_default("params", params),
        alerts: alerts(&fields),
        tasks: task_tree::read_tasks(&fields, settings).unwrap_or_default(),
        id: id?.into(),
        ..defaults
    };
    Some(dag)
}

fn limit(field: Field) -> Option<Option<u32>> {
    field.parsed("a whole number from 1, or `unlimited`", |text| match text {
        "unlimited" => Some(None),
        number => number.parse().ok().filter(|number| *number > 0).map(Some),
    })
}

fn params(field: Field) -> Option<pitot_model::JsonMap> {
    match field.json()? {
        Value::Object(params) => Some(params),
        _ => field.expected("a mapping"),
    }
}

fn alerts(fields: &Fields) -> Alerts {
    Alerts {
        on_failure: fields.or_default("on_failure", task::alert_senders),
        on_success: fields.or_default("on_success", task::alert_senders),
        on_sla_miss: fields.or_default("on_sla_miss", task::alert_senders),
        ..Alerts::default()
    }
}
