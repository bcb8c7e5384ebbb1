//! Where tasks start, and what becomes of the files that they save there.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use pitot_integration_tests::{Pitot, eventually};
use serde_json::json;

use super::support::{run_to, wait_for_end};

#[tokio::test]
async fn nothing_that_a_task_saves_is_loaded_run_or_imported() {
    let yaml = r#"
dag: d
tasks:
  save:
    bash: |
      set -e
      for name in orders.yml sql/orders.yml main.yaml tables.json; do cp landing/upload "$name"; done
      for name in helpers.py json.py linecache.py; do echo 'raise SystemExit(7)' > "$name"; done
      echo 'exit 7' > load.sh
      rm sql/q.sql && echo saved > sql/q.sql
  shell: {after: save, bash: ./load.sh}
  script: {after: save, exec: [python3, script.py]}
  function: {after: save, python: script.py:answer}
  query: {after: save, bash: cat sql/q.sql}
  handed: {after: save, bash: cmp orders.yml landing/upload && echo same}
---
for_each: {file: tables.json}
dag: load_${{ item }}
tasks: {t: {empty: true}}
"#;
    let script = "import json, helpers\ndef answer():\n    return helpers.WORD\nprint(answer())\n";
    let pitot = Pitot::builder()
        .dags(yaml)
        .file("dags/landing/upload", "dag: upload\ntasks: {t: {empty: true}}")
        .file("dags/tables.json", r#"["orders"]"#)
        .file("dags/load.sh", "#!/bin/sh\necho own")
        .file("dags/helpers.py", "WORD = 'own'")
        .file("dags/script.py", script)
        .file("dags/sql/q.sql", "own")
        .start()
        .await;

    let tasks = run_to(&pitot, "d", "success").await["tasks"].take();
    for task in ["shell", "script", "function", "query"] {
        assert_eq!(tasks[task]["output"], "own", "{task}");
    }
    assert_eq!(tasks["handed"]["output"], "same");
    let report = pitot.cli(&["check", "dags", "--json"]).await.success().json();
    assert_eq!(report["dags"], 2);
    assert_eq!(pitot.read("dags/main.yaml"), yaml);
    assert!(!pitot.path("dags/json.py").exists());
}

#[tokio::test]
async fn the_next_task_sees_edits_and_what_earlier_tasks_saved() {
    let yaml = "dag: d\ntasks: {t: {bash: 'source ../lib.sh; ./say.sh >> said; echo $WORD $(cat said) *.sh'}}";
    let builder = Pitot::builder().file("dags/team/d.yaml", yaml).file("dags/lib.sh", "WORD=heard");
    let mut pitot = builder.file("dags/team/say.sh", "#!/bin/sh\necho one").file("dags/team/old.sh", "").start().await;
    assert_eq!(run_to(&pitot, "d", "success").await["tasks"]["t"]["output"], "heard one old.sh say.sh");

    pitot.write("dags/team/say.sh", "#!/bin/sh\necho two");
    assert_eq!(run_to(&pitot, "d", "success").await["tasks"]["t"]["output"], "heard one two old.sh say.sh");

    pitot.remove("dags/team/old.sh");
    pitot.restart().await;
    assert_eq!(run_to(&pitot, "d", "success").await["tasks"]["t"]["output"], "heard one two two say.sh");
}

#[tokio::test]
async fn a_task_reaches_awaited_folders_and_whatever_it_names() {
    let yaml = r#"
dag: d
default_args: {poke_interval: 50ms}
tasks:
  write: {bash: 'touch inbox/a flag ../beside/b "$PITOT_DAG_FOLDER/named" && mkdir -p new/below && touch new/below/c'}
  in_place: {bash: touch here, cwd: .}
  wait: {wait_file: {path: [inbox/a, flag, new/below/c]}}
"#;
    let pitot = Pitot::builder().dags(yaml).file("dags/inbox/.keep", "").file("beside/.keep", "").start().await;
    run_to(&pitot, "d", "success").await;
    for path in ["beside/b", "dags/named", "dags/here"] {
        assert!(pitot.path(path).is_file(), "{path}");
    }
}

#[tokio::test]
async fn a_run_waits_while_its_dags_folder_cannot_be_read() {
    let pitot = Pitot::builder().unprivileged().dags("dag: d\ntasks: {t: {bash: 'true'}}").start().await;
    let set_mode = |mode| fs::set_permissions(pitot.path("dags"), Permissions::from_mode(mode)).unwrap();
    set_mode(0o000);
    let run_id = pitot.trigger("d", json!({"run_id": "r"})).await;
    let why = format!("{}/why?run_id={run_id}", pitot.dag_path("d"));
    let tells = async || pitot.get(&why).await.body.to_string().contains("cannot read the DAG's folder").then_some(());
    eventually("the cause to be shown", tells).await;

    set_mode(0o755);
    assert_eq!(wait_for_end(&pitot, "d", &run_id, "success").await["tasks"]["t"]["try"], 1);
}
