//! Python triggers as the watchers of assets, and how the trigger of a deferred task starts and is stopped.

use pitot_integration_tests::{Moto, Pitot, eventually, eventually_ok};
use serde_json::{Value, json};

use super::support::*;
use crate::cluster::support::{Cluster, wait_for_sum};

const TRIGGERS: &str = "
import asyncio, os
from airflow.triggers.base import BaseEventTrigger, BaseTrigger, TriggerEvent

def note(file, text):
    with open(f'$ROOT/{file}', 'a') as out:
        out.write(text + '\\n')

class Counter(BaseEventTrigger):
    def __init__(self, password):
        super().__init__()
        self.password = password
    def serialize(self):
        return 'own.Counter', {'password': self.password}
    async def run(self):
        if not os.path.exists('$ROOT/mended'):
            raise ConnectionError('the broker is away')
        count = self.asset_state_store.get('count') or 0
        if count == 2:
            note('counter', 'waiting')
            await asyncio.Event().wait()
        self.asset_state_store.set('count', count + 1)
        yield TriggerEvent([count, len(self.password)])
    async def cleanup(self):
        if self.asset_state_store.get('count') == 2 and os.path.exists('$ROOT/counter'):
            note('counter', 'stopped')

class Lines(BaseEventTrigger):
    def serialize(self):
        return 'own.Lines', {}
    async def run(self):
        while not (os.path.exists('$ROOT/line') and (line := open('$ROOT/line').read())):
            await asyncio.sleep(0.05)
        yield TriggerEvent(line)
        await asyncio.Event().wait()

class Job(BaseTrigger):
    def __init__(self, name):
        super().__init__()
        self.name = name
    def serialize(self):
        return 'own.Job', {'name': self.name}
    async def run(self):
        note(self.name, 'run')
        while not os.path.exists(f'$ROOT/{self.name}.done'):
            await asyncio.sleep(0.05)
        yield TriggerEvent(self.name)
    async def on_kill(self):
        note(self.name, 'on_kill')
    async def cleanup(self):
        note(self.name, 'cleanup')
";

/// Waits until the status of a dataset's watcher has this state, and holds `words` somewhere.
async fn wait_for_watcher(pitot: &Pitot, dataset: &str, state: &str, words: &str) {
    eventually_ok(&format!("the watcher of {dataset} to be {state}, with {words:?}"), async || {
        let page = pitot.try_get("/api/v1/datasets").await?;
        let found = list(&page["items"]).iter().find(|item| item["dataset"] == dataset);
        let watch = found.map_or(Value::Null, |item| item["watch"].clone());
        if watch["state"] == state && watch.to_string().contains(words) { Ok(()) } else { Err(watch.to_string()) }
    })
    .await
}

/// Waits until a dataset has `count` events, and returns their extras, newest first.
async fn extras(pitot: &Pitot, dataset: &str, count: usize) -> Value {
    eventually_ok(&format!("{count} events of {dataset}"), async || {
        let page = pitot.try_get(&format!("/api/v1/events?dataset={dataset}")).await?;
        let events = list(&page["items"]);
        if events.len() == count { Ok(column(events, "extra")) } else { Err(page.to_string()) }
    })
    .await
}

#[tokio::test]
async fn watchers_run_while_their_asset_triggers_an_unpaused_dag() {
    let code = "
from airflow.providers.standard.triggers.file import DirectoryFileDeleteTrigger, FileDeleteTrigger
from airflow.sdk import AssetWatcher
from own import Counter
for name, trigger in {
    'flag': FileDeleteTrigger('$ROOT/flag', poke_interval=0.05),
    'same_flag': FileDeleteTrigger('$ROOT/flag', poke_interval=0.05),
    'shared': DirectoryFileDeleteTrigger(directory='$ROOT/inbox', filename='go', poke_interval=0.05),
    'counted': Counter('esrever-ni-terces'[::-1]),
}.items():
    with DAG(name, schedule=Asset(name, watchers=[AssetWatcher(name='w', trigger=trigger)])):
        EmptyOperator(task_id='t')
";
    let mut pitot = project(code).file("dags/own.py", TRIGGERS).file("inbox/go", "").start().await;
    wait_for_watcher(&pitot, "counted", "broken", "the broker is away").await;
    assert_eq!(pitot.get("/api/v1/problems").await.body["items"], json!([]));
    pitot.write("mended", "");
    pitot.wait_for_runs("shared", 1, "success").await;

    // One trigger serves both assets, and is started again after its end.
    for count in [1, 2] {
        pitot.write("flag", "");
        pitot.wait_for_runs("flag", count, "success").await;
        pitot.wait_for_runs("same_flag", count, "success").await;
    }
    assert_eq!(extras(&pitot, "flag", 2).await[0], json!({"from_trigger": true, "payload": true}));
    assert_eq!(column(list(&extras(&pitot, "counted", 2).await), "payload"), json!([[1, 17], [0, 17]]));
    wait_for_watcher(&pitot, "counted", "watching", "own.Counter").await;

    pitot.wait_for_lines("counter", 1).await;
    pitot.says("dags pause counted").await;
    assert_eq!(pitot.wait_for_lines("counter", 2).await, ["waiting", "stopped"]);
    wait_for_watcher(&pitot, "counted", "watching", "no unpaused DAG").await;
    pitot.says("dags unpause counted").await;
    pitot.wait_for_lines("counter", 3).await;

    pitot.restart().await;
    pitot.write("flag", "");
    pitot.wait_for_runs("flag", 3, "success").await;
    let state = std::fs::read_dir(pitot.path("state")).unwrap();
    let bytes = state.flat_map(|entry| std::fs::read(entry.unwrap().path()).unwrap_or_default());
    let stored = String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned();
    assert!(stored.contains("own.Counter"));
    assert!(!stored.contains("secret-in-reverse"));
}

#[tokio::test]
async fn the_sqs_trigger_turns_each_message_into_one_event() {
    let code = "
import os
from airflow.providers.amazon.aws.triggers.sqs import SqsSensorTrigger
from airflow.sdk import AssetWatcher
trigger = SqsSensorTrigger(os.environ['QUEUE'], aws_conn_id='aws', max_messages=1, waiter_delay=1)
orders = Asset('orders', watchers=[AssetWatcher(name='queue', trigger=trigger)])
with DAG('d', schedule=[orders]):
    @task
    def read(triggering_asset_events):
        for event in triggering_asset_events[orders]:
            note(event.extra['payload']['message_batch'][0]['Body'])
    read()
";
    let moto = Moto::start().await;
    let queue = moto.create_queue("orders").await;
    moto.send(&queue, "first").await;
    let builder = project(code).conn("aws", &moto.conn_uri()).env("QUEUE", &queue);
    let pitot = builder.env("AWS_EC2_METADATA_DISABLED", "true").start().await;
    assert_eq!(pitot.wait_for_lines("out", 1).await, ["first"]);

    moto.send(&queue, "second").await;

    assert_eq!(pitot.wait_for_lines("out", 2).await, ["first", "second"]);
    assert_eq!(moto.queue_length(&queue).await, 0);
    wait_for_watcher(&pitot, "orders", "watching", "had an event").await;
}

#[tokio::test]
async fn on_kill_is_called_only_when_somebody_ends_the_wait() {
    let code = "
from airflow.triggers.base import StartTriggerArgs
from own import Job
class Remote(BaseOperator):
    def execute(self, context):
        limit = timedelta(seconds=1) if self.dag_id == 'late' else None
        self.defer(trigger=Job(self.dag_id), method_name='done', timeout=limit)
    def done(self, context, event):
        return event
for name in ['cancelled', 'marked', 'cleared', 'late']:
    with DAG(name):
        Remote(task_id='t')

class Direct(BaseOperator):
    template_fields = ['name']
    name = '{{ dag.dag_id }}'
    start_from_trigger = True
    start_trigger_args = StartTriggerArgs('own.Job', 'done', {'name': name})
    def done(self, context, event):
        return event
with DAG('direct'):
    Direct(task_id='t', on_execute_callback=lambda context: note('executes'))
";
    let mut pitot = project(code).file("dags/own.py", TRIGGERS).start().await;
    let dags = ["cancelled", "marked", "cleared", "direct"];
    for dag in dags {
        pitot.begin(dag, "r").await;
        pitot.wait_for_lines(dag, 1).await;
    }
    pitot.restart().await;
    for dag in dags {
        // A trigger may or may not get to clean up before Pitot exits.
        let lines = pitot.wait_for_lines(dag, 2).await;
        let lines = if lines[1] == "cleanup" { pitot.wait_for_lines(dag, 3).await } else { lines };
        assert_eq!(Vec::from_iter(lines.iter().filter(|line| *line != "cleanup")), ["run", "run"]);
        pitot.write(dag, "run\nrun\n");
    }

    pitot.says("runs cancel cancelled r").await;
    pitot.says("tasks mark marked r success t").await;
    pitot.says("tasks clear cleared r t").await;
    pitot.write("direct.done", "");

    assert_failed(&pitot.run_once("late").await, "t", &["Trigger timeout"]);
    assert_eq!(pitot.wait_for_lines("late", 2).await, ["run", "cleanup"]);
    for dag in ["cancelled", "marked"] {
        assert_eq!(pitot.wait_for_lines(dag, 4).await, ["run", "run", "on_kill", "cleanup"]);
    }
    let cleared = pitot.wait_for_lines("cleared", 5).await;
    assert_eq!(sorted(cleared.iter().map(String::as_str)), ["cleanup", "on_kill", "run", "run", "run"]);
    assert_eq!(pitot.ended("direct", "r").await["tasks"]["t"]["output"], "direct");
    assert_eq!(pitot.lines("direct"), ["run", "run", "cleanup"]);
    assert_eq!(pitot.lines("out"), ["executes"]);
}

#[tokio::test]
async fn in_a_cluster_each_trigger_runs_once_and_a_hand_over_kills_nothing() {
    let code = "
from airflow.sdk import AssetWatcher
from own import Job, Lines
class Remote(BaseOperator):
    def execute(self, context):
        self.defer(trigger=Job('job'), method_name='done')
with DAG('remote'):
    Remote(task_id='t')
lines = Asset(name='lines', uri='file://host/lines', watchers=[AssetWatcher(name='w', trigger=Lines())])
with DAG('d', schedule=lines):
    task(lambda triggering_asset_events: note(len(triggering_asset_events[lines])), task_id='t')()
";
    let files = |home| with_airflow(home).file("dags/main.py", &python(code)).file("dags/own.py", TRIGGERS);
    let cluster = Cluster::prepared(files, std::convert::identity).await;
    let (mut first, _worker) = tokio::join!(cluster.role("triggerer").start(), cluster.role("worker").start());
    wait_for_watcher(&cluster, "lines", "watching", "no event").await;
    cluster.begin("remote", "r").await;
    cluster.wait_for_lines("job", 1).await;

    let second = cluster.role("triggerer").start().await;
    wait_for_sum(&[&first, &second], "pitot_triggerers", 4).await;
    wait_for_sum(&[&first, &second], r#"pitot_watchers{source="trigger",state="watching"}"#, 1).await;
    assert!(first.terminate().await.success());
    second.wait_for_metric(r#"pitot_watchers{source="trigger",state="watching"}"#, 1).await;
    cluster.write("line", "one");
    assert_eq!(column(list(&extras(&cluster, "lines", 1).await), "payload"), json!(["one"]));
    assert_eq!(cluster.wait_for_lines("out", 1).await, ["1"]);
    cluster.publish(event("file://host/lines", "outside")).await;
    assert_eq!(cluster.wait_for_lines("out", 2).await, ["1", "1"]);

    let runs = |lines: Vec<String>| lines.iter().filter(|line| *line == "run").count();
    eventually("the job's trigger to have moved", async || (runs(cluster.lines("job")) == 2).then_some(())).await;
    assert!(!cluster.read("job").contains("on_kill"));
    cluster.says("runs cancel remote r").await;
    eventually("on_kill", async || cluster.read("job").contains("on_kill").then_some(())).await;
}
