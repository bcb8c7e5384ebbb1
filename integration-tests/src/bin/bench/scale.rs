//! Many DAGs, and big ones.

use std::time::{Duration, Instant};

use pitot_integration_tests::Pitot;
use serde_json::json;

use crate::latency::{STAMP, samples};
use crate::measure::{MIB, cpu_percent, percentile, report, tasks, until_successes};

const IDLE_WINDOW: Duration = Duration::from_secs(60);

pub async fn many_dags() {
    for (dags, work) in [(1, "1 DAG"), (10_000, "10,000 DAGs, a file each")] {
        let mut pitot =
            Pitot::builder().dags(&format!("dag: probe\ntriggered_by: go\ntasks:\n  stamp:\n    {STAMP}\n")).build();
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
            pitot
                .write(&format!("dags/{}/{number}.yaml", number / 100), &format!("dag: dag{number}\n{start}\n{tasks}"));
        }
        let began = Instant::now();
        pitot.start().await;
        report(
            &format!("{work}: first start until healthy"),
            began.elapsed().as_secs_f64(),
            "s",
            (dags > 1).then_some(2.0),
        );
        // Files this young are read again, in case they were still being written.
        tokio::time::sleep(Duration::from_secs(5)).await;
        report(&format!("{work}: idle CPU"), cpu_percent(&pitot, IDLE_WINDOW).await, "% of a core", None);
        report(&format!("{work}: idle memory"), pitot.memory().rss as f64 / MIB, "MiB", None);
        let mut samples = samples(&pitot, async |_| drop(pitot.publish(json!({"dataset": "go"})).await)).await;
        report(&format!("{work}: event to the task's first line, median"), percentile(&mut samples, 50), "ms", None);
        report(&format!("{work}: event to the task's first line, p99"), percentile(&mut samples, 99), "ms", None);
    }
}

pub async fn big_dags() {
    let chain = |number: usize| {
        format!("{{bash: 'true', after: [{}]}}", number.checked_sub(1).map(|up| format!("t{up}")).unwrap_or_default())
    };
    let fan = |number| format!("{{bash: 'true', after: [{}]}}", if number == 0 { "" } else { "t0" });
    for (shape, task) in [("chain", &chain as &dyn Fn(usize) -> String), ("fan", &fan)] {
        for count in [1_000, 10_000] {
            let pitot = Pitot::builder().dags(&format!("dag: big\n{}", tasks(count, task))).start().await;
            let began = Instant::now();
            pitot.trigger("big", json!({})).await;
            until_successes(&pitot, 1).await;
            report(
                &format!("A {shape} of {count} bash tasks"),
                1e3 * began.elapsed().as_secs_f64() / count as f64,
                "ms a task",
                None,
            );
        }
    }
}
