//! Schedules of Airflow's files. The expected runs come from Airflow's own timetable classes.

use pitot_integration_tests::{Pitot, PitotBuilder};
use serde_json::{Value, json};

use super::support::*;

/// Each entry of `schedules` becomes a DAG that catches up over two months. The DAG `oracle` asks Airflow for the same.
const PAST: &str = "
from dateutil.relativedelta import relativedelta
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from airflow.timetables.events import EventsTimetable
from airflow.utils.types import DagRunType
import datetime as clock
import pendulum

class Fortnights(Timetable):
    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        start = last_automated_data_interval.end if last_automated_data_interval else restriction.earliest
        if restriction.latest and start > restriction.latest:
            return None
        return DagRunInfo(run_after=start.add(days=14, hours=8), data_interval=DataInterval(start, start.add(days=14)))
    def infer_manual_data_interval(self, *, run_after):
        return DataInterval(run_after.start_of('month'), run_after.start_of('day'))
    def generate_run_id(self, *, run_type, data_interval, **others):
        return f'{run_type.value}-until-{data_interval.end.date()}'

START, END = pendulum.datetime(2026, 1, 31), pendulum.datetime(2026, 3, 31)
schedules.update(
    custom=Fortnights(),
    events=EventsTimetable([pendulum.datetime(2026, month, 3, tz='Asia/Tokyo') for month in (3, 1, 2, 4)]),
    months=relativedelta(months=1),
    delta=timedelta(days=17),
    lookback=CronTriggerTimetable('0 1 15 * *', timezone='Europe/Berlin', interval=timedelta(days=2)),
    odd_days='0 0 * * 5#2',
    seconds='30 6 10 * * 15,45',
    clock_change=CronTriggerTimetable('*/30 1-3 29 3 *', timezone='Europe/Berlin'),
)
dags = {}
for name, schedule in schedules.items():
    with DAG(name, schedule=schedule, start_date=START, end_date=END, catchup=True, is_paused_upon_creation=False) as one:
        if name == 'custom':
            BashOperator(task_id='t', bash_command=SHOW_DATES)
            BashOperator(task_id='interval', bash_command='echo {{ data_interval_start }}')
        else:
            EmptyOperator(task_id='t')
    dags[name] = globals()[f'dag_{name}'] = one

def expect():
    show = lambda time: time.in_timezone('UTC').strftime('%Y-%m-%dT%H:%M:%SZ')
    found = {}
    for name, one in dags.items():
        timetable = for_scheduler(one.timetable)
        last = None
        while info := timetable.next_dagrun_info(last_automated_data_interval=last, restriction=TimeRestriction(START, END, True)):
            last = DataInterval(*(time.in_timezone('UTC') for time in info.data_interval))
            dates = dict(logical_date=last.start, run_after=info.run_after.in_timezone('UTC'), data_interval=last)
            run_id = timetable.generate_run_id(run_type=DagRunType.SCHEDULED, **dates)
            found.setdefault(name, []).append([run_id, show(last.start), show(last.start), show(last.end)])
    return found
with DAG('oracle', schedule=None, is_paused_upon_creation=False):
    PythonOperator(task_id='expect', python_callable=expect)

india = clock.timezone(timedelta(hours=5, minutes=30))
with DAG('india', schedule='0 9 * * *', catchup=True, is_paused_upon_creation=False,
         start_date=datetime(2026, 1, 1, tzinfo=india), end_date=datetime(2026, 1, 2, tzinfo=india)):
    BashOperator(task_id='t', bash_command='echo {{ ts }} {{ logical_date.astimezone(dag.timezone).isoformat() }}')
";

const FOR_AIRFLOW_3: &str = "
from airflow.sdk import CronPartitionTimetable, CronTriggerTimetable, MultipleCronTriggerTimetable
from airflow.serialization.encoders import coerce_to_core_timetable as for_scheduler
SHOW_DATES = 'echo {{ dag_run.run_after }}'
schedules = {'several': MultipleCronTriggerTimetable('0 1 5 * *', '30 2 20 * *', timezone='UTC')}
with DAG('partitions', schedule=CronPartitionTimetable('0 1 * * *', timezone='UTC', run_offset=-1), catchup=True,
         start_date=datetime(2026, 1, 2), end_date=datetime(2026, 1, 3), is_paused_upon_creation=False):
    PythonOperator(task_id='t', python_callable=lambda dag_run: note(dag_run.partition_key, dag_run.partition_date.day))
";

const FOR_AIRFLOW_2: &str = "
from datetime import datetime, timedelta
from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import PythonOperator
from airflow.timetables.trigger import CronTriggerTimetable
SHOW_DATES = 'echo {{ prev_ds }} {{ next_ds }}'
schedules = {}
for_scheduler = lambda timetable: timetable
";

fn dates(run: &Value) -> Value {
    json!([run["run_id"], run["logical_date"], run["data_interval_start"], run["data_interval_end"]])
}

async fn output(pitot: &Pitot, dag: &str) -> Value {
    let runs = pitot.wait_for_runs(dag, 1, "success").await;
    pitot.ended(dag, text(&runs[0]["run_id"])).await["tasks"]["t"]["output"].clone()
}

/// Checks what is the same on both releases. The oracle must give the runs of `dags` DAGs.
async fn check_the_past(builder: PitotBuilder, dags: usize) -> Pitot {
    let pitot = builder.start().await;
    let oracle = pitot.run_once("oracle").await;
    assert_succeeded(&oracle);
    let expected = oracle["tasks"]["expect"]["output"].as_object().expect("the runs of each DAG");
    assert_eq!(expected.len(), dags);
    for (dag, expected) in expected {
        let runs = pitot.wait_for_runs(dag, list(expected).len(), "success").await;
        pitot.wait_until_says(&format!("why {dag}"), "no more runs").await;
        assert_eq!(&Value::from_iter(runs.iter().map(dates)), expected, "{dag}");
    }
    assert_eq!(output(&pitot, "india").await, "2026-01-01T03:30:00+00:00 2026-01-01T09:00:00+05:30");

    let manual = pitot.trigger("custom", json!({"logical_date": "2026-02-20T12:00:00Z"})).await;
    let expected =
        json!(["manual-until-2026-02-20", "2026-02-20T12:00:00Z", "2026-02-01T00:00:00Z", "2026-02-20T00:00:00Z"]);
    assert_eq!(dates(&pitot.ended("custom", &manual).await), expected);

    let listed = pitot.json("schedule custom --dags dags --after 2026-02-14T09:00 --count 2").await;
    assert_eq!(column(list(&listed), "run_after"), json!(["2026-02-28T08:00:00Z", "2026-03-14T08:00:00Z"]));
    let rendered = pitot.says("tasks render custom interval --date 2026-02-20").await;
    assert_mentions(&rendered, &["2026-02-01 00:00:00+00:00"]);

    // Airflow's backfills reach back before the start date.
    let plan = pitot.json("backfill india --from 2025-12-31 --to 2025-12-31 --dry-run").await;
    assert_eq!(column(list(&plan["dates"]), "logical_date"), json!(["2025-12-31T03:30:00Z"]));
    pitot.says("backfill custom --from 2026-02-01 --to 2026-02-16").await;
    assert_succeeded(&pitot.ended("custom", "backfill-until-2026-02-15").await);
    assert_succeeded(&pitot.ended("custom", "backfill-until-2026-03-01").await);
    let refusal = pitot.refuses("backfill custom --from 2026-02-01T06:00 --to 2026-02-02").await;
    assert_mentions(&refusal, &["would get a second run", "backfill-until-2026-02-15"]);
    pitot
}

#[tokio::test]
async fn every_kind_of_timetable_gives_airflow_3s_runs() {
    let pitot = check_the_past(project(&format!("{FOR_AIRFLOW_3}{PAST}")), 9).await;

    assert_eq!(output(&pitot, "custom").await, "2026-02-14 08:00:00+00:00");
    assert_eq!(pitot.wait_for_lines("out", 1).await, ["2026-01-01T01:00:00 1"]);
    let manual = pitot.trigger("seconds", json!({"logical_date": "2026-02-20"})).await;
    assert!(manual.starts_with("manual__") && manual.ends_with("+00:00") && !manual.contains("2026-02-20"), "{manual}");
}

#[tokio::test]
async fn every_kind_of_timetable_gives_airflow_2s_runs() {
    let builder = with_airflow_2(Pitot::builder()).file("dags/main.py", &format!("{FOR_AIRFLOW_2}{PAST}"));
    let pitot = check_the_past(builder, 8).await;

    assert_eq!(output(&pitot, "custom").await, "None 2026-02-14");
    let manual = pitot.trigger("delta", json!({"logical_date": "2026-02-20"})).await;
    let expected = json!([
        "manual__2026-02-20T00:00:00+00:00",
        "2026-02-20T00:00:00Z",
        "2026-02-03T00:00:00Z",
        "2026-02-20T00:00:00Z"
    ]);
    assert_eq!(dates(&pitot.run("delta", &manual).await), expected);
}

#[tokio::test]
async fn timetables_go_on_through_failures_and_a_crash() {
    let code = "
import os, time as clock, pendulum
from airflow.timetables.base import DagRunInfo, Timetable
class Calendar(Timetable):
    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last = last_automated_data_interval
        days = [pendulum.parse(day) for day in open('$ROOT/days').read().split()]
        return next((DagRunInfo.exact(day) for day in days if not last or day > last.end), None)
class Stuck(Timetable):
    def next_dagrun_info(self, **_):
        clock.sleep(3600)
live = dict(start_date=datetime(2026, 1, 1), is_paused_upon_creation=False)
for name, schedule in dict(calendar=Calendar(), stuck=Stuck(), weekly=timedelta(days=7)).items():
    with DAG(name, schedule=schedule, **live):
        EmptyOperator(task_id='t')
with DAG('behind', schedule=timedelta(days=1), start_date=datetime(2020, 1, 1, 6), catchup=True, is_paused_upon_creation=True):
    EmptyOperator(task_id='t')
with DAG('always', schedule='@continuous', max_active_runs=1, **live):
    BashOperator(task_id='t', bash_command='until [ -e $ROOT/go ]; do sleep 0.05; done; rm $ROOT/go')
";
    let began = chrono::Utc::now();
    let mut pitot = project(code).start().await;

    let problems = pitot.wait_until_says("dags problems", "DAG calendar: its timetable has failed").await;
    assert_mentions(&problems, &["FileNotFoundError"]);
    assert!(!pitot.says("why weekly").await.contains("calendar"));
    assert_mentions(&pitot.refuses("dags trigger calendar").await, &["timetable has failed", "NotImplementedError"]);

    pitot.write("days", "2026-02-01 2026-02-05 2999-01-01");
    pitot.says("dags pause calendar").await;
    pitot.says("dags unpause calendar").await;
    pitot.wait_until_says("why calendar", "the next scheduled run is due at 2999-01-01").await;
    assert!(!pitot.exec("dags problems").await.text().contains("calendar"));

    // Without catchup, Airflow 3 counts a timedelta from the first run, which is made at once.
    let first = time(&pitot.wait_for_runs("weekly", 1, "success").await[0]["logical_date"]);
    assert!(first > began, "{first}");
    pitot.wait_until_says("why weekly", "the next scheduled run is due").await;
    let weekly = pitot.get(&pitot.dag_path("weekly")).await.success().body;
    assert_eq!(time(&weekly["next_run_at"]), first + chrono::TimeDelta::days(7));

    // A backlog that is given up leaves the schedule at its usual time of day.
    pitot.says("dags cancel behind").await;
    pitot.says("dags unpause behind").await;
    assert_mentions(&pitot.wait_until_says("why behind", "the next scheduled run is due").await, &["T06:00:00Z"]);
    assert_eq!(pitot.runs("behind").await.len(), 0);

    pitot.write("go", "");
    pitot.wait_for_runs("always", 1, "success").await;
    let runs = pitot.wait_for_runs("always", 1, "running").await;
    assert_eq!(runs[0]["data_interval_start"], "2026-01-01T00:00:00Z");
    assert_eq!(runs[1]["data_interval_start"], runs[0]["data_interval_end"]);
    assert!(time(&runs[1]["data_interval_end"]) >= time(&runs[0]["ended_at"]), "{runs:#?}");

    pitot.says("dags pause always").await;
    pitot.write("go", "");
    pitot.wait_for_runs("always", 2, "success").await;
    pitot.write("days", "2026-02-01 2026-02-05 2026-02-09");
    pitot.crash_and_restart().await;
    pitot.wait_until_says("why calendar", "no more runs").await;
    let days = json!(["2026-02-01T00:00:00Z", "2026-02-05T00:00:00Z", "2026-02-09T00:00:00Z"]);
    assert_eq!(column(&pitot.runs("calendar").await, "logical_date"), days);
    let restarted = pitot.get(&pitot.dag_path("weekly")).await.success().body;
    assert_eq!([&restarted["version"], &restarted["next_run_at"]], [&weekly["version"], &weekly["next_run_at"]]);
}
