//! How soon a task starts.

use std::time::{Duration, SystemTime};

use pitot_integration_tests::{Nats, Notify, Pitot};

use crate::measure::{minio, percentile, report};

const SAMPLES: usize = 100;
/// Lets the previous run end, so that each sample starts from rest.
const REST: Duration = Duration::from_millis(50);

/// A task whose first line notes the time.
pub const STAMP: &str = r#"bash: 'echo "${EPOCHREALTIME/,/.}" >> $ROOT/stamps'"#;

/// Milliseconds from just before `cause` until the task that it starts writes its stamp. The first is left out, as warm-up.
pub async fn samples(pitot: &Pitot, cause: impl AsyncFn(usize)) -> Vec<f64> {
    let mut samples = Vec::new();
    for number in 0..=SAMPLES {
        tokio::time::sleep(REST).await;
        let before = SystemTime::UNIX_EPOCH.elapsed().expect("a time after 1970").as_secs_f64();
        cause(number).await;
        let stamp: f64 = pitot.wait_for_lines("stamps", number + 1).await[number].parse().expect("a stamp");
        samples.push(1e3 * (stamp - before));
    }
    samples.split_off(1)
}

pub async fn notifications() {
    let nats = Nats::start().await;
    let s3 = minio(&[Notify::Nats { server: &nats, subject: "pitot.in.s3" }]).await;
    let watch = "dataset: landed\nwatch: {s3: {conn: lake, key: s3://lake/in/}, poke_interval: 1h}";
    let dags = format!("{watch}\n---\ndag: load\ntriggered_by: landed\ntasks:\n  stamp:\n    {STAMP}\n");
    let pitot = Pitot::builder().dags(&dags).conn("lake", &s3.conn_uri()).nats(&nats.url()).start().await;
    s3.notify("lake").await;
    let mut samples = samples(&pitot, async |number| drop(s3.put("lake", &format!("in/{number}"), "data").await)).await;
    report("PUT to the task's first line, notified over NATS: median", percentile(&mut samples, 50), "ms", Some(50.0));
    report("PUT to the task's first line, notified over NATS: p99", percentile(&mut samples, 99), "ms", None);
}
