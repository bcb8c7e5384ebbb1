//! Python sensors and triggers, which wait without a slot.

use std::collections::BTreeSet;

use pitot_integration_tests::eventually_ok;

use super::support::*;

const TRIGGERS: &str = "
import asyncio, os, time
from airflow.sdk import BaseOperator, Variable
from airflow.triggers.base import BaseTrigger, TaskSuccessEvent, TriggerEvent

class Watch(BaseTrigger):
    def __init__(self, manner):
        super().__init__()
        self.manner = manner
    def serialize(self):
        return 'watch.Watch', {'manner': self.manner}
    async def run(self):
        with open('$ROOT/started', 'a') as started:
            started.write(f'{self.manner}\\n')
        if self.manner == 'raises':
            raise ValueError('the service is gone')
        if self.manner == 'exits':
            os._exit(1)
        while self.manner == 'blocks' and not os.path.exists('$ROOT/unblock'):
            time.sleep(0.05)
        while not os.path.exists('$ROOT/ready'):
            await asyncio.sleep(0.05)
        yield TaskSuccessEvent() if self.manner == 'ends' else TriggerEvent({'pid': os.getpid()})

class Deferring(BaseOperator):
    def __init__(self, manner='waits', limit=None, **named):
        super().__init__(**named)
        self.manner, self.limit = manner, limit
    def execute(self, context):
        self.defer(trigger=Watch(self.manner), method_name='go_on', kwargs={'kept': context['logical_date']}, timeout=self.limit)
    def go_on(self, context, event, kept):
        assert kept == context['logical_date']
        return event['pid']
";

#[tokio::test]
async fn a_poking_sensor_frees_its_slot_unless_it_remembers() {
    let code = "
import logging, os
from pathlib import Path
from airflow.sdk import BaseHook, BaseSensorOperator, PokeReturnValue
from remembering import SENSORS
class Folder:
    path = Path('$ROOT')
    def has(self, name):
        logging.getLogger('team').info('looking')
        return (self.path / name).exists()
folder = Folder()
class Hooked(BaseSensorOperator):
    def poke(self, context):
        self.hook = BaseHook()
        self.log.info('looking')
        note('hooked', os.getpid())
        return folder.has('ready')
with DAG('d', default_args={'poke_interval': 0.1}):
    @task.sensor(poke_interval=0.1)
    def waits(ds):
        note('waits', os.getpid())
        return PokeReturnValue(folder.has('ready'), 'found')
    waits()
    Hooked(task_id='hooked')
    task.sensor(lambda: False, task_id='gives_up', poke_interval=0.1, timeout=1, retries=3)()
    for name, make in SENSORS.items():
        make(task_id=name, poke_interval=0.1, timeout=30)
";
    let builder =
        project(code).copy("integration-tests/testdata/airflow2/waiting/dags/remembering", "dags/remembering");
    let pitot = builder.flag("--slots", "1").start().await;
    pitot.begin("d", "r").await;

    eventually_ok("each of two sensors to poke from two processes", async || {
        let pokes = BTreeSet::from_iter(pitot.lines("out"));
        let has_moved = |task: &str| pokes.iter().filter(|poke| poke.starts_with(task)).count() >= 2;
        if has_moved("waits") && has_moved("hooked") { Ok(()) } else { Err(format!("{pokes:?}")) }
    })
    .await;
    pitot.write("ready", "");

    let run = pitot.ended("d", "r").await;
    assert_eq!(run["tasks"]["waits"]["output"], "found");
    assert_failed(&run, "gives_up", &["timed out"]);
    assert_eq!((tasks_in(&run, "failed"), tasks_in(&run, "success").len()), (vec!["gives_up"], 15));
    assert_eq!([&run["tasks"]["waits"]["try"], &run["tasks"]["gives_up"]["try"]], [1, 1]);
}

#[tokio::test]
async fn triggers_share_a_process_and_outlast_a_crash() {
    let code = "
from watch import Deferring
with DAG('d'):
    for name in 'abc':
        Deferring(task_id=name)
    Deferring(task_id='ends', manner='ends')
    Deferring(task_id='raises', manner='raises')
    Deferring(task_id='late', limit=timedelta(seconds=0.5))
";
    let mut pitot = project(code).file("dags/watch.py", TRIGGERS).flag("--slots", "1").start().await;
    pitot.begin("d", "r").await;
    let is_settled =
        |run: &_| tasks_in(run, "deferred") == ["a", "b", "c", "ends"] && tasks_in(run, "failed").len() == 2;
    pitot.wait_until_run("d", "r", "the waits", is_settled).await;
    assert_mentions(&pitot.says("waits").await, &["watch.Watch"]);

    pitot.crash_and_restart().await;
    pitot.write("ready", "");

    let run = pitot.ended("d", "r").await;
    assert_eq!(tasks_in(&run, "success"), ["a", "b", "c", "ends"]);
    assert!(run["tasks"]["a"]["output"].is_u64());
    assert_eq!(run["tasks"]["a"]["output"], run["tasks"]["c"]["output"]);
    assert_failed(&run, "late", &["Trigger timeout"]);
    assert_failed(&run, "raises", &["Trigger failure"]);
    assert_mentions(&pitot.logs("d", "r", "raises").await, &["the service is gone"]);
}

#[tokio::test]
async fn a_trigger_that_blocks_or_kills_its_process_harms_no_other() {
    let code = "
from watch import Deferring
for manner in ['waits', 'blocks', 'exits']:
    with DAG(manner):
        Deferring(task_id='t', manner=manner)
";
    let pitot = project(code).file("dags/watch.py", TRIGGERS).start().await;
    pitot.begin("waits", "r").await;
    pitot.wait_for_lines("started", 1).await;
    assert_failed(&pitot.run_once("exits").await, "t", &["Trigger failure"]);

    pitot.begin("blocks", "r").await;
    pitot.begin("waits", "second").await;
    pitot.wait_for_log("blocks others").await;
    pitot.write("ready", "");

    assert_succeeded(&pitot.ended("waits", "r").await);
    assert_succeeded(&pitot.ended("waits", "second").await);
    pitot.write("unblock", "");
    assert_succeeded(&pitot.ended("blocks", "r").await);
}
