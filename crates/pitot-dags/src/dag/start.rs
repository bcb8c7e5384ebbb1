//! Reads the keys that say when a DAG's runs start.

use chrono_tz::Tz;
use pitot_model::definition::{AtCutoff, Cutoff, Grouping, Requirement, RequirementMatch};
use pitot_model::limits::EVENTS_PER_RUN;
use pitot_model::timetable::{Schedule, Semantics, Timetable};
use serde_json::{Value, json};
use strum::{EnumString, VariantNames};

use crate::cross_file::{Mention, NameKind};
use crate::read::{Field, Fields};
use crate::report::Diagnostic;
use crate::schema::{Definitions, Key, Keys, Shape, Type};

pub const REQUIREMENT: Shape = Shape::new("requirement", &[Keys::List(REQUIREMENT_KEYS)]).or_scalar("dataset");
const REQUIREMENT_KEYS: &[Key] = &[
    Key::new("dataset", Type::Text, "The dataset's name.").required(),
    Key::new(
        "match",
        Type::Word(RequirementMode::VARIANTS),
        "`partition` (default): an event for the run's partition. `latest`: any event. `new`: one since \
         the previous scheduled time.",
    ),
    Key::new("max_age", Type::Duration, "With `match: latest`, how old the event may be."),
    Key::new("cutoff", Type::Duration, "How long to wait."),
    Key::new(
        "at_cutoff",
        Type::choice::<AtCutoff>("atCutoff"),
        "`fail` the run (default), `run` without the data, or `skip` every task.",
    ),
];
const WINDOW: Shape = Shape::new(
    "window",
    &[Keys::List(&[
        Key::new("window", Type::Duration, "How long to gather events after the first.").required(),
        Key::new(
            "max",
            Type::integer_between(1, EVENTS_PER_RUN as i64),
            "Start as soon as there are this many. Default: 1000.",
        ),
    ])],
);
const DEFAULT_WINDOW_MAX: u32 = 1_000;

/// The words that a requirement's `match` may be.
#[derive(Clone, Copy, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
enum RequirementMode {
    Partition,
    Latest,
    New,
}

pub fn grouping_schema(definitions: &mut Definitions) -> Value {
    let window = definitions.schema_of(Type::Mapping(&WINDOW));
    let unset = definitions.unset();
    json!({"if": {"type": "object"}, "then": window, "else": {"anyOf": [{"enum": ["each", "coalesce"]}, unset]}})
}

pub fn requirement(field: Field, dag: &Fields) -> Option<Requirement> {
    let fields = field.mapping(&REQUIREMENT);
    let dataset = fields.required("dataset", |name| {
        let dataset = name.dataset_name()?;
        name.mention(Mention::Needs(NameKind::Dataset, dataset.as_name().clone()));
        Some(Some(dataset))
    });
    let mode = fields.get("match").map_or(Some(RequirementMode::Partition), Field::choice);
    let max_age = fields.optional("max_age", Field::duration);
    let then = fields.or_default("at_cutoff", Field::choice);
    let cutoff = fields.optional("cutoff", Field::delay).map(|after| Cutoff { after, then });
    if fields.get("cutoff").is_none() {
        fields.refuse_without("cutoff", &["at_cutoff"]);
    }
    if mode? != RequirementMode::Latest {
        fields.refuse_without("match: latest", &["max_age"]);
    }
    let matching = match mode? {
        RequirementMode::Latest => RequirementMatch::Latest { max_age },
        RequirementMode::New if schedule_field(dag).is_none() => {
            let help = "it counts from the previous scheduled time; without one, use `match: latest` with `max_age`";
            return fields.get("match")?.fail(Diagnostic::new("`match: new` needs a `schedule`").help(help));
        }
        RequirementMode::New => RequirementMatch::New,
        RequirementMode::Partition => RequirementMatch::Partition,
    };
    Some(Requirement { dataset: dataset?, matching, cutoff })
}

pub fn grouping(field: Field) -> Option<Grouping> {
    if field.is_mapping() {
        let fields = field.mapping(&WINDOW);
        let max = fields.optional("max", |max| max.integer(1..=EVENTS_PER_RUN)).unwrap_or(DEFAULT_WINDOW_MAX);
        return Some(Grouping::Window { window: fields.required("window", Field::duration), max });
    }
    field.parsed("`each`, `coalesce` or `{window: 30s}`", |text| match text {
        "each" => Some(Grouping::Each),
        "coalesce" => Some(Grouping::Coalesce),
        _ => None,
    })
}

pub fn timetable(dag: &Fields, timezone: Tz) -> Option<Timetable> {
    let start = dag.optional("start_date", Field::instant);
    let end = dag.optional("end_date", Field::instant);
    if start.zip(end).is_some_and(|(start, end)| end < start) {
        dag.get("end_date")?.error(Diagnostic::new("`end_date` is before `start_date`"));
    }
    let semantics = dag.optional("timetable", Field::choice).unwrap_or(Semantics::Interval);
    let schedule = schedule(schedule_field(dag)?)?;
    Some(Timetable { schedule, timezone: timezone.into(), semantics, start, end })
}

pub fn catchup(field: Field, dag: &Fields) -> Option<bool> {
    let catchup = field.flag()?;
    let missing = [("schedule", schedule_field(dag)), ("start_date", dag.get("start_date"))];
    for (key, _) in missing.iter().filter(|(_, field)| catchup && field.is_none()) {
        dag.refuse_without(key, &["catchup"]);
    }
    Some(catchup)
}

/// Python's `None` is how Airflow's users write that there is no schedule.
fn schedule_field<'a>(dag: &Fields<'a>) -> Option<Field<'a>> {
    dag.get("schedule").filter(|field| !matches!(field.node.text(), Some("None" | "none")))
}

fn schedule(field: Field) -> Option<Schedule> {
    if field.is_list() {
        return field.fail(field.mismatch("a cron expression or a duration").help("datasets go in `triggered_by`"));
    }
    let text = field.text()?;
    let is_seconds = text.bytes().all(|byte| byte.is_ascii_digit());
    let schedule = if is_seconds { format!("{text}s").parse() } else { text.parse::<Schedule>() };
    field.check(schedule.map_err(|error| format!("bad schedule: {error}")))
}
