//! Projects in folders: what they share, what each has to itself, and what a move does.

use pitot_integration_tests::{Pitot, Shape, eventually};
use serde_json::{Value, json};

use super::problems;
use crate::cluster::support::Cluster;

const SETTINGS: &str = r#"
[projects.sales]
dags = "sales"
env = { TEAM = "sales", PORT = 5432, LIB = "${PITOT_DAG_FOLDER}/lib" }

[projects.finance]
dags = "finance"
"#;

#[tokio::test]
async fn datasets_and_waits_cross_projects_and_variables_do_not() {
    let sales = "dag: sell\ntasks: {a: {bash: 'echo $TEAM $PORT $LIB {{ dag.folder }}', outlets: [orders]}}\n";
    let finance = "dag: book\ntriggered_by: orders\n\
                   tasks:\n  sold: {wait_task: {dag: sell, match: latest}}\n  a: {after: sold, bash: 'echo ${TEAM-none}'}\n";
    let builder = Pitot::builder().file("pitot.toml", SETTINGS).file("sales/daily/sell.yaml", sales);
    let pitot = builder.file("finance/book.yaml", finance).start().await;
    assert_eq!(problems(&pitot).await, [] as [Value; 0]);
    assert_eq!(pitot.cli(&["check", "--json"]).await.success().json()["warnings"], 0);

    let sold = pitot.wait_for_run("sell", &pitot.trigger("sell", json!({})).await, "success").await;
    let folder = pitot.path("sales").display().to_string();
    let expected = format!("sales 5432 {folder}/lib {folder}/daily");
    assert_eq!((&sold["tasks"]["a"]["output"], &sold["commit"]), (&json!(expected), &Value::Null));
    let booked = &pitot.wait_for_runs("book", 1, "success").await[0];
    assert_eq!(pitot.run("book", booked["run_id"].as_str().unwrap()).await["tasks"]["a"]["output"], "none");

    let listed = pitot.get("/api/v1/dags?project=finance").await.success().body;
    assert_eq!(Vec::from_iter(listed["items"].as_array().unwrap().iter().map(|dag| &dag["dag"])), ["book"]);
    assert!(pitot.cli(&["tasks", "run", "sell", "a", "--project", "sales"]).await.success().text().contains(&expected));
}

#[tokio::test]
async fn a_project_cannot_take_over_the_dag_of_another() {
    let dag = |word: &str| format!("dag: load\ntasks: {{a: {{bash: echo {word}}}}}\n");
    let builder = Pitot::builder().file("pitot.toml", SETTINGS).file("finance/.keep", "");
    let mut pitot = builder.file("sales/load.yaml", &dag("sales")).start().await;
    pitot.write("finance/load.yaml", &dag("finance"));
    let clash =
        eventually("the clash", async || problems(&pitot).await.into_iter().find(|it| it["project"] == "finance"))
            .await;
    assert_eq!(clash["message"], "the DAG `load` is also defined in load.yaml of the project sales");

    pitot.restart().await;
    let run = pitot.wait_for_run("load", &pitot.trigger("load", json!({})).await, "success").await;
    assert_eq!(run["tasks"]["a"]["output"], "sales");
}

#[tokio::test]
async fn a_folder_that_one_project_watches_is_data_for_the_project_that_holds_it() {
    let builder = Pitot::builder().file("pitot.toml", SETTINGS).file("finance/inbox/.keep", "");
    let watch = "dataset: landed\nwatch: {file: $ROOT/finance/inbox/*}\n---\ndag: load\ntriggered_by: landed\ntasks: {a: {empty: true}}\n";
    let pitot = builder.file("sales/watch.yaml", watch).start().await;
    pitot.write("finance/inbox/planted.yaml", "dag: planted\ntasks: {a: {bash: 'true'}}\n");
    pitot.write("finance/later.yaml", "dag: later\ntasks: {a: {empty: true}}\n");
    pitot.wait_for_runs("later", 0, "success").await;
    assert_eq!(pitot.get(&pitot.dag_path("planted")).await.status, 404);
}

#[tokio::test]
async fn a_run_and_a_watch_go_on_after_the_dag_folder_has_moved() {
    let dags = "dataset: landed\nwatch: {file: inbox/*.csv}\n---\n\
                dag: load\ntriggered_by: landed\nmax_active_runs: unlimited\ntasks:\n\
                \x20 save: {bash: 'echo saved > {{ run_id }}.txt'}\n\
                \x20 flag: {after: save, wait_file: flags/go, poke_interval: 100ms}\n\
                \x20 show: {after: flag, bash: './show.sh {{ run_id }}.txt'}\n";
    let builder =
        Pitot::builder().file("dags/sub/load.yaml", dags).file("dags/sub/show.sh", "#!/bin/bash\ncat \"$1\"\n");
    let mut pitot = builder.file("dags/sub/inbox/.keep", "").start().await;
    pitot.write("dags/sub/inbox/1.csv", "1");
    let run_id = pitot.wait_for_runs("load", 1, "running").await[0]["run_id"].as_str().unwrap().to_owned();
    let before = pitot.wait_for_task("load", &run_id, "flag", "deferred").await;
    assert!(pitot.terminate().await.success());

    std::fs::create_dir(pitot.path("moved")).unwrap();
    std::fs::rename(pitot.path("dags"), pitot.path("moved/dags")).unwrap();
    pitot.write("moved/dags/sub/inbox/2.csv", "2");
    pitot.write("moved/dags/sub/flags/go", "");
    let moved = pitot.role("up").flag("--dags", "$ROOT/moved/dags").start().await;
    assert_eq!(moved.wait_for_run("load", &run_id, "success").await["tasks"]["show"]["output"], "saved");
    let runs = moved.wait_for_runs("load", 2, "success").await;
    assert_eq!(Vec::from_iter(runs.iter().map(|run| &run["version"])), [&before["version"]; 2]);
}

#[tokio::test]
async fn a_worker_uses_its_own_dag_folder_or_else_that_of_the_scheduler() {
    let cluster = Cluster::start("dag: load\ntasks: {a: {bash: cat where.txt}}\n").await;
    cluster.write("dags/where.txt", "beside the scheduler");
    cluster.write("copy/where.txt", "in a copy");
    let workers = [cluster.role("worker").without_dags_flag(), cluster.role("worker").flag("--dags", "$ROOT/copy")];
    for (worker, expected) in workers.into_iter().zip(["beside the scheduler", "in a copy"]) {
        let mut worker = worker.start().await;
        let run = cluster.wait_for_run("load", &cluster.trigger("load", json!({})).await, "success").await;
        assert_eq!(run["tasks"]["a"]["output"], expected);
        assert!(worker.terminate().await.success());
    }
}

#[tokio::test]
async fn a_mistake_in_a_project_is_named_and_no_password_is_repeated() {
    let pitot = Shape::embedded().pitot().file("dags/inner/.keep", "").build();
    for (table, expected) in [
        ("[projects.a]\npython = 'python3'", "project a: it needs `dags`"),
        ("[projects.a]\ndags = 'nowhere'", "project a: there is no DAG folder"),
        ("[projects.a]\ndags = 'dags/inner'", "overlap"),
        ("[projects.a]\ngit = 'x'\npython = 'no/python'", "project a: python: there is no file"),
        ("[projects.a]\ndags = 'x'\nref = 'main'", "go with `git`"),
        ("[projects.a]\ngit = 'x'\ndags = '../up'", "a path in the repository"),
        ("[projects.a]\ngit = 'x'\nref = 'a:b'", "no branch, tag or commit"),
        ("[projects.a]\ngit = 'x'\npoll_interval = 30", "write it with a unit"),
        ("[projects.a]\ngit = 'x'\non_failure = { slak = {} }", "on_failure"),
        ("[projects.a]\ngit = 'https://me:hunter/2@127.0.0.1/a.git'", "percent-encode"),
        ("[projects.a]\ngit = 'x'\nenv = { AIRFLOW_CONN_DB = 'postgres://me:hunter@db' }", "shared by all projects"),
        ("[projects.'a b']\ngit = 'x'", "letters, digits"),
        ("[projects.default]\ngit = 'x'", "leave one of them out"),
    ] {
        pitot.write("pitot.toml", table);
        let said = pitot.cli(&["up", "--dags", "dags", "--listen", "127.0.0.1:0"]).await.exit_code(1).text();
        assert!(said.contains(expected) && !said.contains("hunter"), "{table}\n{said}");
    }
}
