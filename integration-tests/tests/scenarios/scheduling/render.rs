//! `pitot tasks render`.

use pitot_integration_tests::Pitot;
use serde_json::{Value, json};

use super::support::*;

/// The expected values are what pendulum and Python give for 31 March 2026, 06:30 UTC.
const EXPRESSIONS: [(&str, &str); 22] = [
    ("ds ~ ' ' ~ ts_nodash", "2026-03-31 20260331T063000"),
    ("data_interval_end", "2026-04-01 06:30:00+00:00"),
    ("[yesterday_ds, prev_ds, next_ds_nodash] | join(' ')", "2026-03-30 2026-03-30 20260401"),
    ("logical_date.subtract(months=1).to_date_string()", "2026-02-28"),
    ("logical_date.start_of('week') | ds", "2026-03-30"),
    ("logical_date.end_of('month').to_datetime_string()", "2026-03-31 23:59:59"),
    ("logical_date.in_timezone('America/New_York').format('ddd D MMM YYYY, h:mm A')", "Tue 31 Mar 2026, 2:30 AM"),
    ("logical_date.add(days=1).first_of('quarter').to_date_string()", "2026-04-01"),
    ("[logical_date.week_of_year, logical_date.day_of_year, logical_date.days_in_month]", "[14, 90, 31]"),
    ("logical_date.int_timestamp", "1774938600"),
    ("logical_date.replace(hour=0).isoformat()", "2026-03-31T00:30:00+00:00"),
    ("logical_date.diff(logical_date.start_of('year')).in_days()", "89"),
    ("logical_date.to_iso8601_string()", "2026-03-31T06:30:00Z"),
    ("(execution_date - macros.timedelta(hours=7)).strftime('%Y/%m/%d/%H')", "2026/03/30/23"),
    ("macros.ds_add(ds, -31)", "2026-02-28"),
    ("macros.ds_format(ds, '%Y-%m-%d', '%d.%m.%y')", "31.03.26"),
    ("'%s_%02d_%.1f' % (dag.dag_id, logical_date.month, 2.25)", "d_03_2.2"),
    ("'{}-{:>4}'.format(params.region.upper(), 7)", "US-   7"),
    ("ds.replace('-', '/').split('/')[1].lstrip('0').zfill(3)", "003"),
    ("ds[:7] if ds.startswith('2026') else none", "2026-03"),
    ("params.limit + var.json.settings.margin", "15"),
    ("var.value.get('absent', 'fallback')", "fallback"),
];

#[tokio::test]
async fn templates_render_as_in_airflow_with_or_without_a_server() {
    let templates =
        (0..).zip(EXPRESSIONS).map(|(number, (source, _))| (format!("E{number}"), format!("{{{{ {source} }}}}")));
    let task = json!({"bash": "./load.sh {{ ds }}", "env": Value::from_iter(templates)});
    let dag =
        json!({"dag": "d", "schedule": "30 6 * * *", "params": {"region": "eu", "limit": 10}, "tasks": {"t": task}});
    let mut pitot = Pitot::builder().dags(&dag.to_string()).env("PITOT_VAR_SETTINGS", r#"{"margin": 5}"#).build();
    let command = r#"tasks render d t --date 2026-03-31T06:30:00Z --conf {"region":"us"}"#;

    let fields = pitot.json(&format!("{command} --dags dags")).await;
    assert_eq!(fields["bash"], "./load.sh 2026-03-31");
    for (number, (source, expected)) in EXPRESSIONS.iter().enumerate() {
        assert_eq!(fields[format!("env.E{number}")], *expected, "{source}");
    }

    pitot.start().await;
    assert_eq!(pitot.json(command).await, fields);
    let sample = json!({"logical_date": "2026-03-31T06:30:00Z", "conf": {"region": "us"}});
    assert_eq!(pitot.post("/api/v1/dags/d/tasks/t/rendered", sample).await.success().body, fields);
    assert_mentions(&pitot.says(command).await, &["bash: ./load.sh 2026-03-31\n"]);
}

#[tokio::test]
async fn a_real_run_lends_its_events_and_outputs_and_secrets_stay_masked() {
    let yaml = "
dag: d
triggered_by: files
params: {region: eu}
tasks:
  count: {bash: echo 12}
  load: {after: count, exec: [echo, '{{ event.extra.key }}', '{{ outputs.count }}', '{{ var.value.api_token }}']}
  query: {after: count, sql: {conn: db, query: \"select '{{ ds }}', {{ 6 * 7 }}\"}}
  typo: {after: count, bash: 'echo {{ params[\"regoin\"] }}'}
";
    let builder = Pitot::builder().dags(yaml).env("PITOT_VAR_API_TOKEN", "hunter2-hunter2");
    let pitot = builder.conn("db", "sqlite://$ROOT/data.db").start().await;
    pitot.publish(json!({"dataset": "files", "partition": "2026-03-01", "extra": {"key": "in/a.csv"}})).await;
    pitot.wait_for_runs("d", 1, "failed").await;

    let load = pitot.says("tasks render d load --run latest").await;
    assert_mentions(&load, &["in/a.csv", "12", "***"]);
    assert!(!load.contains("hunter2"), "{load}");
    assert_mentions(&pitot.says("tasks render d query --run latest").await, &["query: select '2026-03-01', 42"]);

    assert_mentions(&pitot.refuses("tasks render d load").await, &["event", "0 events"]);
    assert_mentions(&pitot.refuses("tasks render d typo").await, &["regoin", "region"]);
    assert_failed(&pitot.json("runs show d latest").await, "typo", &["regoin", "region"]);
    assert_mentions(&pitot.refuses("tasks render d laod").await, &["no task", "load"]);
}

#[tokio::test]
async fn mapped_tasks_urls_and_outlets_render_as_they_run() {
    let yaml = "
dag: d
tasks:
  mapped: {expand: ['eu-{{ ds }}', us], exec: [echo, 'region {{ item }}']}
  request: {http: {conn: api, url: '/find?q={{ dag_run.conf.q }}'}}
  announce: {empty: true, outlets: {dataset: done, partition: 'day-{{ ds }}'}}
";
    let pitot = Pitot::builder().dags(yaml).build();
    let render = async |task: &str| {
        pitot.says(&format!(r#"tasks render d {task} --dags dags --date 2026-03-01 --conf {{"q":"a&b"}}"#)).await
    };

    assert_mentions(&render("mapped").await, &["region eu-2026-03-01"]);
    assert_mentions(&render("request").await, &["/find?q=a%26b"]);
    assert_mentions(&render("announce").await, &["day-2026-03-01"]);
}
