//! Pitot raises its own limit of open files, and leaves that of tasks as it was.

use pitot_integration_tests::{Pitot, venv_program};

use crate::basics::support::{assert_mentions, run_to, text};

#[tokio::test]
async fn pitot_has_the_hard_limit_and_every_kind_of_task_the_soft_one() {
    let yaml = r#"
dag: native
tasks:
  shell: {bash: echo $0 $(ulimit -Sn) $(ulimit -Hn)}
  program: {exec: [sh, -c, ulimit -Sn]}
  function: {python: {file: limits.py, function: soft}}
"#;
    let function = "import resource\ndef soft():\n    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]\n";
    let decorated = "
import resource
from airflow.sdk import DAG, task

with DAG('decorated', is_paused_upon_creation=False):
    @task
    def soft():
        return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    soft()
";
    let builder = Pitot::builder().dags(yaml).file("dags/limits.py", function).file("dags/decorated.py", decorated);
    let pitot =
        builder.env("PITOT_PYTHON", &venv_program("python").to_string_lossy()).file_limits(500, 1000).start().await;

    let limits = std::fs::read_to_string(format!("/proc/{}/limits", pitot.pid())).unwrap();
    let own = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    assert_eq!(Vec::from_iter(own.split_whitespace()), ["1000", "1000", "files"]);

    let tasks = run_to(&pitot, "native", "success").await["tasks"].take();
    assert_eq!(tasks["shell"]["output"], "bash 500 1000");
    assert_eq!(tasks["program"]["output"], "500");
    assert_eq!(tasks["function"]["output"], 500);
    assert_eq!(run_to(&pitot, "decorated", "success").await["tasks"]["soft"]["output"], 500);
}

#[tokio::test]
async fn a_program_that_cannot_start_under_the_original_limit_says_why() {
    let yaml = "
dag: faults
tasks:
  missing: {exec: [./missing]}
  plain: {exec: [./plain.txt]}
  orphan: {exec: [./orphan]}
";
    let builder = Pitot::builder().dags(yaml).file("dags/plain.txt", "text").file("dags/orphan", "#!/no/such/shell\n");
    let pitot = builder.file_limits(500, 1000).start().await;
    let tasks = run_to(&pitot, "faults", "failed").await["tasks"].take();

    for (task, cause) in [("missing", "no such file"), ("plain", "chmod +x"), ("orphan", "#! line")] {
        assert_mentions(text(&tasks[task]["note"]), &["cannot start", cause]);
    }
}
