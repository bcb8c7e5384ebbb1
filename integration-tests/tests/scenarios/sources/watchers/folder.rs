//! Watches of folders.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use chrono::Utc;
use pitot_integration_tests::Pitot;
use serde_json::json;

use crate::sources::support::*;

/// Returns the definition of the dataset `inbox`, which watches `path`.
fn inbox(path: &str, quiet_for: &str, interval: &str) -> String {
    format!("dataset: inbox\nwatch: {{file: {{path: '{path}', quiet_for: {quiet_for}}}, poke_interval: {interval}}}\n")
}

#[tokio::test]
async fn each_version_of_a_file_gives_one_event_across_restarts() {
    let yaml = inbox("inbox/*.csv", "20ms", "50ms");
    let all = yaml.replace("dataset: inbox", "dataset: all").replace("50ms", "50ms, existing: emit, partition: /(.)");
    let builder = Pitot::builder().dags(&yaml).file("dags/all.yaml", &all).file("dags/inbox/old.csv", "");
    clock_passes(Duration::from_millis(20)).await;
    let mut pitot = builder.start().await;
    let watch = Watch::started(&pitot, "inbox").await;
    assert_eq!(Watch::of(&pitot, "all").events(1).await[0]["partition"], "o");

    pitot.write("dags/inbox/a b.csv", "one");
    pitot.write("dags/inbox/a.json", "");
    pitot.write("dags/inbox/below/a.csv", "");
    let extra = watch.events(1).await.remove(0)["extra"].take();
    assert_eq!([&extra["path"], &extra["name"]], [&json!(pitot.path("dags/inbox/a b.csv")), &json!("a b.csv")]);
    pitot.write("dags/inbox/a b.csv", "three");
    watch.assert_extras("size", json!([3, 5])).await;

    pitot.kill9().await;
    pitot.write("dags/inbox/while-down.csv", "a");
    pitot.start().await;
    Watch::of(&pitot, "inbox").assert_extras("size", json!([3, 5, 1])).await;
}

#[tokio::test]
async fn a_file_that_is_held_open_does_not_fire() {
    let mut pitot = Pitot::builder().dags(&inbox("$ROOT/in/", "20ms", "50ms")).start().await;
    fs::create_dir(pitot.path("in")).unwrap();
    let mut file = File::create(pitot.path("in/export")).unwrap();
    file.write_all(b"head").unwrap();
    pitot.write("in/marker", "1");
    Watch::of(&pitot, "inbox").assert_extras("size", json!([1])).await;

    // The new process has had no notification of the write.
    pitot.restart().await;
    pitot.write("in/second marker", "22");
    let watch = Watch::of(&pitot, "inbox");
    watch.assert_extras("size", json!([1, 2])).await;

    file.write_all(b"tail").unwrap();
    drop(file);
    watch.assert_extras("size", json!([1, 2, 8])).await;
}

#[tokio::test]
async fn a_file_written_in_pieces_fires_once_it_is_quiet() {
    const QUIET: Duration = Duration::from_secs(1);
    let pitot = Pitot::builder().dags(&inbox("$ROOT/in/", "1s", "50ms")).start().await;
    fs::create_dir(pitot.path("in")).unwrap();
    let watch = Watch::started(&pitot, "inbox").await;

    let mut begun = Vec::new();
    for _ in 0..8 {
        begun.push(Utc::now());
        File::options().create(true).append(true).open(pitot.path("in/log")).unwrap().write_all(b"x").unwrap();
        clock_passes(QUIET / 5).await;
    }
    watch.events(1).await;
    clock_passes(QUIET).await;
    watch.after_a_round().await;

    // Only if this test stalls may a part of the file have been quiet.
    let events = watch.events(1).await;
    for event in &events {
        let size = event["extra"]["size"].as_u64().unwrap() as usize;
        assert!(time(&event["stored_at"]) >= begun[size - 1] + QUIET * 9 / 10, "{begun:?}: {event}");
    }
    assert_eq!(events.iter().filter(|event| event["extra"]["size"] == 8).count(), 1, "{events:?}");
}

#[tokio::test]
async fn renames_and_new_folders_are_noticed_without_polling() {
    let builder = Pitot::builder().dags(&inbox("$ROOT/in/", "20ms", "1h")).file("ready/dt=2/moved", "");
    let mut pitot = builder.file("ready.csv", "").build();
    fs::create_dir(pitot.path("in")).unwrap();
    pitot.start().await;
    let watch = Watch::started(&pitot, "inbox").await;
    let rename = |from: &str, to: &str| fs::rename(pitot.path(from), pitot.path(to)).unwrap();

    fs::write(pitot.path("in/upload.part"), "").unwrap();
    fs::write(pitot.path("in/.upload.a1B2c3"), "").unwrap();
    // This file is older than the watch, but new to the folder.
    rename("ready.csv", "in/ready.csv");
    assert_eq!(watch.extras("name", 1).await, ["ready.csv"]);
    rename("in/upload.part", "in/upload");
    watch.events(2).await;
    pitot.write("in/dt=1/hour=2/made", "");
    watch.events(3).await;
    rename("ready/dt=2", "in/dt=2");
    watch.events(4).await;
    pitot.write("in/dt=2/added", "");

    assert_eq!(watch.extras("name", 5).await, ["ready.csv", "upload", "made", "moved", "added"]);
}

#[tokio::test]
async fn the_folder_itself_may_come_later_or_be_replaced() {
    let pitot = Pitot::builder().dags(&inbox("$ROOT/in/*", "20ms", "50ms")).file("first/a", "").start().await;
    let watch = Watch::of(&pitot, "inbox");
    watch.broken("does not exist").await;

    fs::rename(pitot.path("first"), pitot.path("in")).unwrap();
    watch.assert_extras("name", json!(["a"])).await;
    fs::remove_dir_all(pitot.path("in")).unwrap();
    watch.broken("does not exist").await;
    pitot.write("in/b", "");
    watch.assert_extras("name", json!(["a", "b"])).await;
}

/// A file stands in the folder's place, since permissions do not stop root.
#[tokio::test]
async fn a_folder_that_cannot_be_read_breaks_its_watch_until_it_can() {
    let pitot = Pitot::builder().dags(&inbox("$ROOT/in/*", "20ms", "1h")).file("in", "").start().await;
    let watch = Watch::of(&pitot, "inbox");
    assert_mentions(text(&watch.broken("cannot read the folder").await["error"]), &["Not a directory"]);

    fs::remove_file(pitot.path("in")).unwrap();
    pitot.write("in/a", "");

    assert_eq!(watch.extras("name", 1).await, ["a"]);
    Watch::started(&pitot, "inbox").await;
}

#[tokio::test]
async fn a_subfolder_that_cannot_be_read_breaks_the_watch_and_hides_no_other_file() {
    let builder = Pitot::builder().unprivileged().dags(&inbox("$ROOT/in/*/*.csv", "20ms", "50ms"));
    let mut pitot = builder.file("in/sub/old.csv", "").file("in/lost+found/1", "").file("in/.trash/1", "").build();
    let root = pitot.path("in");
    let set_mode = |name: &str, mode| fs::set_permissions(root.join(name), Permissions::from_mode(mode)).unwrap();
    for name in ["sub", "lost+found", ".trash"] {
        set_mode(name, 0o000);
    }
    clock_passes(Duration::from_millis(20)).await;
    pitot.start().await;
    let watch = Watch::of(&pitot, "inbox");
    assert_mentions(text(&watch.broken("in/sub").await["error"]), &["Permission denied"]);

    pitot.write("in/open/a.csv", "");
    assert_eq!(watch.extras("name", 1).await, ["a.csv"]);
    watch.broken("in/sub").await;

    // The file that was there before the watch gives no event, and the other two closed folders do not matter.
    set_mode("sub", 0o700);
    pitot.write("in/sub/b.csv", "");
    watch.assert_extras("name", json!(["a.csv", "b.csv"])).await;

    set_mode("sub", 0o000);
    watch.broken("in/sub").await;
    for name in ["sub", "lost+found", ".trash"] {
        set_mode(name, 0o700);
    }
    watch.assert_extras("name", json!(["a.csv", "b.csv"])).await;
}
