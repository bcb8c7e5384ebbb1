//! How soon a task starts.

use std::path::Path;
use std::time::{Duration, SystemTime};

use pitot_integration_tests::{Nats, Notify, Pitot, complete_lines, eventually_within};
use serde_json::json;

use crate::measure::{WAIT_LIMIT, minio, percentile, report};

pub const SAMPLES: usize = 300;
/// The pause between samples. It lets a run end undisturbed, so that the next sample starts on an idle system.
pub const REST: Duration = Duration::from_millis(50);

/// A script whose first line writes a stamp, which is the current time.
pub const STAMP: &str = r#"echo "${EPOCHREALTIME/,/.}" >> $ROOT/stamps"#;

/// A DAG that writes a stamp for each event of the dataset `probe`.
pub fn probe_dag() -> String {
    format!("dag: probe\ntriggered_by: probe\ntasks: {{stamp: {{bash: '{STAMP}'}}}}\n---\n")
}

/// The current time as a stamp gives it, in seconds since 1970.
pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().expect("a time after 1970").as_secs_f64()
}

/// Waits for `count` stamps, in seconds since 1970, and takes them away.
pub async fn take_stamps(root: &Path, count: usize) -> Vec<f64> {
    let path = root.join("stamps");
    let written = async || Some(complete_lines(&path)).filter(|lines| lines.len() >= count).ok_or_else(String::new);
    let stamps = eventually_within(WAIT_LIMIT, "stamps", written).await;
    std::fs::remove_file(path).expect("remove the stamps");
    stamps.iter().map(|stamp| stamp.parse().expect("a stamp")).collect()
}

/// Milliseconds from just before `cause` until the task that it starts writes its stamp. A first try is left out, as warm-up.
pub async fn samples(root: &Path, count: usize, rest: impl Fn() -> Duration, cause: impl AsyncFn(usize)) -> Vec<f64> {
    let mut samples = Vec::new();
    for number in 0..=count {
        let before = now();
        cause(number).await;
        tokio::time::sleep(rest()).await;
        samples.push(1e3 * (take_stamps(root, 1).await[0] - before));
    }
    samples.split_off(1)
}

/// Returns the median and the 99th percentile of the latency, for events of `probe`.
pub async fn of_events(pitot: &Pitot, count: usize) -> (f64, f64) {
    let publish = async |_| drop(pitot.publish(json!({"dataset": "probe"})).await);
    let mut samples = samples(&pitot.path(""), count, || REST, publish).await;
    (percentile(&mut samples, 50), percentile(&mut samples, 99))
}

/// Kills Pitot and starts it again. Returns the seconds from the kill until a new event of `probe` has its stamp.
/// Pitot must have a fixed port, because the event is offered before Pitot is healthy.
pub async fn after_crash(pitot: &mut Pitot) -> f64 {
    let killed_at = now();
    pitot.kill9().await;
    pitot.launch();
    let event = json!({"dataset": "probe", "id": killed_at.to_string()});
    let publish = async || pitot.try_post("/api/v1/events", event.clone()).await;
    eventually_within(WAIT_LIMIT, "Pitot to accept an event", publish).await;
    take_stamps(&pitot.path(""), 1).await[0] - killed_at
}

/// The median time from one stamp of a chain to the next, in milliseconds.
pub fn median_hop(stamps: &[f64]) -> f64 {
    percentile(&mut Vec::from_iter(stamps.windows(2).map(|pair| 1e3 * (pair[1] - pair[0]))), 50)
}

pub async fn notifications(count: usize) {
    let nats = Nats::start().await;
    let s3 = minio(&[Notify::Nats { server: &nats, subject: "pitot.in.s3" }]).await;
    let watch = "dataset: probe\nwatch: {s3: {conn: lake, key: s3://lake/in/}, poke_interval: 1h}";
    let dags = probe_dag() + watch;
    let pitot = Pitot::builder().dags(&dags).conn("lake", &s3.conn_uri()).nats(&nats.url()).start().await;
    s3.notify("lake").await;
    let put = async |number| drop(s3.put("lake", &format!("in/{number}"), "data").await);
    let mut samples = samples(&pitot.path(""), count, || REST, put).await;
    report("PUT to the task's first line, notified over NATS: median", percentile(&mut samples, 50), "ms", Some(50.0));
    report("PUT to the task's first line, notified over NATS: p99", percentile(&mut samples, 99), "ms", None);
}
