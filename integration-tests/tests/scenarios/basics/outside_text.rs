//! Outside text in the commands of `bash`, `exec` and `wait_command`.

use pitot_integration_tests::Pitot;
use serde_json::json;

use super::support::{assert_mentions, text, wait_for_end};

#[tokio::test]
async fn text_with_syntax_reaches_a_script_and_never_runs() {
    let yaml = r#"
dag: load
default_args: {env: {KEY: "{{ dag_run.conf.key }}"}}
tasks:
  in_a_script: {bash: "./load.sh {{ dag_run.conf.key }}"}
  in_an_argument: {exec: [sh, load.sh, "{{ dag_run.conf.key }}"]}
  in_a_variable: {exec: [bash, -c, './load.sh "$KEY"']}
  shell: {exec: [bash, -c, "echo {{ dag_run.conf.key }}"]}
  interpreter: {exec: [python3, -c, "print('{{ dag_run.conf.key }}')"]}
  client: {exec: [sqlite3, a.db, "select '{{ dag_run.conf.key }}'"]}
  piped: {bash: "echo echo {{ dag_run.conf.key }} | sh"}
  evaluated: {bash: 'eval "echo $KEY"'}
  awaited: {wait_command: 'bash -c "echo $KEY"'}
"#;
    let load = "#!/bin/sh\nprintf '[%s]' \"$@\"";
    let pitot = Pitot::builder().dags(yaml).file("dags/load.sh", load).start().await;
    let key = format!("it's (1) $(touch {})", pitot.path("marker").display());

    let run_id = pitot.trigger("load", json!({"conf": {"key": key}})).await;
    let tasks = wait_for_end(&pitot, "load", &run_id, "failed").await["tasks"].take();

    for task in ["in_a_script", "in_an_argument", "in_a_variable"] {
        assert_eq!(tasks[task]["output"], format!("[{key}]"), "{task}");
    }
    for task in ["shell", "interpreter", "client", "piped", "evaluated", "awaited"] {
        assert_eq!(tasks[task]["state"], "failed", "{task}");
        assert_mentions(text(&tasks[task]["note"]), &["outside text", "./load.sh", "`env:`"]);
    }
    assert!(!pitot.path("marker").exists());
}
