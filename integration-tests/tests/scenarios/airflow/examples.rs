//! Airflow's own example DAGs end as they do under `airflow dags test`, task by task.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use pitot_integration_tests::{Pitot, PitotBuilder, airflow2_program, eventually_within, venv_program};
use serde_json::{Value, json};

use super::support::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/airflow/examples.py");
const DATE: &str = "2026-12-02";
/// These DAGs branch on the day or hour at which they run, so Airflow is asked afresh if they differ from the record.
const BY_THE_CLOCK: [&str; 3] =
    ["example_branch_datetime_operator", "example_branch_datetime_operator_2", "example_weekday_branch_operator"];
const WAIT_LIMIT: Duration = Duration::from_secs(240);

/// The example DAGs of one release of Airflow.
struct Examples {
    /// The Python whose Airflow has them.
    python: PathBuf,
    /// What `SCRIPT` printed for all of them.
    recorded: &'static str,
    /// Under `airflow dags test` no other DAG has run, so these DAGs run before the events that they look for exist.
    readers: [&'static str; 2],
    /// The DAGs that Pitot refuses, since their asset clashes with that of another example.
    refused: &'static [&'static str],
    /// The other DAGs that are known to end differently. docs/from-airflow.md gives the reasons.
    different: &'static [&'static str],
}

#[tokio::test]
async fn the_example_dags_end_as_under_airflow_3() {
    let examples = Examples {
        python: venv_program("python"),
        recorded: include_str!("../../../testdata/airflow_examples.jsonl"),
        readers: ["read_asset_event", "read_asset_event_from_classic"],
        refused: &[
            "asset_with_extra_by_context",
            "asset_with_extra_by_yield",
            "asset_with_extra_from_classic_operator",
        ],
        different: &[
            "example_external_task",
            "example_external_task_marker_child",
            "example_sensors",
            "read_asset_event",
        ],
    };
    compare(with_airflow(Pitot::builder()), &examples).await;
}

#[tokio::test]
async fn the_example_dags_end_as_under_airflow_2() {
    let examples = Examples {
        python: airflow2_program("python"),
        recorded: include_str!("../../../testdata/airflow2_examples.jsonl"),
        readers: ["read_dataset_event", "read_dataset_event_from_classic"],
        refused: &[],
        different: &["example_external_task_marker_child", "example_sensors", "example_subdag_operator"],
    };
    compare(with_airflow_2(Pitot::builder()), &examples).await;
}

async fn script(pitot: &Pitot, examples: &Examples, action: &str, dags: &[&str]) -> String {
    let mut command = tokio::process::Command::new(&examples.python);
    command.env_clear().envs(pitot.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = command.args([SCRIPT, action]).arg(pitot.path("")).args(dags).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn by_dag(lines: &str) -> BTreeMap<String, Value> {
    let endings = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    endings.map(|ending| (text(&ending["dag"]).to_owned(), ending)).collect()
}

async fn ending(pitot: &Pitot, dag: &str) -> Value {
    if pitot.try_get(&pitot.run_path(dag, "r")).await.is_err() {
        return json!({"dag": dag, "state": null, "tasks": {}});
    }
    let run = eventually_within(WAIT_LIMIT, &format!("the end of {dag}"), async || {
        let run = pitot.run(dag, "r").await;
        if run["state"] == "success" || run["state"] == "failed" { Ok(run) } else { Err(run.to_string()) }
    })
    .await;
    // Airflow has no entry for a mapped task beside those of its instances.
    let mut tasks = of_tasks(&run, "state");
    tasks.as_object_mut().unwrap().retain(|task, _| run["tasks"][format!("{task}[0]")].is_null());
    json!({"dag": dag, "state": run["state"], "tasks": tasks})
}

async fn compare(builder: PitotBuilder, examples: &Examples) {
    let mut pitot = builder.flag("--slots", "12").build();
    pitot.set_env("AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION", "True");
    script(&pitot, examples, "copy", &[]).await;
    let mut expected = by_dag(examples.recorded);
    let total = expected.len();
    expected.retain(|dag, _| !examples.refused.contains(&dag.as_str()));
    pitot.start().await;
    eventually_within(WAIT_LIMIT, "exactly the recorded DAGs", async || {
        let dags = column(list(&pitot.exec("dags --json").await.json()), "dag");
        let dags = sorted(list(&dags).iter().map(text));
        if dags == Vec::from_iter(expected.keys()) { Ok(()) } else { Err(format!("{dags:?}")) }
    })
    .await;

    // What never ends under Airflow is not waited for, and counts as different.
    let mut endings = BTreeMap::from_iter(expected.keys().map(|dag| (dag.clone(), Value::Null)));
    let that_end = expected.keys().filter(|&dag| expected[dag]["state"] != "running");
    let (readers, rest): (Vec<_>, _) = that_end.partition(|dag| examples.readers.contains(&dag.as_str()));
    for wave in [readers, rest] {
        for dag in &wave {
            let run = json!({"run_id": "r", "logical_date": DATE});
            pitot.post(&format!("{}/runs", pitot.dag_path(dag)), run).await;
            pitot.post(&format!("{}/unpause", pitot.dag_path(dag)), json!({})).await.success();
        }
        for dag in wave {
            endings.insert(dag.clone(), ending(&pitot, dag).await);
        }
    }

    let outdated = Vec::from_iter(BY_THE_CLOCK.into_iter().filter(|&dag| endings[dag] != expected[dag]));
    if !outdated.is_empty() {
        expected.extend(by_dag(&script(&pitot, examples, "test", &outdated).await));
    }
    let different = Vec::from_iter(expected.keys().filter(|&dag| endings[dag] != expected[dag]));
    let shown = Vec::from_iter(different.iter().map(|&dag| format!("{}\n{}", expected[dag], endings[dag])));
    assert_eq!(different, examples.different, "Airflow, then Pitot:\n{}", shown.join("\n\n"));
    assert!((different.len() + examples.refused.len()) * 10 <= total);
}
