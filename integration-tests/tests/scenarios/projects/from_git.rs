//! A team deploys by pushing a commit, and nothing that is running notices.

use pitot_integration_tests::{GitRemote, Pitot, Shape, StubHttp, eventually};
use serde_json::{Value, json};

use super::{checkouts, problems, wait_for_checkouts};
use crate::cluster::support::Cluster;

const DAG: &str = r#"
dag: load
max_active_runs: unlimited
tasks:
  hold: {bash: '"$TEST_ROOT/gate" hold'}
  script: {after: hold, bash: ./show.sh}
"#;

fn script(version: &str) -> String {
    format!("#!/bin/bash\necho {version} $(cat ../shared.txt)\n")
}

fn push(remote: &GitRemote, version: &str) -> String {
    remote.commit(&[("dags/load.yaml", DAG), ("dags/show.sh", &script(version)), ("shared.txt", version)])
}

fn settings(remote: &GitRemote) -> String {
    remote.table("sales") + "env = { TEST_ROOT = \"$ROOT\" }\n"
}

fn commit_and_output(run: &Value) -> (&str, &str) {
    (run["commit"].as_str().unwrap(), run["tasks"]["script"]["output"].as_str().unwrap())
}

async fn run_to_its_end(pitot: &Pitot) -> Value {
    pitot.wait_for_run("load", &pitot.trigger("load", json!({})).await, "success").await
}

#[tokio::test]
async fn a_run_stays_on_its_commit_until_it_is_cleared_and_old_checkouts_go() {
    let remote = GitRemote::start();
    let first = push(&remote, "one");
    let pitot = Pitot::builder().file("pitot.toml", &settings(&remote)).start().await;
    assert_eq!(pitot.get(&pitot.dag_path("load")).await.success().body["project"], "sales");
    let early = pitot.trigger("load", json!({})).await;
    pitot.gate("hold").wait_for_arrivals(1).await;

    let unused = push(&remote, "two");
    pitot.wait_for_commit("sales", &unused).await;
    let latest = push(&remote, "three");
    pitot.wait_for_commit("sales", &latest).await;
    wait_for_checkouts(&pitot, "sales", &[&first, &latest]).await;
    pitot.gate("hold").open();
    assert_eq!(commit_and_output(&pitot.wait_for_run("load", &early, "success").await), (&*first, "one one"));
    assert_eq!(commit_and_output(&run_to_its_end(&pitot).await), (&*latest, "three three"));
    wait_for_checkouts(&pitot, "sales", &[&latest]).await;

    // The old commit comes back from the repository, although the remote's history no longer has it.
    remote.git(&["checkout", "--orphan", "rewritten"]);
    remote.git(&["branch", "--move", "--force", "main"]);
    let rewritten = push(&remote, "four");
    pitot.wait_for_commit("sales", &rewritten).await;
    pitot.cli(&["runs", "clear", "load", &early, "--latest-version=false"]).await.success();
    assert_eq!(commit_and_output(&pitot.wait_for_run("load", &early, "success").await), (&*first, "one one"));
    pitot.cli(&["runs", "clear", "load", &early]).await.success();
    assert_eq!(commit_and_output(&pitot.wait_for_run("load", &early, "success").await), (&*rewritten, "four four"));
}

#[tokio::test]
async fn a_run_keeps_its_dag_folder_when_a_commit_and_the_settings_move_it() {
    let remote = GitRemote::start();
    let first = push(&remote, "one");
    let mut pitot = Pitot::builder().file("pitot.toml", &settings(&remote)).start().await;
    let early = pitot.trigger("load", json!({})).await;
    pitot.gate("hold").wait_for_arrivals(1).await;

    remote.git(&["mv", "dags", "pipelines"]);
    let calls_python = DAG.to_owned() + "  call: {python: {file: jobs.py, function: main}}\n";
    let files = [
        ("pipelines/show.sh", &*script("two")),
        ("pipelines/jobs.py", "def main(): pass\n"),
        ("pipelines/load.yaml", &calls_python),
    ];
    let moved = remote.commit(&files);
    pitot.wait_until_project("sales", "a refusal", |project| project["refused_commit"] == moved).await;
    pitot.write("pitot.toml", &(settings(&remote) + "dags = \"pipelines\"\n"));
    pitot.cli(&["restart"]).await.success();
    pitot.wait_for_commit("sales", &moved).await;
    pitot.gate("hold").open();
    assert_eq!(commit_and_output(&pitot.wait_for_run("load", &early, "success").await), (&*first, "one one"));
    assert_eq!(commit_and_output(&run_to_its_end(&pitot).await), (&*moved, "two one"));

    remote.git(&["rm", "pipelines/jobs.py"]);
    let lacking = remote.commit(&[]);
    pitot.wait_until_project("sales", "a refusal", |project| project["refused_commit"] == lacking).await;
    assert!(pitot.terminate().await.success());
}

#[tokio::test]
async fn a_clear_runs_the_commit_that_was_just_pushed_whatever_the_poll_interval() {
    let remote = GitRemote::start();
    push(&remote, "one");
    let pitot = Pitot::builder().file("pitot.toml", &settings(&remote).replace("200ms", "1h")).start().await;
    pitot.gate("hold").open();
    let run = run_to_its_end(&pitot).await;
    let run_id = run["run_id"].as_str().unwrap();

    let fixed = push(&remote, "two");
    pitot.cli(&["runs", "clear", "load", run_id]).await.success();
    assert_eq!(commit_and_output(&pitot.wait_for_run("load", run_id, "success").await), (&*fixed, "two two"));
}

#[tokio::test]
async fn a_broken_commit_is_refused_whole_and_health_a_metric_and_an_alert_say_so() {
    let remote = GitRemote::start();
    let hook = StubHttp::start();
    // A file that was broken from the start holds up no later commit.
    remote.commit(&[("dags/old.yaml", "dag: old\ntasks: 3\n")]);
    let good = push(&remote, "one");
    let alert = format!("on_failure = {{ webhook = {{ url = \"{}\" }} }}\n", hook.url());
    let mut pitot = Pitot::builder().file("pitot.toml", &(settings(&remote) + &alert)).start().await;
    pitot.gate("hold").open();
    assert_eq!(pitot.metric(r#"pitot_project_broken_files{project="sales"}"#).await, 1.0);

    let broken =
        remote.commit(&[("dags/show.sh", &script("two")), ("dags/new.yaml", "dag: new\ntasks: {a: {bsh: x}}\n")]);
    let project = pitot.wait_until_project("sales", "a refusal", |project| project["refused_commit"] == broken).await;
    assert_eq!(project["commit"], good);
    let sent = hook.wait_for_requests(1).await[0].json();
    assert_eq!(sent["kind"], "deploy");
    assert!(sent["message"].as_str().unwrap().contains("it breaks new.yaml"), "{sent}");
    assert!(pitot.get("/healthz").await.success().body["message"].as_str().unwrap().starts_with("degraded"));
    assert!(pitot.get("/api/v1/status").await.body["troubles"][0].as_str().unwrap().contains("new.yaml"));
    assert_eq!(pitot.metric(r#"pitot_project_stuck{project="sales"}"#).await, 1.0);
    assert!(
        problems(&pitot).await.iter().any(|problem| problem["file"] == "new.yaml" && problem["project"] == "sales")
    );

    pitot.restart().await;
    assert_eq!(commit_and_output(&run_to_its_end(&pitot).await), (&*good, "one one"));
    let mended = remote.commit(&[("dags/new.yaml", "dag: new\ntasks: {a: {bash: x}}\n")]);
    assert_eq!(pitot.wait_for_commit("sales", &mended).await["trouble"], Value::Null);
    assert_eq!(commit_and_output(&run_to_its_end(&pitot).await), (&*mended, "two one"));
    assert_eq!(pitot.get("/healthz").await.success().body["message"], "ok");
    assert_eq!(hook.requests().len(), 1);
}

#[tokio::test]
async fn an_outage_of_the_remote_stops_no_run_and_its_password_shows_nowhere() {
    let mut remote = GitRemote::start();
    let commit = push(&remote, "one");
    let leak = "dag: leak\ntasks: {a: {bash: 'env; cat $TEST_ROOT/pitot.toml'}}\n";
    let mut pitot =
        Pitot::builder().dags(leak).env("TEST_ROOT", "$ROOT").file("pitot.toml", &settings(&remote)).start().await;
    pitot.gate("hold").open();

    remote.server.stop().await;
    let project = pitot.wait_until_project("sales", "an outage", |project| project["trouble"].is_string()).await;
    assert!(project["trouble"].as_str().unwrap().starts_with("cannot fetch main from http://127.0.0.1"), "{project}");
    pitot.crash_and_restart().await;
    assert_eq!(commit_and_output(&run_to_its_end(&pitot).await), (&*commit, "one one"));

    remote.server.resume();
    let later = push(&remote, "two");
    assert_eq!(pitot.wait_for_commit("sales", &later).await["trouble"], Value::Null);

    let run_id = pitot.trigger("leak", json!({})).await;
    pitot.wait_for_run("leak", &run_id, "success").await;
    let shown = [
        pitot.log(),
        project.to_string(),
        pitot.cli(&["projects"]).await.success().text(),
        pitot.logs("leak", &run_id, "a").await,
    ];
    assert!(shown.iter().all(|text| !text.contains(GitRemote::PASSWORD)), "{shown:#?}");
    let mut search = std::process::Command::new("grep");
    let found = search.args(["-rl", GitRemote::PASSWORD]).arg(pitot.path("state")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
}

#[tokio::test]
async fn the_roles_of_a_cluster_fetch_for_themselves_and_a_new_leader_keeps_the_commit_in_force() {
    let mut remote = GitRemote::start();
    let first = push(&remote, "one");
    let own_state =
        |role: pitot_integration_tests::PitotBuilder, name: &str| role.flag("--state", &format!("$ROOT/{name}"));
    let shared = |home: pitot_integration_tests::PitotBuilder| {
        home.file("pitot.toml", &settings(&remote))
            .env("PITOT_SECRET_KEY", "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=")
    };
    let mut cluster = Cluster::prepared(shared, |scheduler| own_state(scheduler, "leader")).await;
    cluster.gate("hold").open();
    // This standby reads the first commit, and does not fetch again.
    cluster.write("standby.toml", &settings(&remote).replace("200ms", "1h"));
    let standby = own_state(cluster.role("scheduler"), "standby").flag("--config", "standby.toml").start().await;
    standby.wait_for_log("standing by").await;
    cluster.wait_for_commit("sales", &first).await;
    let second = push(&remote, "two");
    cluster.wait_for_commit("sales", &second).await;

    // A worker that comes during an outage has no files, so its task waits.
    remote.server.stop().await;
    assert!(cluster.scheduler.terminate().await.success());
    standby.wait_for_log("this scheduler leads").await;
    let worker = own_state(cluster.role("worker"), "worker").start().await;
    let run_id = cluster.trigger("load", json!({})).await;
    let waits_for_files =
        |run: &Value| run["tasks"]["hold"]["note"].as_str().is_some_and(|note| note.contains("cannot fetch"));
    let run = cluster.wait_until_run("load", &run_id, "a task that waits for its files", waits_for_files).await;
    assert_eq!(run["commit"], second);

    remote.server.resume();
    assert_eq!(commit_and_output(&cluster.wait_for_run("load", &run_id, "success").await), (&*second, "two two"));
    assert_eq!(checkouts(&worker, "worker/worker-1", "sales"), [second]);
}

#[tokio::test]
async fn a_relative_path_for_data_is_refused_and_an_absolute_one_works() {
    let remote = GitRemote::start();
    let mut pitot =
        Shape::embedded().pitot().file("pitot.toml", &remote.table("sales")).file("inbox/a.csv", "1").build();
    let dags = format!(
        "dataset: landed\nwatch: {{file: {}/*.csv, existing: emit}}\n---\n\
         dag: load\ntriggered_by: landed\ntasks: {{a: {{wait_file: '{{{{ \"flag\" }}}}'}}}}\n",
        pitot.path("inbox").display()
    );
    remote.commit(&[("dags/load.yaml", &dags), ("dags/near.yaml", "dataset: near\nwatch: {file: inbox/*.csv}\n")]);
    let checked = pitot.cli(&["check"]).await.exit_code(1).text();
    assert!(checked.contains("[sales] near.yaml:2:") && checked.contains("give an absolute path"), "{checked}");

    pitot.start().await;
    let run = &pitot.wait_for_runs("load", 1, "failed").await[0];
    let run = pitot.run("load", run["run_id"].as_str().unwrap()).await;
    assert!(run["tasks"]["a"]["note"].as_str().unwrap().contains("give an absolute path"), "{run}");
}

#[tokio::test]
async fn a_remote_that_never_answers_holds_up_no_other_project() {
    let remote = GitRemote::start();
    let commit = push(&remote, "one");
    let own = "dag: own\ntasks: {a: {bash: 'true'}}\n";
    let mut pitot = Pitot::builder().dags(own).file("pitot.toml", &settings(&remote)).start().await;
    pitot.gate("hold").open();
    remote.server.stall();
    remote.server.take_requests();
    pitot.restart().await;
    eventually("a fetch that hangs", async || remote.server.requests().pop()).await;

    pitot.wait_for_run("own", &pitot.trigger("own", json!({})).await, "success").await;
    assert_eq!(commit_and_output(&run_to_its_end(&pitot).await), (&*commit, "one one"));
}
