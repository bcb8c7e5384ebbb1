//! Secrets in what Python tasks pass on.

use super::support::*;
use crate::scheduling::secrets::{MARKER, assert_clean, assert_folder_is_clean};

#[tokio::test]
async fn python_passes_secrets_on_and_the_store_holds_none() {
    let code = "
with DAG('d'):
    @task
    def give():
        return {'key': Variable.get('api_key')}
    @task
    def take(given):
        note(given['key'])
    take(give()) >> BashOperator(task_id='baked', bash_command='echo ' + Variable.get('api_key') + ' >> $ROOT/out')
";
    let pitot = project(code).env("PITOT_VAR_API_KEY", MARKER).start().await;

    assert_succeeded(&pitot.run_once("d").await);

    assert_eq!(pitot.lines("out"), [MARKER, MARKER]);
    assert_clean("the XComs", &pitot.get(&pitot.task_path("d", "r", "give")).await.success().text);
    assert_folder_is_clean(&pitot.path("state"));
}
