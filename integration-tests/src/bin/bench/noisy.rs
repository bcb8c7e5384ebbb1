//! How much loud tasks and greedy clients delay the tasks of another DAG.

use std::time::Duration;

use pitot_integration_tests::Pitot;
use serde_json::json;

use crate::measure::{publish_numbered, tasks, until_events_are_read, until_metric};
use crate::probe::{self, Probe};
use crate::search;
use crate::work::EMPTY_DAG;

const WINDOW: Duration = Duration::from_secs(10);
const PRINTERS: usize = 30;
const SUBSCRIBERS: usize = 100;
const SEARCHERS: usize = 8;
const SEARCHED_EVENTS: usize = 300_000;
/// The slots that are left for the probe while all printers run.
const SPARE_SLOTS: usize = 32;
const PRINTED_LINE: &str = "2026-01-31 06:30:00 INFO loaded 5120 rows from inbox/orders.csv";
const RUNNING_TASKS: &str = r#"pitot_tasks{state="running"}"#;

/// The feed is kept busy by 2,000 runs a second, which come in bursts.
const BURST_EVENTS: usize = 100;
const BURST_INTERVAL: Duration = Duration::from_millis(50);
const BURSTS: usize = (WINDOW.as_millis() / BURST_INTERVAL.as_millis()) as usize;

pub async fn run(scale: usize) {
    let printers = PRINTERS * scale;
    let slots = printers + SPARE_SLOTS;
    let printer = |_| format!("{{exec: ['yes', '{PRINTED_LINE}']}}");
    let dags = format!("{}{EMPTY_DAG}dag: loud\nmax_active_tasks: unlimited\n{}", probe::DAG, tasks(printers, printer));
    let pitot = Pitot::builder().dags(&dags).flag("--slots", &slots.to_string()).start().await;
    pitot.put("/api/v1/pools/default_pool", json!({"slots": slots})).await.success();

    let probe = Probe::calibrate(&pitot).await;
    beside_subscribers(&pitot, &probe, SUBSCRIBERS * scale).await;
    beside_searchers(&pitot, &probe, SEARCHED_EVENTS * scale).await;
    beside_printers(&pitot, &probe, printers).await;
}

async fn beside_subscribers(pitot: &Pitot, probe: &Probe<'_>, count: usize) {
    probe.observe("A busy feed without subscribers", keep_the_feed_busy(pitot)).await;
    let mut subscribers = Vec::new();
    for _ in 0..count {
        subscribers.push(pitot.stream(None).await);
    }
    probe.judge(&format!("A busy feed with {count} stalled subscribers"), keep_the_feed_busy(pitot)).await;
    probe.until_other_successes(2 * BURSTS * BURST_EVENTS).await;
    for subscriber in &mut subscribers {
        assert!(subscriber.next_event().await.data.is_object());
    }
}

async fn keep_the_feed_busy(pitot: &Pitot) {
    let mut interval = tokio::time::interval(BURST_INTERVAL);
    for _ in 0..BURSTS {
        interval.tick().await;
        publish_numbered(pitot, "many", BURST_EVENTS).await;
    }
}

async fn beside_searchers(pitot: &Pitot, probe: &Probe<'_>, events: usize) {
    publish_numbered(pitot, "unused", events).await;
    until_events_are_read(pitot).await;
    let work = format!("{SEARCHERS} clients search over {events} events");
    probe.judge(&work, search::repeatedly(pitot, SEARCHERS, WINDOW)).await;
}

async fn beside_printers(pitot: &Pitot, probe: &Probe<'_>, count: usize) {
    let run_id = pitot.trigger("loud", json!({})).await;
    until_metric(pitot, RUNNING_TASKS, count).await;
    probe.judge(&format!("{count} tasks print without pause"), tokio::time::sleep(WINDOW)).await;
    pitot.wait_for_metric(RUNNING_TASKS, count).await;
    assert!(pitot.logs("loud", &run_id, "t0").await.starts_with(PRINTED_LINE));
}
