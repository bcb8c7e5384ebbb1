//! Scenarios for `wait_file`, which waits for files.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use chrono::Utc;
use pitot_integration_tests::Pitot;
use serde_json::json;

use crate::sources::support::*;

#[tokio::test]
async fn paths_and_globs_are_awaited() {
    let yaml = r#"
dag: files
default_args: {poke_interval: 50ms}
tasks:
  relative: {wait_file: "inbox/{{ ds }}.done"}
  absolute: {wait_file: $ROOT/elsewhere/flag}
  glob: {wait_file: {path: "inbox/*.csv", min_objects: 2, exclude: "**/draft*"}}
  deep: {wait_file: "inbox/**/*.csv"}
  folder: {wait_file: inbox/below}
  outside: {wait_file: "inbox/{{ dag_run.conf.name }}"}
"#;
    let pitot = Pitot::builder().file("dags/team/files.yaml", yaml).start().await;
    let run = Run::start_with(&pitot, "files", json!({"logical_date": "2024-03-01", "conf": {"name": "*.csv"}})).await;
    assert!(run.verdicts().await.values().all(|verdict| verdict == "unmet"));

    pitot.write("dags/team/inbox/2024-03-01.done", "abc");
    let found = run.output("relative").await;
    assert_eq!(found["path"], json!(pitot.path("dags/team/inbox/2024-03-01.done")));
    assert_eq!(found["size"], 3);
    pitot.write("elsewhere/flag", "");
    run.output("absolute").await;

    pitot.write("dags/team/inbox/below/deep.csv", "");
    assert_eq!(run.output("deep").await["keys"], json!(["inbox/below/deep.csv"]));
    run.output("folder").await;
    pitot.write("dags/team/inbox/draft.csv", "");
    pitot.write("dags/team/inbox/a.csv", "");
    assert_mentions(text(&run.still_unmet("glob").await["last_seen"]), &["1 of 2"]);
    run.still_unmet("outside").await;

    pitot.write("dags/team/inbox/*.csv", "");
    assert_eq!(run.output("glob").await["keys"], json!(["inbox/*.csv", "inbox/a.csv"]));
    assert_eq!(run.output("outside").await["keys"], json!(["inbox/*.csv"]));
}

#[tokio::test]
async fn a_file_must_be_new_large_and_quiet_enough() {
    let yaml = "
dag: files
tasks:
  export:
    wait_file: {path: $ROOT/export.csv, newer_than: 1h, min_size: 3, quiet_for: 300ms}
    poke_interval: 50ms
";
    let pitot = Pitot::builder().dags(yaml).file("export.csv", "yesterday").start().await;
    let yesterday = SystemTime::now() - Duration::from_secs(86_400);
    File::open(pitot.path("export.csv")).unwrap().set_modified(yesterday).unwrap();
    let run = Run::start(&pitot, "files").await;
    run.sees("export", "dates from").await;
    pitot.write("export.csv", "a");
    run.sees("export", "has only 1 byte").await;

    let written = Utc::now();
    pitot.write("export.csv", "a,b");
    let export = run.ends("export", "success").await;
    assert!(time(&export["ended_at"]) >= written + Duration::from_millis(300), "written at {written}: {export}");
}

#[tokio::test]
async fn a_subfolder_that_cannot_be_read_is_shown_and_waited_out() {
    let yaml = r#"
dag: files
default_args: {poke_interval: 50ms}
tasks:
  inside: {wait_file: "$ROOT/in/*/*.csv"}
  beside: {wait_file: "$ROOT/in/*/*.json"}
  elsewhere: {wait_file: "$ROOT/in/o*/*.csv"}
"#;
    let builder = Pitot::builder().unprivileged().dags(yaml);
    let pitot = builder.file("in/sub/a.csv", "").file("in/open/a.json", "").start().await;
    let set_mode = |mode| fs::set_permissions(pitot.path("in/sub"), Permissions::from_mode(mode)).unwrap();
    set_mode(0o000);
    let run = Run::start(&pitot, "files").await;
    assert_mentions(text(&run.troubled("inside", "in/sub").await["error"]), &["Permission denied"]);
    run.output("beside").await;
    run.unmet("elsewhere").await;

    set_mode(0o700);
    assert_eq!(run.output("inside").await["name"], "a.csv");
}
