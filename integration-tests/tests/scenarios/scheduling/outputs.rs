//! What tasks hand on to each other, and the `python` operator.

use pitot_integration_tests::{Pitot, Shape, on_each_shape};
use serde_json::json;

use super::support::*;

on_each_shape!(outputs_reach_later_tasks_across_a_crash);

async fn outputs_reach_later_tasks_across_a_crash(shape: Shape) {
    let yaml = r#"
dag: d
tasks:
  line: {bash: "echo noise; echo \"it's {{ '{{ 7*7 }}' }} \\$HOME\""}
  record:
    bash: |
      echo '{"rows": 12, "files": ["a", "é"]}' > "$PITOT_OUTPUT"
  pause: {after: [line, record], wait_dataset: go}
  read:
    after: pause
    bash: |
      echo {{ ti.xcom_pull(task_ids='line') }} >> $ROOT/out
      echo {{ ti.xcom_pull('record', key='rows') + 1 }} {{ outputs.record.files[1] }} >> $ROOT/out
      echo {{ ti.xcom_pull('record', key='absent', default='nothing') }} >> $ROOT/out
"#;
    let mut pitot = shape.pitot().dags(yaml).start().await;
    pitot.begin("d", "r").await;
    pitot.wait_for_task("d", "r", "pause", "deferred").await;

    pitot.crash_and_restart().await;
    pitot.publish(event("go", "go")).await;

    assert_succeeded(&pitot.ended("d", "r").await);
    assert_eq!(pitot.lines("out"), ["it's {{ 7*7 }} $HOME", "13 é", "nothing"]);
    assert_eq!(pitot.json("tasks show d r record").await["output"], json!({"rows": 12, "files": ["a", "é"]}));
}

#[tokio::test]
async fn an_output_past_the_limit_is_refused() {
    let yaml = "
dag: d
tasks:
  fits: {python: {file: big.py, function: text, args: [300000]}}
  read: {after: fits, bash: 'echo {{ outputs.fits | length }}'}
  too_big: {python: {file: big.py, function: text, args: [16777215]}}
  too_many: {python: {file: big.py, function: zeros, args: [1000000]}}
  long_line: {bash: head -c 300000 /dev/zero | tr '\\0' x}
";
    let functions = "def text(size):\n    return 'x' * size\ndef zeros(count):\n    return [0] * count\n";
    let pitot = Pitot::builder().dags(yaml).file("dags/big.py", functions).start().await;

    let run = pitot.run_once("d").await;

    assert_eq!(run["tasks"]["read"]["output"], "300000");
    assert_failed(&run, "too_big", &["output", "limit"]);
    assert_failed(&run, "too_many", &["1000001 JSON values", "limit"]);
    assert_eq!(run["tasks"]["long_line"]["state"], "success");
    assert!(run["tasks"]["long_line"]["output"].is_null());
    assert_mentions(&pitot.logs("d", "r", "long_line").await, &["no output", "limit"]);
}

const FUNCTIONS: &str = r#"
import asyncio, datetime, sys
from sibling import FACTOR

def scale(numbers, *, day, exact):
    print("scaling", len(numbers), "numbers")
    return {"scaled": [n * FACTOR for n in numbers], "day": datetime.date.fromisoformat(day), "exact": exact}

async def total(numbers):
    await asyncio.sleep(0)
    return sum(numbers)

def crash():
    raise ValueError("no rows for today")

def skip():
    sys.exit(99)

def opaque():
    return object()
"#;

#[tokio::test]
async fn python_calls_a_function_with_typed_arguments() {
    let yaml = "
dag: d
params: {numbers: [1, 2]}
tasks:
  scale:
    python: {file: jobs/etl.py, function: scale, args: ['{{ params.numbers }}'], kwargs: {day: '{{ ds }}', exact: true}}
  total: {after: scale, python: {file: jobs/etl.py, function: total, args: ['{{ outputs.scale.scaled }}']}}
  crash: {python: 'jobs/etl.py:crash'}
  skip: {python: 'jobs/etl.py:skip'}
  opaque: {python: 'jobs/etl.py:opaque'}
  absent: {python: 'jobs/etl.py:absent'}
";
    let builder = Pitot::builder().dags(yaml).file("dags/jobs/etl.py", FUNCTIONS);
    let pitot = builder.file("dags/jobs/sibling.py", "FACTOR = 10").start().await;

    let run = pitot.run_once("d").await;

    assert_eq!(run["tasks"]["scale"]["output"], json!({"scaled": [10, 20], "day": "2026-03-01", "exact": true}));
    assert_eq!(run["tasks"]["total"]["output"], 30);
    assert_mentions(&pitot.logs("d", "r", "scale").await, &["scaling 2 numbers"]);
    assert_failed(&run, "crash", &["ValueError: no rows for today"]);
    assert_mentions(&pitot.logs("d", "r", "crash").await, &["Traceback", "etl.py", "in crash"]);
    assert_eq!(tasks_in(&run, "skipped"), ["skip"]);
    assert_failed(&run, "opaque", &["JSON", "object"]);
    assert_failed(&run, "absent", &["no function absent"]);
}
