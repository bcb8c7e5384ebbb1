//! Assets: their URIs, aliases and events, and the runs that they start.

use pitot_integration_tests::Pitot;
use serde_json::{Value, json};

use super::support::*;

const PRODUCERS: &str = "
from airflow.sdk import AssetAlias, Metadata, asset
orders = Asset(name='orders', uri='s3://lake/orders', group='sales', extra={'team': 'shop'})
with DAG('make'):
    EmptyOperator(task_id='native', outlets=[orders])

with DAG('route'):
    @task(outlets=[AssetAlias('daily'), AssetAlias('any')])
    def add(*, outlet_events):
        found = Asset(name='found', uri='s3://lake/found', extra={'new': True})
        outlet_events[AssetAlias('daily')].add(found, extra={'rows': 1})
        yield Metadata(found, {'rows': 1}, alias=AssetAlias('any'))
    add()

@asset(uri='s3://lake/report', schedule=orders)
def report(self, orders):
    yield Metadata(self, {'from': orders.uri})
";

/// This file refers to the assets of `PRODUCERS`, and defines none of them.
const CONSUMERS: &str = "
from airflow.sdk import AssetAlias
by_uri = Asset.ref(uri='s3://lake/orders')
def shown(events):
    return [[e.asset.name, e.asset.uri, e.asset.extra, e.extra, [alias.name for alias in e.source_aliases]] for e in events]

with DAG('by_uri', schedule=[by_uri]):
    @task(inlets=[by_uri], task_id='t')
    def read(*, triggering_asset_events, inlet_events, dag_run, **context):
        same = Asset(name='orders', uri='s3://lake/orders')
        return {
            'events': shown(triggering_asset_events[same]),
            'history': [[event.asset.group, event.extra] for event in inlet_events[by_uri]],
            'newest': inlet_events[by_uri].ascending(False).limit(1)[0].extra,
            'dates': [dag_run.logical_date, dag_run.data_interval_end, context.get('ds')],
        }
    read()

with DAG('by_name', schedule=Asset.ref(name='report')):
    task(lambda triggering_asset_events: shown(triggering_asset_events[Asset.ref(name='report')]), task_id='t')()

with DAG('by_alias', schedule=AssetAlias('daily') & AssetAlias('any')):
    @task(inlets=[AssetAlias('any')], task_id='t')
    def routed(*, triggering_asset_events, inlet_events):
        return [shown(triggering_asset_events[AssetAlias('daily')]), [e.asset.uri for e in inlet_events[AssetAlias('any')]]]
    routed()

with DAG('dated', schedule=AssetAlias('daily')):
    BashOperator(task_id='t', bash_command='echo {{ ds }}')

with DAG('either', schedule=AssetAlias('daily') | AssetAlias('any')):
    EmptyOperator(task_id='t')

with DAG('make_by_uri'):
    @task(outlets=[by_uri])
    def write(*, outlet_events):
        outlet_events[by_uri].extra = {'n': 3}
    write()
";

/// Returns the output of the task `t` in the last of a DAG's `count` runs.
async fn last_output(pitot: &Pitot, dag: &str, count: usize) -> Value {
    let runs = pitot.wait_for_runs(dag, count, "success").await;
    pitot.run(dag, text(&runs[count - 1]["run_id"])).await["tasks"]["t"]["output"].clone()
}

fn event_with(dataset: &str, number: u32) -> Value {
    json!({"dataset": dataset, "id": number.to_string(), "extra": {"n": number}})
}

#[tokio::test]
async fn an_asset_is_reached_by_name_by_uri_and_through_aliases() {
    let yaml = "dag: in_yaml\ntriggered_by: s3://lake/orders\ntasks:\n  t: {bash: 'true'}";
    let pitot = project(PRODUCERS).file("dags/consumers.py", &python(CONSUMERS)).dags(yaml).start().await;
    wait_for_tasks(&pitot, "by_uri", &["t"]).await;
    wait_for_tasks(&pitot, "make", &["native"]).await;
    assert_eq!(pitot.get("/api/v1/problems").await.body["items"], json!([]));

    assert_succeeded(&pitot.run_once("make").await);
    let first = last_output(&pitot, "by_uri", 1).await;
    assert_eq!(first["events"], json!([["orders", "s3://lake/orders", {"team": "shop"}, {}, []]]));
    assert_eq!(first["dates"], json!([null, null, null]));
    let report = json!([["report", "s3://lake/report", {}, {"from": "s3://lake/orders"}, []]]);
    assert_eq!(last_output(&pitot, "by_name", 1).await, report);
    pitot.wait_for_runs("in_yaml", 1, "success").await;
    pitot.says("dags pause report").await;

    pitot.publish(event_with("s3://lake/orders", 2)).await;
    assert_eq!(last_output(&pitot, "by_uri", 2).await["newest"], json!({"n": 2}));
    assert_succeeded(&pitot.run_once("make_by_uri").await);
    let history = json!([["sales", {}], ["sales", {"n": 2}], ["sales", {"n": 3}]]);
    assert_eq!(last_output(&pitot, "by_uri", 3).await["history"], history);

    assert_succeeded(&pitot.run_once("route").await);
    let routed = json!(["found", "s3://lake/found", {"new": true}, {"rows": 1}, ["any", "daily"]]);
    assert_eq!(last_output(&pitot, "by_alias", 1).await, json!([[routed], ["s3://lake/found"]]));
    assert_eq!(pitot.runs("either").await.len(), 1);
    let dated = pitot.wait_for_runs("dated", 1, "failed").await;
    assert_failed(&pitot.ended("dated", text(&dated[0]["run_id"])).await, "t", &["'ds' is undefined"]);
    assert!(text(&dated[0]["run_id"]).starts_with("asset_triggered__20"), "{dated:#?}");

    // The URI keeps its meaning while the only file that defines it is broken.
    pitot.write("dags/main.py", &python("raise ValueError('a typo')"));
    pitot.wait_until_says("dags problems", "a typo").await;
    pitot.publish(event_with("orders", 4)).await;
    assert_eq!(last_output(&pitot, "by_uri", 4).await["newest"], json!({"n": 4}));
}

#[tokio::test]
async fn assets_that_clash_are_refused() {
    let code = "
from airflow.sdk import AssetAlias
for name, outlets in {
    'a_first': [Asset(name='orders', uri='s3://lake/orders'), AssetAlias('daily')],
    'same_asset': [Asset(name='orders', uri='s3://lake/orders', extra={'more': 1})],
    'same_name': [Asset('orders')],
    'same_uri': [Asset(name='sales', uri='s3://lake/orders')],
    'an_alias': [Asset('daily')],
    'in_yaml': [Asset(name='rates', uri='s3://lake/rates')],
}.items():
    with DAG(name):
        EmptyOperator(task_id='t', outlets=outlets)
";
    let pitot = project(code).dags("dataset: s3://lake/rates").build();

    let report = pitot.exec("check dags").await.exit_code(1).text();

    let clashes = Vec::from_iter(report.lines().filter(|line| line.contains("clashes with")));
    assert_eq!(clashes.len(), 4, "{report}");
    assert_mentions(&clashes.concat(), &["DAG same_name", "DAG same_uri", "DAG an_alias", "DAG in_yaml"]);
}

#[tokio::test]
async fn events_during_a_pause_start_no_run_and_the_next_run_lists_them() {
    let code = "
with DAG('d', schedule=[Asset('a')]):
    task(lambda triggering_asset_events: [e.extra['n'] for e in triggering_asset_events[Asset('a')]], task_id='t')()
";
    let pitot = project(code).start().await;
    wait_for_tasks(&pitot, "d", &["t"]).await;
    pitot.says("dags pause d").await;
    pitot.deliver(json!([event_with("a", 1), event_with("a", 2)])).await;

    pitot.says("dags unpause d").await;
    assert_eq!(pitot.runs("d").await.len(), 0);

    pitot.publish(event_with("a", 3)).await;
    assert_eq!(last_output(&pitot, "d", 1).await, json!([1, 2, 3]));
    pitot.publish(event_with("a", 4)).await;
    assert_eq!(last_output(&pitot, "d", 2).await, json!([4]));
}

#[tokio::test]
async fn on_airflow_2_a_run_for_datasets_spans_the_intervals_of_their_producers() {
    let code = "
from datetime import datetime
from airflow import DAG
from airflow.datasets import Dataset, DatasetAlias
from airflow.decorators import task
from airflow.operators.bash import BashOperator
with DAG('direct', schedule='@once', start_date=datetime(2026, 3, 1)):
    BashOperator(task_id='t', bash_command='true', outlets=[Dataset('s3://lake/a', extra={'team': 'shop'})])
with DAG('routed', schedule='@once', start_date=datetime(2026, 3, 5)):
    @task(outlets=[DatasetAlias('daily')])
    def add(*, outlet_events):
        outlet_events[DatasetAlias('daily')].add(Dataset('s3://lake/b'), extra={'rows': 1})
    add()
with DAG('d', schedule=Dataset('s3://lake/a') & DatasetAlias('daily'), start_date=datetime(2026, 1, 1)):
    @task(task_id='t')
    def read(triggering_dataset_events=None, data_interval_start=None, data_interval_end=None):
        seen = {uri: [events[0].dataset.extra, events[0].extra] for uri, events in triggering_dataset_events.items()}
        return [seen, data_interval_start.day, data_interval_end.day]
    read()
";
    let pitot = with_airflow_2(Pitot::builder()).file("dags/main.py", code).start().await;

    let seen = json!({"s3://lake/a": [{"team": "shop"}, {}], "s3://lake/b": [{}, {"rows": 1}]});
    assert_eq!(last_output(&pitot, "d", 1).await, json!([seen, 1, 5]));
}
