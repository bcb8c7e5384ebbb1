//! A DAG that gets a steady trickle of events, to show how much other work delays its tasks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use pitot_integration_tests::{Api, Pitot, eventually_within};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::latency::now;
use crate::measure::{SUCCESSES, WAIT_LIMIT, percentile, report, seconds};

/// Each task writes a line with the time at which its event was sent, and the time at which it started.
pub const DAG: &str = r#"dag: probe
triggered_by: probe
max_active_runs: unlimited
tasks:
  stamp:
    bash: echo "{{ event.extra.sent }} ${EPOCHREALTIME/,/.}" >> $ROOT/starts
---
"#;

const QUIET_WINDOW: Duration = Duration::from_secs(5);
/// The events go on for this long after an operation, so that any work which it leaves behind counts too.
const AFTERMATH: Duration = Duration::from_secs(1);
const P99_TARGET_MS: f64 = 25.0;
/// The slowest start may take this many times the quiet median.
const SLOWEST_TARGET_FACTOR: f64 = 20.0;

pub struct Probe<'a> {
    pitot: &'a Pitot,
    /// How many events have been sent, in all measurements.
    sent: Arc<AtomicUsize>,
    quiet_median: f64,
}

impl<'a> Probe<'a> {
    /// Measures and reports the quiet system, which must have [`DAG`].
    pub async fn calibrate(pitot: &'a Pitot) -> Self {
        let mut probe = Self { pitot, sent: Arc::default(), quiet_median: 0.0 };
        // The first starts are slower, and would loosen the target.
        probe.sample(async {}).await;
        probe.quiet_median = probe.measure("Quiet", false, sleep(QUIET_WINDOW)).await;
        probe
    }

    /// Reports how soon the probe's tasks start during `operation`, against the targets.
    pub async fn judge(&self, work: &str, operation: impl Future<Output = ()>) {
        self.measure(work, true, operation).await;
    }

    /// Like [`Self::judge`], without targets.
    pub async fn observe(&self, work: &str, operation: impl Future<Output = ()>) {
        self.measure(work, false, operation).await;
    }

    /// Waits until the store has exactly `count` successful runs besides the probe's.
    pub async fn until_other_successes(&self, count: usize) {
        eventually_within(WAIT_LIMIT, &format!("{count} successful runs besides the probe's"), async || {
            let successes = self.pitot.metric(SUCCESSES).await as usize;
            let sent = self.sent.load(Ordering::SeqCst);
            if successes == count + sent { Ok(()) } else { Err(format!("{successes}, with {sent} for the probe")) }
        })
        .await;
    }

    /// Returns the median.
    async fn measure(&self, work: &str, has_targets: bool, operation: impl Future<Output = ()>) -> f64 {
        let (took, mut delays) = self.sample(operation).await;
        let median = percentile(&mut delays, 50);
        let p99_target = has_targets.then_some(P99_TARGET_MS);
        let slowest_target = has_targets.then_some(SLOWEST_TARGET_FACTOR * self.quiet_median);
        report(&format!("{work}: took"), took, "s", None);
        report(&format!("{work}: another DAG's start, median of {}", delays.len()), median, "ms", None);
        report(&format!("{work}: p99"), percentile(&mut delays, 99), "ms", p99_target);
        report(&format!("{work}: slowest"), percentile(&mut delays, 100), "ms", slowest_target);
        median
    }

    /// Returns the seconds that `operation` took, and the milliseconds from each event to its task's first line.
    async fn sample(&self, operation: impl Future<Output = ()>) -> (f64, Vec<f64>) {
        let (stop, stopped) = oneshot::channel();
        // The sender is a task of its own, so that this program's share of the operation does not delay it.
        let sender = tokio::spawn(send_events(self.pitot.api(), self.sent.clone(), stopped));
        let took = seconds(operation).await;
        sleep(AFTERMATH).await;
        drop(stop);
        let count = sender.await.expect("the probe's events are accepted");

        let lines = self.pitot.wait_for_lines("starts", count).await;
        assert_eq!(lines.len(), count, "each event of the probe starts one task");
        self.pitot.remove("starts");
        (took, lines.iter().map(|line| delay_ms(line)).collect())
    }
}

/// Sends an event every 20 to 50 ms, and returns their number. No event waits for the one before it, so a stall shows
/// in as many samples as it delays.
async fn send_events(api: Api, sent: Arc<AtomicUsize>, mut stopped: oneshot::Receiver<()>) -> usize {
    let mut requests = JoinSet::new();
    loop {
        let api = api.clone();
        let event = json!({"dataset": "probe", "extra": {"sent": now()}});
        sent.fetch_add(1, Ordering::SeqCst);
        requests.spawn(async move { api.publish(event).await });
        let pause = Duration::from_millis(fastrand::u64(20..=50));
        if timeout(pause, &mut stopped).await.is_ok() {
            return requests.join_all().await.len();
        }
    }
}

fn delay_ms(line: &str) -> f64 {
    let (sent, started) = line.split_once(' ').expect("two times");
    let time = |text: &str| text.parse::<f64>().expect("a time");
    1e3 * (time(started) - time(sent))
}
