//! How soon a commit is in force, and what a deploy costs another project.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use pitot_integration_tests::{GitRemote, Pitot, eventually_within, venv_program};

use crate::latency::{self, SAMPLES};
use crate::measure::{WAIT_LIMIT, percentile, report, seconds};

/// This is what [`GitRemote::table`] sets.
const POLL_SECONDS: f64 = 0.2;
const PAUSE_BETWEEN_COMMITS: Duration = Duration::from_secs(1);

fn file(number: usize, revision: usize) -> (String, String) {
    let text = format!(
        "from airflow.sdk import DAG\nfrom airflow.providers.standard.operators.bash import BashOperator\n\
         with DAG('dag_{number}', tags=['{revision}']):\n    BashOperator(task_id='a', bash_command='true')\n"
    );
    (format!("dags/dag_{number}.py"), text)
}

pub async fn run(files: usize) {
    let remote = std::sync::Arc::new(GitRemote::start());
    let all = Vec::from_iter((0..files).map(|number| file(number, 0)));
    remote.commit(&Vec::from_iter(all.iter().map(|(path, text)| (path.as_str(), text.as_str()))));
    let python = venv_program("python").display().to_string();
    let builder = Pitot::builder().dags(&latency::probe_dag()).file("pitot.toml", &remote.table("team"));
    let pitot = builder.flag("--python", &python).start().await;
    pitot
        .wait_until_project("team", "the first load", |it| it["commit"].is_string() && it["loading_files"][0].is_null())
        .await;
    until_idle(&pitot).await;

    // The same edit in a folder shows what one load of one file takes.
    let mut loads = Vec::new();
    for revision in 0..6 {
        pitot.write("dags/own.py", &file(files, revision).1);
        loads.push(seconds(until_revision(&pitot, files, revision)).await);
    }
    let load = percentile(&mut loads[1..], 50);
    let (quiet_median, quiet_p99) = latency::of_events(&pitot, SAMPLES).await;

    let is_measuring = Cell::new(true);
    let deploys = RefCell::new(Vec::new());
    let deploying = async {
        for revision in (1..).take_while(|_| is_measuring.get()) {
            let (path, text) = file(0, revision);
            // Git's commands block, and must not hold up the samples of latency.
            let remote = remote.clone();
            tokio::task::spawn_blocking(move || remote.commit(&[(&path, &text)])).await.expect("commit");
            let took = seconds(until_revision(&pitot, 0, revision)).await;
            deploys.borrow_mut().push(took);
            tokio::time::sleep(PAUSE_BETWEEN_COMMITS).await;
        }
    };
    let measuring = async {
        let figures = latency::of_events(&pitot, SAMPLES).await;
        is_measuring.set(false);
        figures
    };
    let ((median, p99), ()) = tokio::join!(measuring, deploying);

    let mut deploys = deploys.take();
    report("An edit of one Airflow file in a folder, until it is in force: median", load, "s", None);
    let work = format!("A commit that changes one of {files} Airflow files, polled every 200 ms, until it is in force");
    report(&format!("{work}: median"), percentile(&mut deploys, 50), "s", Some(POLL_SECONDS + load));
    report(&format!("{work}: slowest of {}", deploys.len()), percentile(&mut deploys, 100), "s", None);
    report("Event to task in another project, with no deploy: median", quiet_median, "ms", None);
    report("Event to task in another project, with no deploy: p99", quiet_p99, "ms", None);
    report("The same, with a commit every second: median", median, "ms", Some(1.2 * quiet_median));
    report("The same, with a commit every second: p99", p99, "ms", None);
}

async fn until_revision(pitot: &Pitot, number: usize, revision: usize) {
    eventually_within(WAIT_LIMIT, "the new definition", async || {
        let dag = pitot.try_get(&pitot.dag_path(&format!("dag_{number}"))).await?;
        if dag["tags"] == serde_json::json!([revision.to_string()]) { Ok(()) } else { Err(dag.to_string()) }
    })
    .await
}

/// After a first load, each file is read once more in a process of its own.
async fn until_idle(pitot: &Pitot) {
    let mut quiet_rounds = 0;
    let mut before = Vec::new();
    while quiet_rounds < 10 {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let mut python = pitot.descendants();
        python.retain(|pid| {
            std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name.starts_with("python"))
        });
        quiet_rounds = if python == before { quiet_rounds + 1 } else { 0 };
        before = python;
    }
}
