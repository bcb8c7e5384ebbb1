//! Airflow's operators that wait for a person.

use serde_json::json;

use super::support::*;

const CODE: &str = "
from airflow.providers.standard.operators.hitl import ApprovalOperator, HITLBranchOperator, HITLEntryOperator, HITLOperator
from airflow.sdk import Param
soon = timedelta(milliseconds=200)
with DAG('ask'):
    entry = HITLEntryOperator(task_id='entry', subject='Rows of {{ run_id }}?', body='See the report',
        params={'rows': Param(1, type='integer', minimum=1), 'unit': 'k'}, assigned_users={'id': '7', 'name': 'ada'})
    ApprovalOperator(task_id='rejected', subject='Go?') >> EmptyOperator(task_id='held')
    branch = HITLBranchOperator(task_id='branch', subject='Which?', options=['Left', 'right'], options_mapping={'Left': 'left'})
    branch >> [EmptyOperator(task_id='left'), EmptyOperator(task_id='right')]
    HITLOperator(task_id='defaulted', subject='Any?', options=['a', 'b', 'c'], multiple=True, defaults=['a', 'b'],
        params={'n': 3}, response_timeout=soon)
    HITLOperator(task_id='silent', subject='Any?', options=['a'], response_timeout=soon)
    @task
    def use(answer):
        Variable.set('rows', str(answer['params_input']['rows']))
        return answer['responded_at'].tzinfo is not None
    use(entry.output)
";

#[tokio::test]
async fn operators_that_wait_for_a_person_end_as_in_airflow() {
    let pitot = project(CODE).arg("--slots=2").start().await;
    pitot.trigger("ask", json!({"run_id": "r"})).await;
    let asks = |run: &serde_json::Value| {
        ["entry", "rejected", "branch"].iter().all(|task| run["tasks"][task]["awaits_approval"] == true)
    };
    pitot.wait_until_run("ask", "r", "three questions", asks).await;
    let path = |task: &str, rest: &str| format!("{}/{rest}", pitot.task_path("ask", "r", task));
    let asked = pitot.get(&path("entry", "approval")).await.success().body;
    assert_eq!([&asked["message"], &asked["description"]], ["Rows of r?", "See the report"]);

    let made = pitot.post("/api/v1/tokens", json!({"name": "ada", "scopes": ["operate"]})).await.success().body;
    let ada = pitot.with_token(made["token"].as_str());
    assert_eq!(pitot.post(&path("entry", "approve"), json!({})).await.status, 403);
    for (task, answer, cause) in [
        ("entry", json!({"params": {"rows": 0}}), "the param rows is not valid"),
        ("entry", json!({"params": {"rws": 2}}), "no param"),
        ("branch", json!({}), "choose among"),
        ("branch", json!({"options": ["Left", "right"]}), "only one"),
    ] {
        let refusal = ada.post(&path(task, "approve"), answer).await;
        assert!(refusal.status == 400 && refusal.text.contains(cause), "{refusal:?}");
    }
    ada.post(&path("entry", "approve"), json!({"params": {"rows": 5}})).await.success();
    ada.post(&path("rejected", "reject"), json!({})).await.success();
    pitot.cli(&["tasks", "approve", "ask", "r", "branch", "--option", "Left"]).await.success();

    let run = pitot.wait_for_run("ask", "r", "failed").await;
    let tasks = &run["tasks"];
    let states = ["rejected", "held", "left", "right", "silent"].map(|task| text(&tasks[task]["state"]));
    assert_eq!(states, ["success", "skipped", "success", "skipped", "failed"], "{run:#}");
    assert!(
        text(&tasks["silent"]["note"]).contains("HITLTimeoutError") && tasks["silent"]["output"].is_null(),
        "{run:#}"
    );
    let answer = |task: &str| {
        json!(["chosen_options", "params_input", "responded_by_user"].map(|key| &tasks[task]["output"][key]))
    };
    assert_eq!(answer("entry"), json!([["OK"], {"rows": 5, "unit": "k"}, {"id": "7", "name": "ada"}]));
    assert_eq!(answer("defaulted"), json!([["a", "b"], {"n": 3}, null]));
    assert_eq!(tasks["use"]["output"], true);

    let trail = pitot.get("/api/v1/audit").await.success().body;
    let lines =
        list(&trail["items"]).iter().map(|entry| ["actor", "action", "target"].map(|key| text(&entry[key])).join(" "));
    let lines = Vec::from_iter(lines);
    for line in ["task ask/r/use set_variable rows", "root answer_task ask/r/branch", "ada reject_task ask/r/rejected"]
    {
        assert!(lines.contains(&line.to_owned()), "{lines:#?}");
    }
}
