//! The kinds of task that start or wait for another DAG, here or in an outside Airflow.

use std::collections::BTreeSet;

use pitot_model::Name;
use pitot_model::definition::{Operator, RunMatch, Sensor, TaskWait, TriggerDag};
use pitot_model::record::{RunState, TaskState};
use pitot_model::text::Template;
use strum::{Display, EnumString};

use crate::cross_file::{Mention, NameKind};
use crate::read::{Field, Fields};
use crate::report::{Diagnostic, quote};
use crate::schema::{Key, Keys, Shape, Type};

pub const TRIGGER_DAG: Shape = Shape::new("triggerDag", &[TRIGGER]).or_scalar("dag");
pub const AIRFLOW_DAG: Shape = Shape::new("airflowDag", &[AIRFLOW_CONN, TRIGGER]);
pub const WAIT_TASK: Shape = Shape::new("waitTask", &[TARGET, LOCAL_MATCH, STATES, PARTITION]).or_scalar("dag");
pub const WAIT_AIRFLOW: Shape = Shape::new("waitAirflow", &[AIRFLOW_CONN, TARGET, AIRFLOW_MATCH, STATES]);

const AIRFLOW_CONN: Keys =
    Keys::List(&[Key::new("conn", Type::Text, "The connection to Airflow's REST API.").required()]);
const TRIGGER: Keys = Keys::List(&[
    Key::new("dag", Type::Text, "The DAG to run.").required(),
    Key::new("run_id", Type::Text, "The new run's id. Default: derived from this task."),
    Key::new("logical_date", Type::Text, "The new run's logical date. Default: this run's."),
    Key::new("conf", Type::MappingTemplate, "The new run's `conf`."),
    Key::new("wait", Type::Flag, "Defer until the run ends. Default: false."),
    Key::new(
        "allowed_states",
        Type::OneOrList(&Type::Word(FINAL_STATES)),
        "With `wait`, the states that count as success. Default: success.",
    ),
]);
const TARGET: Keys = Keys::List(&[
    Key::new("dag", Type::Text, "The other DAG.").required(),
    Key::new("task", Type::Texts, "The task to wait for. Default: the whole run."),
    Key::new("tasks", Type::Texts, "The tasks to wait for."),
    Key::new("group", Type::Text, "The group to wait for."),
    Key::new("execution_delta", Type::Duration, "Picks the run whose logical date is this run's minus the duration."),
    Key::new("logical_date", Type::Text, "Picks the run with this logical date."),
    Key::new("run_id", Type::Text, "Picks the run with this id."),
]);
const LOCAL_MATCH: Keys = Keys::List(&[match_key(LOCAL_MODES)]);
const AIRFLOW_MATCH: Keys = Keys::List(&[match_key(AIRFLOW_MODES)]);
const STATES: Keys = Keys::List(&[
    Key::new("allowed_states", STATE_LIST, "Met when all are in one of these. Default: success."),
    Key::new("failed_states", STATE_LIST, "Fail on one of these."),
    Key::new("skipped_states", STATE_LIST, "Skip on one of these."),
]);
const PARTITION: Keys = Keys::List(&[Key::new("partition", Type::Text, "Picks the run with this partition.")]);

const STATE_LIST: Type = Type::OneOrList(&Type::choice::<TaskState>("state"));
const FINAL_STATES: &[&str] = &["success", "failed"];
const LOCAL_MODES: &[&str] = &["date", "interval", "latest", "partition"];
const AIRFLOW_MODES: &[&str] = &["date", "latest"];

/// The words that a wait's `match` may be. An outside Airflow allows only those in [`AIRFLOW_MODES`].
#[derive(Clone, Copy, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
enum RunMode {
    Date,
    Interval,
    Latest,
    Partition,
}

const fn match_key(modes: &'static [&'static str]) -> Key {
    Key::new("match", Type::Word(modes), "How the other DAG's run is picked. Default: date.")
}

pub fn trigger_dag(field: Field) -> Operator {
    let fields = field.mapping(&TRIGGER_DAG);
    mention_targets(&fields);
    Operator::TriggerDag(trigger(&fields))
}

pub fn airflow_dag(field: Field) -> Operator {
    let fields = field.mapping(&AIRFLOW_DAG);
    Operator::AirflowDag { conn: fields.required("conn", Field::fixed_name), trigger: trigger(&fields) }
}

pub fn wait_task(field: Field) -> Sensor {
    let fields = field.mapping(&WAIT_TASK);
    mention_targets(&fields);
    Sensor::WaitTask(wait(&fields, LOCAL_MODES))
}

pub fn wait_airflow(field: Field) -> Sensor {
    let fields = field.mapping(&WAIT_AIRFLOW);
    Sensor::WaitAirflow { conn: fields.required("conn", Field::fixed_name), wait: wait(&fields, AIRFLOW_MODES) }
}

fn trigger(fields: &Fields) -> TriggerDag {
    let wait = fields.or_default("wait", Field::flag);
    if !wait {
        fields.refuse_without("wait: true", &["allowed_states"]);
    }
    let final_state = |state: Field| state.word(FINAL_STATES)?.parse().ok();
    let allowed_states = fields.optional("allowed_states", |states| states.at_least_one(final_state));
    TriggerDag {
        dag: fields.required("dag", Field::name_template),
        run_id: fields.optional("run_id", Field::template),
        logical_date: fields.optional("logical_date", Field::instant_template),
        conf: fields.optional("conf", Field::mapping_template),
        wait,
        allowed_states: allowed_states.unwrap_or(vec![RunState::Success]),
        pushes_logical_date: false,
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
        dag: fields.required("dag", Field::name_template),
        tasks: ["task", "tasks"]
            .map(|key| fields.or_default(key, |ids| ids.at_least_one(Field::name_template)))
            .concat(),
        group: fields.optional("group", Field::name_template),
        run: run_match(fields, modes).unwrap_or(RunMatch::Delta(0)),
        allowed_states: allowed_states.unwrap_or(vec![TaskState::Success]),
        failed_states: fields.or_default("failed_states", |states| states.each(state)),
        skipped_states: fields.or_default("skipped_states", |states| states.each(state)),
        checks_existence: false,
        judges_whole_group: false,
    };
    let lists = [&wait.allowed_states, &wait.failed_states, &wait.skipped_states];
    let keys: Vec<&str> = STATES.names().collect();
    for (earlier, later) in [(0, 1), (0, 2), (1, 2)] {
        let distinct: BTreeSet<_> = lists[earlier].iter().collect();
        if let Some(state) = lists[later].iter().find(|state| distinct.contains(state)) {
            let message = format!("`{state}` is in both {} and {}", quote(keys[earlier]), quote(keys[later]));
            fields.get(keys[later]).unwrap_or(fields.owner).error(message);
        }
    }
    wait
}

/// Reads which of the other DAG's runs a wait looks at. `modes` are the words that its `match` may be.
fn run_match(fields: &Fields, modes: &[&'static str]) -> Option<RunMatch> {
    let mode = fields.optional("match", |mode| mode.word(modes)?.parse::<RunMode>().ok());
    let Some(picker) = fields.at_most_one(&["execution_delta", "logical_date", "run_id", "partition"]) else {
        return Some(match mode.unwrap_or(RunMode::Date) {
            RunMode::Date => RunMatch::Delta(0),
            RunMode::Interval => RunMatch::Interval,
            RunMode::Latest => RunMatch::Latest,
            RunMode::Partition => RunMatch::Partition(None),
        });
    };
    match (mode, picker.key) {
        (None | Some(RunMode::Date), "execution_delta") => picker.signed_microseconds().map(RunMatch::Delta),
        (None | Some(RunMode::Date), "logical_date") => picker.instant_template().map(RunMatch::Date),
        (None, "run_id") => picker.template().map(RunMatch::RunId),
        (None | Some(RunMode::Partition), "partition") => Some(RunMatch::Partition(picker.template())),
        (mode, _) => {
            let message = format!("{} cannot go with `match: {}`", picker.name(), mode.unwrap_or(RunMode::Date));
            picker.fail(Diagnostic::new(message).help("keep one of them"))
        }
    }
}

/// Records the DAG, tasks and group that are named without a template, so that a missing one draws a warning.
fn mention_targets(fields: &Fields) {
    fn written_out(field: Field<'_>) -> Option<&str> {
        field.node.text().map(str::trim).filter(|text| Template::from(*text).is_plain())
    }
    let Some((field, dag)) = fields.get("dag").and_then(|field| Some((field, written_out(field)?))) else { return };
    let dag = Name::from(dag);
    field.mention(Mention::Needs(NameKind::Dag, dag.clone()));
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
