//! A `dag:` document.

mod condition;
mod links;
mod outline;
mod start;

use chrono_tz::Tz;
use pitot_model::definition::{Alerts, Dag};
use serde_json::Value;

use crate::across::Thing;
use crate::read::{Field, Fields, Shape};
use crate::report::Diagnostic;
use crate::task::{self, Settings};

const DAG: Shape = &[
    &["dag", "tasks", "description", "owner", "tags", "params", "default_args"],
    &["triggered_by", "requires", "grouping", "while_paused", "expire_after"],
    &["schedule", "timezone", "start_date", "end_date", "timetable", "catchup"],
    &["max_active_runs", "max_active_tasks", "dagrun_timeout", "sla", "on_failure", "on_success", "on_sla_miss"],
    &["for_each"],
];

pub fn read(document: Field) -> Option<Dag> {
    let timezone = document.peek("timezone").and_then(Field::given).and_then(Field::time_zone).unwrap_or(Tz::UTC);
    let fields = document.in_zone(timezone).titled_mapping("a DAG", DAG);
    let id = fields.optional("dag", |id| id.define(Thing::Dag, id.id()?));
    if fields.get("dag").is_none() {
        let help = "add `dag: NAME`; if this is another tool's file, list it in .pitotignore";
        fields.lacks(&["dag"], || Diagnostic::new("the DAG has no id").help(help));
    }
    let settings = Settings::default().with_defaults(fields.get("default_args"));
    let standard = Dag::default();
    let dag = Dag {
        folder: document.reader.folder.clone(),
        description: fields.optional("description", task::prose),
        owner: fields.optional("owner", Field::text).or_else(|| settings.owner()),
        tags: fields.or_default("tags", |tags| tags.each(Field::text)),
        triggered_by: fields.optional("triggered_by", condition::read),
        requires: fields.or_default("requires", |all| all.each(|one| start::requirement(one, &fields))),
        grouping: fields.optional("grouping", start::grouping).unwrap_or(standard.grouping),
        while_paused: fields.optional("while_paused", Field::choice).unwrap_or(standard.while_paused),
        expire_after: fields.optional("expire_after", Field::duration).unwrap_or(standard.expire_after),
        timetable: start::timetable(&fields, timezone),
        timezone,
        catchup: fields.or_default("catchup", |catchup| start::catchup(catchup, &fields)),
        max_active_runs: fields.optional("max_active_runs", ceiling).unwrap_or(standard.max_active_runs),
        max_active_tasks: fields.optional("max_active_tasks", ceiling).unwrap_or(standard.max_active_tasks),
        dagrun_timeout: fields.optional("dagrun_timeout", Field::duration),
        sla: fields.optional("sla", Field::duration),
        params: fields.or_default("params", params),
        alerts: alerts(&fields),
        tasks: outline::read_tasks(&fields, settings).unwrap_or_default(),
        id: id?.into(),
        ..standard
    };
    Some(dag)
}

fn ceiling(field: Field) -> Option<Option<u32>> {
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
