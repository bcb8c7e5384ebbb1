//! Whether the cost of a mapped task is in proportion to its items.

use pitot_integration_tests::{Pitot, PitotBuilder, eventually_within};
use serde_json::{Value, json};

use crate::measure::{FAILURES, SUCCESSES, WAIT_LIMIT, publish_numbered, report, report_rate, seconds};
use crate::work::{self, SLOTS};

const INDEPENDENT_TASKS: usize = 5_000;
const MOST_EVENTS_OF_A_RUN: usize = 10_000;

const OVER_AN_OUTPUT: &str = r#"dag: mapped
tasks:
  list: {bash: 'cat $ROOT/items > "$PITOT_OUTPUT"'}
  each: {after: list, expand: '{{ outputs.list }}', bash: 'true'}
"#;

/// One run gathers all events, and starts with the last of them.
fn dag_over_events(items: usize) -> String {
    let tasks = "tasks: {each: {expand: '{{ events }}', bash: 'true'}}";
    format!("dag: mapped\ntriggered_by: item\ngrouping: {{window: 1h, max: {items}}}\n{tasks}")
}

fn builder(dags: &str) -> PitotBuilder {
    Pitot::builder().dags(dags).flag("--slots", &SLOTS.to_string())
}

pub async fn run(scale: usize) {
    let pitot = builder(&work::fan_dag(INDEPENDENT_TASKS)).start().await;
    let independent_rate = work::fan_rate(&pitot, INDEPENDENT_TASKS).await;
    report_rate(&format!("{INDEPENDENT_TASKS} independent tasks"), independent_rate, None);
    drop(pitot);

    let target = independent_rate / 2.0;
    for items in [1_000, 4_000, 10_000 * scale] {
        let list = Value::from_iter((0..items).map(|number| format!("orders/2026/03/01/part-{number:06}.parquet")));
        let pitot = builder(OVER_AN_OUTPUT).file("items", &list.to_string()).start().await;
        measure(&pitot, "an output", items, target, pitot.trigger("mapped", json!({}))).await;
        drop(pitot);

        let items = items.min(MOST_EVENTS_OF_A_RUN);
        let pitot = builder(&dag_over_events(items)).start().await;
        measure(&pitot, "events", items, target, publish_numbered(&pitot, "item", items)).await;
    }
}

/// Measures from just before `cause` until the run that it starts has succeeded.
async fn measure(pitot: &Pitot, source: &str, items: usize, target_rate: f64, cause: impl Future) {
    let is_loaded = pitot.get(&pitot.dag_path("mapped")).await.is_success();
    assert!(is_loaded, "the DAG was refused: {}", pitot.get("/api/v1/problems").await.text);
    let cpu_before = pitot.cpu_time();
    let took = seconds(async {
        cause.await;
        eventually_within(WAIT_LIMIT, "the run to end", async || {
            let ended = pitot.metric(SUCCESSES).await + pitot.metric(FAILURES).await;
            if ended > 0.0 { Ok(()) } else { Err(String::new()) }
        })
        .await;
    })
    .await;
    let cpu_seconds = (pitot.cpu_time() - cpu_before).as_secs_f64();

    let stats = pitot.stats().await;
    assert_eq!(stats["runs"]["success"], 1, "{stats}");
    assert!(stats["tasks"]["success"].as_u64() >= Some(items as u64), "{stats}");
    let work = format!("A task mapped over {items} items of {source}");
    report(&format!("{work}: Pitot's CPU"), cpu_seconds, "s", None);
    report(&format!("{work}: Pitot's CPU for each"), 1e3 * cpu_seconds / items as f64, "ms", None);
    report_rate(&format!("{work}: tasks"), items as f64 / took, Some(target_rate));
}
