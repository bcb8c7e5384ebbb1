//! Native tasks follow the rules of Airflow 2 when their file is read by it.

use pitot_integration_tests::Pitot;
use serde_json::json;

use super::support::*;

#[tokio::test]
async fn its_own_xcoms_checks_and_bash_operator_are_followed() {
    let pitot = with_airflow_2(Pitot::builder()).copy("integration-tests/testdata/airflow2/native", "").start().await;

    pitot.trigger("native", json!({"run_id": "r", "conf": {"code": "$(echo ran)"}})).await;

    let run = pitot.ended("native", "r").await;
    assert_eq!((tasks_in(&run, "failed"), tasks_in(&run, "skipped")), (vec!["bare", "checked"], vec!["unchecked"]));
    assert_failed(&run, "bare", &["outside text"]);
    assert_failed(&run, "checked", &["no DAG"]);
    assert_eq!(run["tasks"]["quoted"]["output"], "$(echo ran)");
    assert_eq!(run["tasks"]["typed"]["output"], "(1, 'a')");
    for (task, kind) in [("typed", "bash"), ("start", "trigger_dag"), ("checked", "wait_task")] {
        assert_eq!(run["tasks"][task]["kind"], kind);
    }
}
