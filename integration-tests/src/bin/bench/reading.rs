//! What it costs to follow a long log, and to search many events. `waits.rs` measures the search of waits.

use std::time::{Duration, Instant};

use pitot_integration_tests::{Pitot, eventually_within};
use serde_json::json;

use crate::measure::{WAIT_LIMIT, percentile, publish_each, report, tasks, until_events_are_read};
use crate::search;

const LINE: &str = "2026-01-31 06:30:00 INFO loaded 5120 rows from inbox/orders.csv";
const LINE_BYTES: usize = LINE.len() + 1;
/// A log keeps 32 MiB, so this leaves room for the lines that come while it is followed.
const LONG_LOG_BYTES: usize = 32 * 1024 * 1024 - 256 * 1024;
const POLLS: usize = 20;
/// A worker stores a log's new lines this often.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub async fn run(scale: usize) {
    let (short_ms, short_bytes) = follow_logs(scale, LINE_BYTES).await;
    let (long_ms, long_bytes) = follow_logs(scale, LONG_LOG_BYTES).await;
    report("Following a short log: a poll at its end, median", short_ms, "ms", None);
    report("Following a short log: bytes of a poll, mean", short_bytes, "bytes", None);
    report("Following a 32 MiB log: a poll at its end, median", long_ms, "ms", Some(2.0 * short_ms));
    report("Following a 32 MiB log: bytes of a poll, mean", long_bytes, "bytes", None);
    search_events(scale).await;
}

/// Follows `count` tasks that print `bytes` at once, and then ten lines a second. Returns the median milliseconds of
/// a poll, and its mean size in bytes.
async fn follow_logs(count: usize, bytes: usize) -> (f64, f64) {
    let script = format!("yes {LINE} | head -c {bytes}; while sleep 0.1; do echo {LINE}; done");
    let dag = format!("dag: loud\nmax_active_tasks: unlimited\n{}", tasks(count, |_| format!("{{bash: '{script}'}}")));
    let pitot = Pitot::builder().dags(&dag).flag("--slots", &count.to_string()).start().await;
    let run_id = pitot.trigger("loud", json!({})).await;

    let mut followers = Vec::new();
    for number in 0..count {
        let task = format!("t{number}");
        pitot.wait_for_task("loud", &run_id, &task, "running").await;
        let mut follower = Follower { task_path: pitot.task_path("loud", &run_id, &task), shown: 0 };
        eventually_within(WAIT_LIMIT, "the log's first part", async || {
            follower.poll(&pitot).await;
            if follower.shown >= bytes { Ok(()) } else { Err(format!("{} bytes", follower.shown)) }
        })
        .await;
        followers.push(follower);
    }
    // The first logs have grown while the last ones were read.
    for follower in &mut followers {
        follower.poll(&pitot).await;
    }

    let mut times = Vec::new();
    let mut new_bytes = 0;
    for _ in 0..POLLS {
        tokio::time::sleep(POLL_INTERVAL).await;
        for follower in &mut followers {
            let began = Instant::now();
            new_bytes += follower.poll(&pitot).await;
            times.push(1e3 * began.elapsed().as_secs_f64());
        }
    }
    assert!(new_bytes > 0, "the polls gave no new line");
    (percentile(&mut times, 50), new_bytes as f64 / times.len() as f64)
}

/// Polls one task's log with the requests that `pitot run` makes.
struct Follower {
    task_path: String,
    shown: usize,
}

impl Follower {
    /// Returns the number of new bytes.
    async fn poll(&mut self, pitot: &Pitot) -> usize {
        let text = pitot.get(&format!("{}/logs?try=1&from={}", self.task_path, self.shown)).await.success().text;
        assert_eq!(text.lines().find(|line| *line != LINE), None, "a poll gives whole lines of the task");
        self.shown += text.len();
        text.len()
    }
}

async fn search_events(scale: usize) {
    let events = 1_000_000 * scale;
    let pitot = Pitot::builder().dags("dataset: orders").start().await;
    let file = |number: usize| format!("orders-{number}.csv");
    let event = |number| json!({"dataset": "orders", "extra": {"file": format!("inbox/{}", file(number))}});
    publish_each(&pitot, events, event).await;
    until_events_are_read(&pitot).await;
    let target = search::TARGET_MS * scale as f64;
    search::measure(&pitot, &format!("{events} events"), "events", events, file, Some(target)).await;
}
