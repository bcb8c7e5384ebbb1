//! A folder of many DAGs, a file each.

use std::time::Duration;

use pitot_integration_tests::Pitot;

use crate::latency::{self, SAMPLES, probe_dag};
use crate::loaded::views;
use crate::measure::{MIB, cpu_percent, report, seconds};

pub async fn run(dags: usize) {
    let mut pitot = Pitot::builder().dags(&probe_dag()).build();
    for number in 1..dags {
        let start = if number % 2 == 0 {
            "schedule: '@yearly'".to_owned()
        } else {
            format!("triggered_by: data{}", number - 1)
        };
        let tasks = format!(
            "tasks:\n  flag: {{wait_file: 'in/{number}/{{{{ ds }}}}'}}\n  \
                 load: {{after: flag, bash: './load {number} {{{{ ds }}}}'}}\n  \
                 done: {{after: load, empty: true, outlets: [data{number}]}}\n"
        );
        pitot.write(&format!("dags/{}/{number}.yaml", number / 100), &format!("dag: dag{number}\n{start}\n{tasks}"));
    }
    let work = |what| format!("{dags} DAGs: {what}");
    report(&work("first start until healthy"), seconds(pitot.start()).await, "s", Some(dags as f64 / 5_000.0));
    // Pitot reads very recent files again, in case they were still being written, so let the files age first.
    tokio::time::sleep(Duration::from_secs(5)).await;
    report(&work("idle CPU"), cpu_percent(|| pitot.cpu_time(), Duration::from_secs(60)).await, "% of a core", None);
    report(&work("idle memory"), pitot.memory().rss as f64 / MIB, "MiB", None);
    let (median, p99) = latency::of_events(&pitot, SAMPLES).await;
    report(&work("event to the first line, median"), median, "ms", None);
    report(&work("event to the first line, p99"), p99, "ms", None);
    views(&pitot, &work("the page"), &["dags?runs=10", "dags?q=nowhere", "lineage"]).await;
}
