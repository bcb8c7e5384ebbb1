//! Which files are loaded, what their processes share, and what a restart remembers of them.

use pitot_integration_tests::{Pitot, eventually_ok};
use serde_json::{Value, json};

use super::daily::{FOR_BOTH, on_both};
use super::support::*;

/// Returns a file whose DAG has one task for each item of a Python expression. `code` runs before.
fn dag_with_tasks(id: &str, code: &str, tasks: &str) -> String {
    let body = format!("for name in {tasks}:\n        BashOperator(task_id=name, bash_command='true')");
    format!("{FOR_BOTH}{code}\nwith DAG('{id}', schedule=None):\n    {body}\n")
}

/// Returns the ids of each DAG's tasks, as `pitot check` finds them.
async fn checked(pitot: &Pitot) -> Value {
    let report = pitot.json("check dags").await;
    list(&report["airflow"]).iter().map(|dag| (text(&dag["dag"]), column(list(&dag["tasks"]), "task"))).collect()
}

#[tokio::test]
async fn files_are_chosen_by_the_rules_of_the_installed_airflow() {
    let [three, two] = on_both("").map(|builder| {
        builder
            .file("dags/.airflowignore", "*_old.py\n^legacy_\\d+  # from before\n")
            .file("dags/orders_old.py", &dag_with_tasks("old", "", "'t'"))
            .file("dags/legacy_1.py", &dag_with_tasks("legacy", "", "'t'"))
            .file("dags/factory.py", &format!("{FOR_BOTH}def make(id):\n    return DAG(id, schedule=None)"))
            .file("dags/by_asset.py", "# An Airflow asset\nimport factory\nmade = factory.make('by_word')")
            .file("dags/silent.py", "import factory\nmade = factory.make('silent')")
            .build()
    });
    assert_eq!(checked(&three).await, json!({"by_word": [], "legacy": ["t"]}));
    assert_eq!(checked(&two).await, json!({"old": ["t"]}));

    two.write("airflow.cfg", "[core]\ndag_ignore_file_syntax = glob\ndag_discovery_safe_mode = False");
    assert_eq!(checked(&two).await, json!({"by_word": [], "legacy": ["t"], "silent": []}));
}

#[tokio::test]
async fn the_files_of_a_large_folder_share_processes_but_not_their_changes() {
    let tasks = "[*team.NAMES, os.environ.get('MARK', 'unset'), getattr(json, 'MARK', 'unpatched')]";
    let changes =
        ["names = team.NAMES\nnames.append('more')", "os.environ['MARK'] = 'set'", "json.MARK = 'patched'", ""];
    let expected = [
        json!(["more", "own", "unpatched", "unset"]),
        json!(["own", "set", "unpatched"]),
        json!(["own", "patched", "unset"]),
        json!(["own", "unpatched", "unset"]),
    ];
    for builder in on_both("") {
        let pitot = builder.file("dags/team.py", "NAMES = ['own']").build();
        for number in 0..24 {
            let code = format!("import json, team\n{NOTE}note(os.getpid())\n{}", changes[number % 4]);
            pitot.write(&format!("dags/d{number}.py"), &dag_with_tasks(&format!("d{number}"), &code, tasks));
        }

        let found = checked(&pitot).await;
        for number in 0..24 {
            let tasks = sorted(list(&found[format!("d{number}")]).iter().map(text));
            assert_eq!(json!(tasks), expected[number % 4], "d{number}");
        }
        assert_eq!(pitot.lines("out").len(), 24, "each file is run once");
    }
}

#[tokio::test]
async fn an_error_that_comes_only_from_sharing_a_process_is_not_reported() {
    let registry = "NAMES = []\ndef register(name):\n    assert name not in NAMES\n    NAMES.append(name)";
    let pitot = with_airflow(Pitot::builder())
        .env("PYTHONPATH", "$ROOT/site-packages")
        .file("site-packages/registry.py", registry)
        .build();
    for number in 0..18 {
        let code = if number % 2 == 0 { "from registry import register\nregister('same')" } else { "1 / 0" };
        pitot.write(&format!("dags/d{number}.py"), &dag_with_tasks(&format!("d{number}"), code, "'t'"));
    }

    let report = pitot.exec("check dags --json").await.exit_code(1).json();
    assert_eq!(json!([report["dags"], report["errors"]]), json!([9, 9]));
    assert_mentions(text(&report["problems"][8]["message"]), &["ZeroDivisionError"]);
}

#[tokio::test]
async fn libraries_are_preloaded_unless_forks_cannot_share_them_and_edits_take_effect() {
    let code = "
import plain, threaded, dated, helper, plugin
with DAG('d', schedule=None):
    @task
    def look():
        return {
            'preloaded': [one.__name__ for one in (plain, threaded, dated) if one.PID != os.getpid()],
            'alive': threaded.THREAD.is_alive(), 'random': plain.RANDOM.random(), 'words': [helper.WORD, plugin.WORD],
        }
    look()
";
    let prepared = dag_with_tasks("prepared", "os.environ['MODE'] = 'chosen'\nimport plain", "[plain.MODE]");
    let library = |code: &str| format!("import datetime, os, random, threading\nPID = os.getpid()\n{code}");
    let thread = "THREAD = threading.Thread(target=threading.Event().wait, daemon=True)\nTHREAD.start()";
    for builder in on_both(code) {
        let pitot = builder
            .env("PYTHONPATH", "$ROOT/site-packages")
            .file("site-packages/plain.py", &library("RANDOM = random.Random()\nMODE = os.getenv('MODE', 'default')"))
            .file("site-packages/threaded.py", &library(thread))
            .file("site-packages/dated.py", &library("TODAY = datetime.date.today()"))
            .file("dags/helper.py", "WORD = 'old'")
            .file("plugins/plugin.py", "WORD = 'old'")
            .start()
            .await;
        let look = async |run_id: &str| {
            pitot.trigger("d", json!({"run_id": run_id})).await;
            pitot.wait_for_run("d", run_id, "success").await["tasks"]["look"]["output"].clone()
        };
        wait_for_tasks(&pitot, "d", &["look"]).await;

        let first = look("first").await;
        assert_eq!(json!([first["preloaded"], first["alive"]]), json!([["plain"], true]));
        assert_ne!(look("second").await["random"], first["random"]);
        pitot.write("dags/prepared.py", &prepared);
        wait_for_tasks(&pitot, "prepared", &["chosen"]).await;

        pitot.write("dags/helper.py", "WORD = 'new'");
        pitot.write("plugins/plugin.py", "WORD = 'new'");
        assert_eq!(look("third").await["words"], json!(["new", "new"]));
    }
}

#[tokio::test]
async fn a_restart_needs_no_python_for_an_unchanged_file_and_then_reads_it_again() {
    // Pitot cannot see that the file depends on `unseen`, since another process reads it.
    let code = "import helper\nunseen = os.popen('cat $ROOT/unseen').read()\nsecret = Variable.get('api_key')";
    let file = dag_with_tasks("d", code, "[helper.WORD, unseen]").replace("'true'", "f'echo {secret}'");
    let python = pitot_integration_tests::venv_program("python");
    // The fork server waits at a gate, and the quick question about the installation does not.
    let gated = format!(
        "#!/bin/sh\n[ $3 = pitot_airflow ] && [ -e $ROOT/gated ] && $ROOT/gate $(cat $ROOT/gated)\nexec {} \"$@\"",
        python.display()
    );
    let mut pitot = with_airflow(Pitot::builder())
        .file("python", &gated)
        .env("PITOT_PYTHON", "$ROOT/python")
        .env("AIRFLOW_VAR_API_KEY", "a-very-secret-text")
        .file("dags/main.py", &file)
        .file("dags/helper.py", "WORD = 'a'")
        .file("unseen", "x")
        .start()
        .await;
    wait_for_tasks(&pitot, "d", &["a", "x"]).await;
    let kept = Vec::from_iter(std::fs::read_dir(pitot.path("state/descriptions/default")).unwrap().flatten());
    assert_eq!(kept.len(), 1);
    assert!(!std::fs::read_to_string(kept[0].path()).unwrap().contains("a-very-secret-text"));

    pitot.write("unseen", "y");
    pitot.write("gated", "g");
    pitot.restart().await;
    pitot.gate("g").wait_for_arrivals(1).await;
    wait_for_tasks(&pitot, "d", &["a", "x"]).await;
    pitot.gate("g").open();
    wait_for_tasks(&pitot, "d", &["a", "y"]).await;

    // After an edit, the start waits for the file.
    pitot.remove("gated");
    pitot.terminate().await;
    pitot.write("dags/helper.py", "WORD = 'b'");
    pitot.start().await;
    let dag = eventually_ok("the DAG", async || pitot.try_get(&pitot.dag_path("d")).await).await;
    assert_eq!(sorted(list(&dag["tasks"]).iter().map(|task| text(&task["task"]))), ["b", "y"]);
}

#[tokio::test]
async fn a_python_that_is_too_old_is_refused() {
    let pitot = project("DAG('d')")
        .env("PYTHONPATH", "$ROOT/old")
        .file("old/sitecustomize.py", "import sys\nsys.version_info = (3, 8, 0)")
        .build();

    assert_mentions(&pitot.exec("check dags").await.exit_code(1).text(), &["is Python 3.8, but Pitot needs 3.10"]);
}
