//! The replies are extracts from those of Airflow 2.11.2 and 3.3.2, whose schedulers had run for a moment and then been
//! stopped. Every DAG there starts on 2024-01-01.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use pitot_connect::{AirflowDag, AirflowTaskDefinition, ImportError, RecentRuns};
use pitot_dags::{File, Scan};
use pitot_model::definition::{
    Action, AirflowOperator, ClearTarget, Condition, Dag, DagLink, Operator, Outlet, Problem, Role, Severity, Task,
    TriggerRule, default_project,
};
use pitot_model::scheduling::WantedRuns;
use pitot_model::time::{Interval, Time, Zone};
use pitot_model::timetable::{PythonSchedule, Schedule, Semantics, Tick, Timetable};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::dates::{self, AskPython};
use super::links::Links;
use super::local::LocalDags;
use super::report::{DagReport, Difference, Findings, NextRunResult, Report};
use super::{tasks, text};

const AIRFLOW_2: &str = include_str!("../../../../testdata/airflow2-replies.json");
const AIRFLOW_3: &str = include_str!("../../../../testdata/airflow3-replies.json");
/// Six minutes after the replies were recorded.
const NOW: &str = "2027-01-02T07:34:57Z";

fn reply<T: DeserializeOwned>(replies: &str, pointer: &str) -> T {
    let replies: Value = serde_json::from_str(replies).unwrap();
    serde_json::from_value(replies.pointer(pointer).unwrap().clone()).unwrap()
}

fn at(text: &str) -> Time {
    text.parse().unwrap()
}

fn tick(start: &str, end: &str) -> Tick {
    Tick { logical_date: at(start), interval: Interval { start: at(start), end: at(end) }, run_after: at(end) }
}

fn scheduled(schedule: Schedule, semantics: Semantics) -> Dag {
    let start = Some(at("2024-01-01T00:00:00Z"));
    Dag { timetable: Some(Timetable { schedule, timezone: Zone::UTC, semantics, start, end: None }), ..Dag::default() }
}

fn own(schedule: &str, semantics: Semantics, catchup: bool) -> Dag {
    Dag { catchup, ..scheduled(schedule.parse().unwrap(), semantics) }
}

fn in_python(like: Option<&str>) -> Dag {
    let is_periodic = like != Some("@once");
    let like = like.map(|like| like.parse().unwrap());
    let python = PythonSchedule { summary: "in Python".into(), is_periodic, may_change: false, like };
    scheduled(Schedule::Python(Box::new(python)), Semantics::Trigger)
}

/// What a timetable in Python has answered. Each answer is for the time when the last run was due, or else for the
/// start of a range.
#[derive(Default)]
struct Answers {
    next: Vec<(Option<&'static str>, Tick)>,
    ranges: Vec<(&'static str, Tick)>,
}

impl AskPython for Answers {
    async fn ask(&self, _: &Dag, wanted: WantedRuns) -> Result<Vec<Tick>> {
        let answer = match &wanted {
            WantedRuns::Next { last, .. } => {
                let due = last.as_ref().map(|run| run.dates.run_after);
                self.next.iter().find(|(after, _)| after.map(at) == due).map(|(_, tick)| *tick)
            }
            WantedRuns::Range { from, .. } => {
                self.ranges.iter().find(|(start, _)| at(start) == *from).map(|(_, tick)| *tick)
            }
            WantedRuns::Manual { .. } => None,
        };
        Ok(vec![answer.with_context(|| format!("no answer to {wanted:?}"))?])
    }
}

fn history(replies: &str, id: &str) -> RecentRuns {
    RecentRuns { runs: reply(replies, &format!("/{id}/runs")), has_more: false }
}

/// Returns how many past runs were compared, how many of them differ, and the result for the next run.
async fn compared(
    replies: &str,
    id: &str,
    history: &RecentRuns,
    ours: &Dag,
    python: &Answers,
) -> (usize, usize, NextRunResult) {
    let theirs: AirflowDag = reply(replies, &format!("/{id}/dag"));
    let findings = dates::compare(ours, &theirs, history, python, at(NOW)).await.unwrap();
    let past = findings.differences.iter().filter(|one| matches!(one, Difference::PastRun { .. })).count();
    let next = findings.next_run.unwrap().result;
    assert_eq!(findings.differences.len(), past + usize::from(next == NextRunResult::Differs));
    (findings.runs_compared, past, next)
}

#[tokio::test]
async fn dates_differ_only_where_the_schedules_do() {
    use NextRunResult::{Alike, AlikeWhenStored, AlreadyMade, AtMaxActiveRuns, Differs};
    use Semantics::{Interval, Trigger};
    let cases = [
        (AIRFLOW_2, "daily", own("@daily", Interval, false), (1, 0, Alike)),
        (AIRFLOW_3, "daily", own("@daily", Trigger, false), (1, 0, Alike)),
        (AIRFLOW_3, "catching", own("@daily", Trigger, true), (3, 0, Alike)),
        (AIRFLOW_3, "held", own("@daily", Trigger, true), (1, 0, Alike)),
        (AIRFLOW_2, "once", own("@once", Trigger, false), (0, 0, Alike)),
        // Airflow's next run is out of date.
        (AIRFLOW_2, "catching", own("@daily", Interval, true), (3, 0, AlreadyMade)),
        (AIRFLOW_2, "held", own("@daily", Interval, true), (1, 0, AtMaxActiveRuns)),
        (AIRFLOW_2, "paused", own("* * * * *", Interval, false), (0, 0, AlikeWhenStored)),
        (AIRFLOW_3, "paused", own("* * * * *", Trigger, false), (0, 0, AlikeWhenStored)),
        // Pitot has the other release's dates, another schedule, no schedule, or the other `catchup`.
        (AIRFLOW_2, "daily", own("@daily", Trigger, false), (1, 1, Differs)),
        (AIRFLOW_2, "paused", own("* * * * *", Trigger, false), (0, 0, Differs)),
        (AIRFLOW_3, "daily", own("0 6 * * *", Trigger, false), (1, 1, Differs)),
        (AIRFLOW_3, "daily", own("@hourly", Trigger, false), (1, 0, Differs)),
        (AIRFLOW_3, "daily", Dag::default(), (0, 0, Differs)),
        (AIRFLOW_3, "once", own("@daily", Trigger, false), (1, 0, Differs)),
        (AIRFLOW_3, "catching", own("@daily", Trigger, false), (3, 0, Differs)),
        (AIRFLOW_3, "paused", own("* * * * *", Trigger, true), (0, 0, Differs)),
    ];
    for (number, (replies, id, ours, expected)) in cases.into_iter().enumerate() {
        let found = compared(replies, id, &history(replies, id), &ours, &Answers::default()).await;
        assert_eq!(found, expected, "case {number}: {id}");
    }
}

#[tokio::test]
async fn runs_that_the_scheduler_has_not_made_count_as_they_do_in_airflow() {
    let ours = own("@daily", Semantics::Trigger, true);
    let run = |run_type: &str, date: &str| {
        json!({
            "dag_run_id": "other", "state": "success", "run_type": run_type, "logical_date": date, "run_after": date,
            "data_interval_start": date, "data_interval_end": date,
        })
    };
    // Airflow's next run is that of 9 January.
    let cases = [
        (vec![run("backfill", "2024-01-08T00:00:00Z")], false, NextRunResult::Alike),
        (
            vec![run("manual", "2024-01-08T00:00:00Z"), run("backfill", "2024-01-07T00:00:00Z")],
            false,
            NextRunResult::Alike,
        ),
        (vec![run("manual", "2024-01-08T00:00:00Z")], false, NextRunResult::Differs),
        (vec![run("manual", "2024-01-08T00:00:00Z")], true, NextRunResult::LastRunNotFound),
    ];
    for (runs, has_more, expected) in cases {
        let history = RecentRuns { runs: serde_json::from_value(json!(runs)).unwrap(), has_more };
        let found = compared(AIRFLOW_3, "catching", &history, &ours, &Answers::default()).await;
        assert_eq!(found, (0, 0, expected), "{runs:?}");
    }
}

#[tokio::test]
async fn a_timetable_in_python_is_asked_from_airflows_last_run() {
    let instant = |time: &str| tick(time, time);
    let only_next = |last: Option<&'static str>, next: Tick| Answers { next: vec![(last, next)], ranges: Vec::new() };
    let last_window = "2027-01-02T01:00:00Z";
    let window = Answers {
        next: vec![(Some(last_window), tick("2026-12-04T01:00:00Z", "2027-01-03T01:00:00Z"))],
        ranges: vec![
            ("2026-12-03T01:00:00Z", tick("2026-11-03T01:00:00Z", "2026-12-03T01:00:00Z")),
            (last_window, tick("2026-12-03T01:00:00Z", last_window)),
        ],
    };
    let partitions = Answers {
        next: vec![(Some("2027-01-02T01:00:00Z"), instant("2027-01-03T01:00:00Z"))],
        ranges: vec![("2027-01-02T01:00:00Z", instant("2027-01-02T01:00:00Z"))],
    };
    let delta = only_next(Some("2027-01-02T07:28:43.266541Z"), instant("2027-01-02T14:28:43.266541Z"));
    let paused_delta = only_next(None, instant(NOW));
    let last_end = "2027-01-02T07:28:55.160127Z";
    let continuous = only_next(Some(last_end), tick(last_end, NOW));
    let cases = [
        (AIRFLOW_2, "window", None, &window, (1, 0, NextRunResult::Alike)),
        (AIRFLOW_3, "window", None, &window, (1, 0, NextRunResult::Alike)),
        (AIRFLOW_3, "parts", None, &partitions, (1, 0, NextRunResult::Alike)),
        (AIRFLOW_3, "delta", Some("7h"), &delta, (1, 0, NextRunResult::Alike)),
        (AIRFLOW_3, "delta_paused", Some("7h"), &paused_delta, (0, 0, NextRunResult::AlikeWhenStored)),
        (AIRFLOW_3, "continuous", Some("@once"), &continuous, (0, 0, NextRunResult::AlikeWhenStored)),
    ];
    for (replies, id, like, answers, expected) in cases {
        assert_eq!(compared(replies, id, &history(replies, id), &in_python(like), answers).await, expected, "{id}");
    }
}

fn task(id: &str, upstream: &[u32]) -> Task {
    Task { id: id.into(), upstream: upstream.to_vec(), ..Task::default() }
}

fn dag(id: &str, tasks: Vec<Task>) -> Dag {
    Dag { id: id.into(), tasks, ..Dag::default() }
}

#[test]
fn tasks_edges_and_trigger_rules_are_compared() {
    // The file has `up >> a >> b >> down.as_teardown(setups=up)`.
    let teardown =
        Task { role: Role::Teardown, trigger_rule: TriggerRule::AllDoneSetupSuccess, ..task("down", &[0, 1, 2]) };
    let all_done = Task { trigger_rule: TriggerRule::AllDone, ..task("b", &[1]) };
    let same = dag("d", vec![task("up", &[]), task("a", &[0]), all_done, teardown]);
    let changed = dag("d", vec![task("up", &[]), task("a", &[0]), task("b", &[0]), task("new", &[2])]);
    for replies in [AIRFLOW_2, AIRFLOW_3] {
        let theirs: Vec<AirflowTaskDefinition> = reply(replies, "/tasks");
        assert_eq!(json!(tasks::compare(&same, &theirs)), json!([]));
        let expected = json!([
            {"kind": "task", "task": "down", "only_in": "airflow"},
            {"kind": "trigger_rule", "task": "b", "airflow": "all_done", "pitot": "all_success"},
            {"kind": "task", "task": "new", "only_in": "pitot"},
            {"kind": "edge", "from": "a", "to": "b", "only_in": "airflow"},
            {"kind": "edge", "from": "up", "to": "b", "only_in": "pitot"},
        ]);
        assert_eq!(json!(tasks::compare(&changed, &theirs)), expected);
    }
}

/// Returns the lines of a report, with single spaces between their words.
fn lines_of(dags: Vec<DagReport>) -> Vec<String> {
    let described = text::describe(&Report::new("Airflow 3".to_owned(), dags));
    described.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

#[test]
fn a_dag_that_one_side_lacks_gets_the_error_of_its_file() {
    let file = |path: &str, id: &str| {
        let dags = vec![("version".into(), Arc::new(dag(id, Vec::new())))];
        Arc::new(File { path: path.to_owned(), dags, ..File::default() })
    };
    let error = |path: &str, message: &str| Problem::new(Severity::Error, &default_project(), path, message.to_owned());
    let mut scan = Scan::unread(&default_project(), Default::default());
    scan.files = vec![file("broken.py", "namesake"), file("lab.py", "once"), file("team/broken.py", "new")];
    scan.problems = vec![
        error("broken.py", "KeyError: 'other'"),
        error("lab.py", "KeyError: 'region'"),
        error("lab.py", "DAG daily is not loaded"),
        error("lab.py", "DAG once: it has no schedule"),
    ];
    let local = LocalDags::of(&[scan]);

    for replies in [AIRFLOW_2, AIRFLOW_3] {
        let import_errors: Vec<ImportError> = reply(replies, "/import_errors");
        let messages = |id: &str, is_in_airflow: bool| {
            let theirs: Option<AirflowDag> = is_in_airflow.then(|| reply(replies, &format!("/{id}/dag")));
            let differences = local.errors_on_both_sides(id, theirs.as_ref(), &import_errors);
            let findings = Findings { differences, ..Findings::default() };
            let mut lines = lines_of(vec![DagReport::new(id, None, findings, Vec::new())]);
            lines.retain(|line| line.contains("error"));
            lines
        };
        assert_eq!(messages("daily", true), ["Pitot's error at lab.py:1: DAG daily is not loaded"]);
        assert_eq!(messages("once", true), ["Pitot's error at lab.py:1: DAG once: it has no schedule"]);
        assert_eq!(messages("held", true), ["Pitot's error at lab.py:1: KeyError: 'region'"]);
        assert!(messages("namesake", false).is_empty());
        let imported = messages("new", false);
        assert!(
            imported[0].ends_with("team/broken.py: ModuleNotFoundError: No module named 'nowhere'"),
            "{imported:?}"
        );
    }
}

#[test]
fn links_are_shown_from_both_ends_and_the_least_linked_dag_comes_first() {
    let python_task = |id: &str, link: DagLink| {
        let operator = AirflowOperator { class: "Mine".to_owned(), why: String::new(), links: vec![link] };
        Task { action: Action::Run(Box::new(Operator::Airflow(operator))), ..task(id, &[]) }
    };
    let mut load = task("load", &[]);
    load.outlets.push(Outlet { dataset: "rows".into(), partition: None, extra: None });
    load.rules.also_clears =
        Some(ClearTarget { dag: "audit".into(), task: Some("wait".into()), logical_date: None, max_depth: 10 });
    let audit = vec![
        python_task("wait", DagLink::WaitsFor(Some("ingest".into()))),
        python_task("own", DagLink::WaitsFor(Some("audit".into()))),
        python_task("named", DagLink::Triggers(Some("{{ params.next }}".into()))),
        python_task("pulled", DagLink::Triggers(None)),
        python_task("alias", DagLink::UpdatesAlias("findings".into())),
    ];
    let assets = ["rows", "findings", "rates"].map(|name| Condition::Dataset(name.into()));
    let dags = [
        dag("audit", audit),
        dag("ingest", vec![load]),
        Dag { triggered_by: Some(Condition::All(assets.to_vec())), ..dag("report", vec![task("send", &[])]) },
        dag("tidy", vec![task("sweep", &[])]),
    ];
    let links = Links::between(dags.iter());
    let reports = dags.iter().map(|dag| DagReport::new(&dag.id, Some(dag), Findings::default(), links.of(&dag.id)));

    let expected = [
        "tidy alike 1 of 1",
        "ingest alike 1 of 1 awaited by audit; clears audit; feeds report",
        "report alike assets 1 of 1 fed by audit, ingest, the asset rates",
        "audit alike 0 of 5 waits for ingest; triggers a DAG that is chosen at run time, \
         {{ params.next }} (templated); cleared by ingest; feeds report",
        "",
        "Alike in Pitot and Airflow 3: 4 of 4 DAGs.",
        "The easiest DAG to move first is tidy.",
    ];
    // The header and the dashes are left out, since a terminal gets no empty columns.
    let found = Vec::from_iter(lines_of(reports.collect()).iter().skip(1).map(|line| line.replace(" -", "")));
    assert_eq!(found, expected);
}
