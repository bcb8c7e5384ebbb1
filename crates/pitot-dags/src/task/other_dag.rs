//! The kinds of task that start or wait for another DAG, here or in an outside Airflow.

use std::collections::BTreeSet;

use pitot_model::Name;
use pitot_model::definition::{Operator, RunMatch, Sensor, TaskWait, TriggerDag};
use pitot_model::record::{RunState, TaskState};
use pitot_model::text::Template;

use crate::across::{Mention, Thing};
use crate::read::{Field, Fields};
use crate::report::{Diagnostic, quote};

const TRIGGER: &[&str] = &["dag", "run_id", "logical_date", "conf", "wait", "allowed_states"];
const TARGET: &[&str] = &["dag", "task", "tasks", "group", "execution_delta", "logical_date", "run_id", "match"];
const STATES: &[&str] = &["allowed_states", "failed_states", "skipped_states"];

pub fn trigger_dag(kind: Field) -> Operator {
    let fields = kind.mapping_or("dag", &[TRIGGER]);
    mention_targets(&fields);
    Operator::TriggerDag(trigger(&fields))
}

pub fn airflow_dag(kind: Field) -> Operator {
    let fields = kind.mapping(&[&["conn"], TRIGGER]);
    Operator::AirflowDag { conn: fields.required("conn", Field::fixed_text), trigger: trigger(&fields) }
}

pub fn wait_task(kind: Field) -> Sensor {
    let fields = kind.mapping_or("dag", &[TARGET, STATES, &["partition"]]);
    mention_targets(&fields);
    Sensor::WaitTask(wait(&fields, &["date", "interval", "latest", "partition"]))
}

pub fn wait_airflow(kind: Field) -> Sensor {
    let fields = kind.mapping(&[&["conn"], TARGET, STATES]);
    Sensor::WaitAirflow { conn: fields.required("conn", Field::fixed_text), wait: wait(&fields, &["date", "latest"]) }
}

fn trigger(fields: &Fields) -> TriggerDag {
    let wait = fields.or_default("wait", Field::flag);
    if !wait {
        fields.refuse_without("wait: true", &["allowed_states"]);
    }
    let final_state = |state: Field| state.word(&["success", "failed"])?.parse().ok();
    let allowed_states = fields.optional("allowed_states", |states| states.at_least_one(final_state));
    TriggerDag {
        dag: fields.required("dag", Field::template),
        run_id: fields.optional("run_id", Field::template),
        logical_date: fields.optional("logical_date", Field::instant_template),
        conf: fields.optional("conf", Field::mapping_template),
        wait,
        allowed_states: allowed_states.unwrap_or(vec![RunState::Success]),
    }
}

fn wait(fields: &Fields, modes: &[&'static str]) -> TaskWait {
    let is_for_run = fields.at_most_one(&["task", "tasks", "group"]).is_none();
    let state = |state: Field| match is_for_run {
        true => state.choice::<RunState>()?.to_string().parse().ok(),
        false => state.choice::<TaskState>(),
    };
    let allowed_states = fields.optional("allowed_states", |states| states.at_least_one(state));
    let wait = TaskWait {
        dag: fields.required("dag", Field::template),
        tasks: ["task", "tasks"].map(|key| fields.or_default(key, |ids| ids.at_least_one(Field::template))).concat(),
        group: fields.optional("group", Field::template),
        run: run_match(fields, modes).unwrap_or(RunMatch::Delta(0)),
        allowed_states: allowed_states.unwrap_or(vec![TaskState::Success]),
        failed_states: fields.or_default("failed_states", |states| states.each(state)),
        skipped_states: fields.or_default("skipped_states", |states| states.each(state)),
    };
    let lists = [&wait.allowed_states, &wait.failed_states, &wait.skipped_states];
    for (earlier, later) in [(0, 1), (0, 2), (1, 2)] {
        let distinct: BTreeSet<_> = lists[earlier].iter().collect();
        if let Some(state) = lists[later].iter().find(|state| distinct.contains(state)) {
            let message = format!("`{state}` is in both {} and {}", quote(STATES[earlier]), quote(STATES[later]));
            fields.get(STATES[later]).unwrap_or(fields.owner).error(message);
        }
    }
    wait
}

fn run_match(fields: &Fields, modes: &[&'static str]) -> Option<RunMatch> {
    let mode = fields.optional("match", |mode| mode.word(modes));
    let picker = fields.at_most_one(&["execution_delta", "logical_date", "run_id", "partition"]);
    match (mode, picker.map(|field| (field.key, field))) {
        (None | Some("date"), None) => Some(RunMatch::Delta(0)),
        (None | Some("date"), Some(("execution_delta", delta))) => delta.signed_microseconds().map(RunMatch::Delta),
        (None | Some("date"), Some(("logical_date", date))) => date.instant_template().map(RunMatch::Date),
        (None, Some(("run_id", id))) => id.template().map(RunMatch::RunId),
        (None | Some("partition"), Some(("partition", partition))) => Some(RunMatch::Partition(partition.template())),
        (Some("partition"), None) => Some(RunMatch::Partition(None)),
        (Some("interval"), None) => Some(RunMatch::Interval),
        (Some(_), None) => Some(RunMatch::Latest),
        (mode, Some((_, field))) => {
            let message = format!("{} cannot go with `match: {}`", field.name(), mode.unwrap_or_default());
            field.fail(Diagnostic::new(message).help("keep one of them"))
        }
    }
}

fn mention_targets(fields: &Fields) {
    fn written_out(field: Field<'_>) -> Option<&str> {
        field.node.text().filter(|text| Template::from(*text).is_plain())
    }
    let Some((field, dag)) = fields.get("dag").and_then(|field| Some((field, written_out(field)?))) else { return };
    let dag = Name::from(dag);
    field.mention(Mention::Needs(Thing::Dag, dag.clone()));
    for member in ["task", "tasks", "group"].iter().filter_map(|key| fields.get(key)).flat_map(Field::items) {
        if let Some(name) = written_out(member) {
            member.mention(Mention::NeedsTask {
                dag: dag.clone().into(),
                name: name.into(),
                is_group: member.key == "group",
            });
        }
    }
}
