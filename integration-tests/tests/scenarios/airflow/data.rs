//! Files that are awaited, or that a task saves, are never run.

use serde_json::json;

use super::support::{project, python};

#[tokio::test]
async fn neither_an_awaited_file_nor_a_saved_one_is_run() {
    let code = "
from airflow.providers.standard.sensors.filesystem import FileSensor

@task
def save():
    for name in ['saved.yaml', 'colorsys.py']:
        with open(name, 'w') as file:
            file.write('raise SystemExit(7)')

@task
def use():
    import colorsys
    note(open('saved.yaml').read(), colorsys.ONE_THIRD < 1)

with DAG('d'):
    FileSensor(task_id='wait', filepath='$ROOT/dags/inbox/*.py') >> save() >> use()
";
    let pitot = project(code).file("dags/inbox/upload.py", &python("note('the upload was run')")).start().await;
    let run_id = pitot.trigger("d", json!({})).await;
    pitot.wait_for_run("d", &run_id, "success").await;

    assert_eq!(pitot.lines("out"), ["raise SystemExit(7) True"]);
    assert!(!pitot.path("dags/saved.yaml").exists());
}
