//! The names of runs and tasks, and the errors for those that are missing.

use std::sync::Arc;

use pitot_model::definition::Dag;
use pitot_model::rollup::{PeriodKind, Rollup};
use pitot_model::timetable::{Semantics, Timetable};
use pitot_template::Scope;
use serde_json::json;

use crate::fixture::{assert_all, error, event, load, lookup, outputs, run, scope, scope_of, text, time};

fn assert_renders(scope: &Scope, cases: &[(&str, &str)]) {
    assert_all(cases.iter().map(|(source, expected)| (*source, text(scope, source), (*expected).to_owned())));
}

#[test]
fn the_dag_and_task_describe_themselves() {
    assert_renders(
        &scope(),
        &[
            (
                "{{ dag.dag_id }} {{ dag.owner }} {{ dag.tags }} {{ task.task_id }} {{ task.owner }}",
                "sales ana ['dwh'] load ana",
            ),
            ("{{ ti.try_number }} {{ ti.map_index }} {{ dag_run.run_type }} {{ dag_run.conf }}", "2 -1 manual {}"),
            ("{{ partition }} {{ events }} {{ item is defined }} {{ event is defined }}", "None [] False False"),
            (
                "{{ conn.dwh.host }}:{{ conn.dwh.port }} {{ conn['dwh'].extra_dejson.ssl }} {{ conn.dwh.extra }}",
                "db:5432 True {\"ssl\":true}",
            ),
            ("{{ conn.get('lake', {'host': 'h'}).host }} {{ ('[1]' | from_json)[0] }}", "h 1"),
        ],
    );
}

#[test]
fn previous_and_next_dates_follow_the_schedule_or_else_the_interval() {
    let source =
        "{{ prev_ds }} {{ next_ds_nodash }} {{ next_execution_date }} {{ yesterday_ds_nodash }} {{ tomorrow_ds }}";
    assert_eq!(text(&scope(), source), "2024-02-28 20240301 2024-03-01 00:00:00+00:00 20240228 2024-03-01");

    let mut weekly = run();
    let schedule = "0 0 * * THU".parse().unwrap();
    let timetable =
        Timetable { schedule, timezone: chrono_tz::UTC.into(), semantics: Semantics::Interval, start: None, end: None };
    weekly.dag = Arc::new(Dag { timetable: Some(timetable), ..(*weekly.dag).clone() });
    assert_eq!(text(&scope_of(weekly), source), "2024-02-22 20240307 2024-03-07 00:00:00+00:00 20240228 2024-03-01");
}

#[test]
fn under_a_rollup_previous_and_next_dates_are_those_of_the_adjacent_periods() {
    for (kind, partition, expected) in [
        (PeriodKind::Day, "2026-03-29", "2026-03-28 2026-03-30"),
        (PeriodKind::Day, "2026-10-25", "2026-10-24 2026-10-26"),
        (PeriodKind::Week, "2026-W43", "2026-10-12 2026-10-26"),
        (PeriodKind::Month, "2025-03", "2025-02-01 2025-04-01"),
    ] {
        let rollup =
            Rollup { period: kind, timezone: chrono_tz::Europe::Berlin.into(), cutoff: None, airflow_keys: None };
        let period = rollup.period_named(partition).unwrap();
        let mut context = run();
        context.dag = Arc::new(Dag { rollup: Some(rollup), ..(*context.dag).clone() });
        context.run.partition = Some(partition.into());
        context.run.logical_date = period.logical_date();
        context.run.interval = period.interval;
        assert_eq!(text(&scope_of(context), "{{ prev_ds }} {{ next_ds }}"), expected, "{partition}");
    }
}

#[test]
fn events_are_listed_and_found_by_dataset() {
    let mut context = run();
    context.events =
        [event("a", json!({"n": 1})), event("b", json!({"n": 2})), event("a", json!({"n": 3}))].into_iter().collect();
    let scope = scope_of(context);
    assert_renders(
        &scope,
        &[
            (
                "{{ events | map(attribute='extra.n') | list }} {{ events[-1].time | ts }}",
                "[1, 2, 3] 2024-02-29T06:00:00+00:00",
            ),
            ("{{ events_of('a') | sum(attribute='extra.n') }} {{ events_of('c') }}", "4 []"),
            (
                "{% for name, list in triggering_asset_events.items() %}{{ name }}{{ list | length }}{% endfor %}",
                "a2b1",
            ),
            ("{{ triggering_dataset_events['b'][0].extra }}", "{'n': 2}"),
        ],
    );
    assert!(error(&scope, "{{ event.extra.n }}").contains("the run has 3 events, not exactly one"));
}

#[test]
fn outputs_are_read_by_name_and_through_xcom_pull() {
    let mut context = run();
    context.outputs = outputs(json!({"fetch": {"rows": 3}, "each": [{"n": 1}, {"n": 2}], "group.count": [7, 8]}));
    let mut task = load(context);
    task.item = Some(json!({"name": "x"}));
    task.instance.map_index = Some(4);
    assert_renders(
        &Scope::task(&task, lookup()),
        &[
            ("{{ outputs.fetch.rows }} {{ outputs['group.count'] }} {{ item.name }}{{ ti.map_index }}", "3 [7, 8] x4"),
            ("{{ ti.xcom_pull('fetch') }} {{ ti.xcom_pull(task_ids='fetch', key='rows') }}", "{'rows': 3} 3"),
            ("{{ ti.xcom_pull(task_ids=['fetch', 'group.count', 'load']) }}", "[{'rows': 3}, [7, 8], None]"),
            ("{{ ti.xcom_pull('each', key='n') }} {{ ti.xcom_pull('each', key='n', map_indexes=1) }}", "[1, 2] 2"),
            ("{{ ti.xcom_pull('each', key='n', map_indexes=[0, 5], default=0) }}", "[1, 0]"),
            ("{{ ti.xcom_pull('fetch', key='cols', default='-') }} {{ ti.xcom_pull('load') }}", "- None"),
        ],
    );
}

#[test]
fn a_frozen_clock_stands_still() {
    let frozen = scope().frozen_at(time("2024-03-03T12:00:00Z"));
    assert_renders(
        &frozen,
        &[
            ("{{ macros.datetime.now() }} {{ macros.time.time() }}", "2024-03-03 12:00:00 1709467200.0"),
            ("{{ macros.datetime_diff_for_humans(logical_date) }}", "3 days ago"),
            ("{% macro now() %}{{ macros.datetime.utcnow() | ds }}{% endmacro %}{{ now() }}", "2024-03-03"),
        ],
    );
    assert_eq!(text(&scope(), "{{ macros.datetime.now().year > 2024 }}"), "True");
}

#[test]
fn random_values_differ() {
    let source = "{{ macros.uuid.uuid4() != macros.uuid.uuid4() }} {{ macros.uuid.uuid4().hex | length }} {{ 0 <= macros.random() < 1 }}";
    assert_eq!(text(&scope(), source), "True 32 True");
}

#[test]
fn an_error_names_what_is_missing() {
    let cases = [
        ("{{ dss }}", "`dss` is undefined; did you mean ds?"),
        ("{{ params.tabel | upper }}", "`params.tabel` is undefined; did you mean table?"),
        ("a\n\n{{ params.limt + 1 }}", "`params.limt` is undefined; did you mean limit? (line 3 of the template)"),
        (
            "{{ dag_run.conf['day'] }}",
            "`dag_run.conf['day']` is undefined: the run's conf has no such key; `.get(key, default)` allows that",
        ),
        ("{{ params.col | sort }}", "`params.col` is undefined; did you mean cols?"),
        ("{{ var.value.env }}", "`var.value.env` is undefined: no variable has that name"),
        ("{{ conn.lake.host }}", "`conn.lake` is undefined: no connection has that id"),
        ("{{ outputs.fetch }}", "`outputs.fetch` is undefined: that task has left no output"),
        ("{{ outputs.fech }}", "`outputs.fech` is undefined: the DAG has no such task; did you mean fetch?"),
        ("{{ macros.ds_add(item, 1) }}", "`item` is undefined: only a task with `expand` has one"),
        ("{{ macros.nosuch(ds) }}", "`macros.nosuch` is undefined"),
        ("{{ ds.strftime('%Y') }}", "string has no method named strftime"),
        ("{{ ds + macros.timedelta(1) }}", "cannot use `+` on a string and a duration"),
        ("{{ ds | ds }}", "ds(): `value` must be a date, not a string"),
        ("{{ var.json.token }}", "the variable \"token\" holds invalid JSON: expected value at line 1 column 1"),
    ];
    assert_all(cases.map(|(source, expected)| (source, error(&scope(), source), expected.to_owned())));
}

#[test]
fn smaller_scopes_say_what_they_lack() {
    let bare = Scope::bare(lookup());
    let of_run = Scope::run(Arc::new(run()), lookup());
    assert_eq!(text(&bare, "{{ var.value.flags }} {{ macros.ds_add('2024-02-28', 2) }}"), "-a -b 2024-03-01");
    assert_eq!(error(&bare, "{{ ds }}"), "`ds` is undefined: this template belongs to no run");
    assert_eq!(text(&of_run, "{{ ds }}"), "2024-02-29");
    assert_eq!(error(&of_run, "{{ ti.task_id }}"), "`ti` is undefined: this template belongs to no task");
}

#[test]
fn plain_text_is_treated_as_jinja_would() {
    assert_renders(&scope(), &[("a\r\nb\n\n", "a\nb\n"), ("a\r\n{{ 'b' }}\n\n", "a\nb\n"), ("", "")]);
}
