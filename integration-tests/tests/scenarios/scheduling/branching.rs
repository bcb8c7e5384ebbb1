//! Trigger rules, branches and short circuits.

use pitot_integration_tests::{Pitot, Reply, StubHttp};
use serde_json::json;

use super::support::*;

#[tokio::test]
async fn each_trigger_rule_runs_on_its_own_outcomes() {
    // Whether a task runs after: two successes, two failures, two skips, a success and a failure, a success and a skip.
    let rules = [
        ("all_success", "x...."),
        ("all_failed", ".x..."),
        ("all_done", "xxxxx"),
        ("all_done_min_one_success", "x..x."),
        ("all_skipped", "..x.."),
        ("one_success", "x..xx"),
        ("one_failed", ".x.x."),
        ("one_done", "xx.xx"),
        ("none_failed", "x.x.x"),
        ("none_failed_min_one_success", "x...x"),
        ("none_failed_or_skipped", "x...x"),
        ("none_skipped", "xx.x."),
        ("always", "xxxxx"),
        ("dummy", "xxxxx"),
    ];
    let mut tasks = json!({"left": {"bash": "exit {{ params.left }}"}, "right": {"bash": "exit {{ params.right }}"}});
    for (rule, _) in rules {
        tasks[rule] = json!({"empty": true, "after": ["left", "right"], "trigger_rule": rule});
    }
    let dag = json!({"dag": "rules", "params": {"left": 0, "right": 0}, "tasks": tasks});
    let pitot = Pitot::builder().dags(&dag.to_string()).start().await;

    for (case, (left, right)) in [(0, 0), (1, 1), (99, 99), (0, 1), (0, 99)].into_iter().enumerate() {
        let run_id = pitot.trigger("rules", json!({"conf": {"left": left, "right": right}})).await;
        let mut ran =
            Vec::from_iter(tasks_in(&pitot.ended("rules", &run_id).await, "success").into_iter().map(String::from));
        ran.retain(|task| task != "left" && task != "right");
        let expected = rules.iter().filter(|(_, runs)| runs.as_bytes()[case] == b'x').map(|(rule, _)| *rule);
        assert_eq!(ran, sorted(expected), "after exit codes {left} and {right}");
    }
}

#[tokio::test]
async fn a_branch_decides_by_template_command_query_or_date() {
    let service = StubHttp::start();
    service.answer_all(Reply::ok().text("b"));
    let cases = [
        ("template", json!("{{ 'a' if params.size > 5 else 'b' }}"), vec!["a"]),
        ("list", json!(["a", "b"]), vec!["a", "b"]),
        ("computed_list", json!("{{ ['b', 'c'] }}"), vec!["b", "c.first", "c.second"]),
        ("nothing", json!("{{ none }}"), vec![]),
        ("bash", json!({"bash": "echo thinking; echo b"}), vec!["b"]),
        ("exec", json!({"exec": ["echo", "c"]}), vec!["c.first", "c.second"]),
        ("python", json!({"python": "choose.py:choose"}), vec!["a", "b"]),
        ("sql", json!({"sql": {"conn": "db", "query": "select 'a'"}}), vec!["a"]),
        ("http", json!({"http": service.url()}), vec!["b"]),
        ("weekday", json!({"weekday": "sun", "use": "logical_date", "then": "a", "else": "b"}), vec!["a"]),
        ("last_day", json!({"day": -1, "use": "logical_date", "then": "a", "else": "b"}), vec!["b"]),
        // Midnight in UTC is 09:00 in Tokyo.
        ("hours", json!({"between": ["08:00", "10:00"], "use": "logical_date", "then": "a"}), vec!["a"]),
        ("now", json!({"not_after": "2020-01-01", "then": "a", "else": "b"}), vec!["b"]),
    ];
    let yaml = "
for_each: {file: cases.json}
dag: ${{ dag }}
timezone: Asia/Tokyo
params: {size: 7}
tasks:
  choose: {branch: '${{ branch }}'}
  a: {after: choose, empty: true}
  b: {after: choose, empty: true}
  c: {after: choose, tasks: {first: {empty: true}, second: {after: first, empty: true}}}
  join: {after: [a, b, c], empty: true, trigger_rule: none_failed_min_one_success}
";
    let entries = Vec::from_iter(cases.iter().map(|(dag, branch, _)| json!({"dag": dag, "branch": branch})));
    let builder = Pitot::builder().dags(yaml).file("dags/cases.json", &json!(entries).to_string());
    let builder = builder.file("dags/choose.py", "def choose():\n    return ['a', 'b']\n");
    let pitot = builder.conn("db", "sqlite://$ROOT/data.db").start().await;

    for (dag, _, followed) in cases {
        let run = pitot.run_once(dag).await;
        assert_succeeded(&run);
        let join = (!followed.is_empty()).then_some("join");
        assert_eq!(tasks_in(&run, "success"), sorted(followed.into_iter().chain(["choose"]).chain(join)), "{dag}");
    }
}

#[tokio::test]
async fn a_branch_fails_on_an_unknown_target_and_holds_after_a_clear() {
    let yaml = "
dag: d
tasks:
  choose: {branch: {bash: cat $ROOT/choice}}
  full: {after: choose, empty: true}
  delta: {after: choose, empty: true}
";
    let mut pitot = Pitot::builder().dags(yaml).file("choice", "ful").start().await;
    assert_failed(&pitot.run_once("d").await, "choose", &["ful", "full"]);

    pitot.write("choice", "full");
    pitot.says("runs clear d r").await;
    assert_eq!(tasks_in(&pitot.ended("d", "r").await, "skipped"), ["delta"]);

    pitot.restart().await;
    pitot.says("runs clear d r delta").await;
    assert_eq!(tasks_in(&pitot.ended("d", "r").await, "skipped"), ["delta"]);
    assert_mentions(&pitot.says("why d r delta").await, &["skipped", "choose"]);

    pitot.write("choice", "delta");
    pitot.says("runs clear d r choose --downstream").await;
    assert_eq!(tasks_in(&pitot.ended("d", "r").await, "skipped"), ["full"]);
}

#[tokio::test]
async fn a_short_circuit_skips_what_follows_a_false_value() {
    let nothing = vec![];
    let both = vec!["always", "next"];
    let cases = [
        ("holds", json!("{{ params.rows == 0 }}"), true, &nothing),
        ("zero", json!("{{ params.rows }}"), true, &both),
        ("gentle", json!("{{ params.rows > 0 }}"), false, &vec!["next"]),
        ("prints_true", json!({"bash": "echo true"}), true, &nothing),
        ("prints_false", json!({"bash": "echo false"}), true, &both),
        ("prints_zero", json!({"bash": "echo 0"}), true, &both),
        ("silent", json!({"bash": "true"}), true, &both),
        ("counts_one", json!({"sql": {"conn": "db", "query": "select count(*)"}}), true, &nothing),
        ("counts_none", json!({"sql": {"conn": "db", "query": "select count(*) where 0"}}), true, &both),
        ("weekdays", json!({"weekday": ["mon", "fri"], "use": "logical_date"}), true, &both),
    ];
    let yaml = "
for_each: {file: cases.json}
dag: ${{ dag }}
params: {rows: 0}
tasks:
  test: {short_circuit: '${{ test }}', ignore_downstream_trigger_rules: '${{ all }}'}
  next: {after: test, empty: true}
  always: {after: next, empty: true, trigger_rule: all_done}
";
    let entries = Vec::from_iter(cases.iter().map(|(dag, test, all, _)| json!({"dag": dag, "test": test, "all": all})));
    let builder = Pitot::builder().dags(yaml).file("dags/cases.json", &json!(entries).to_string());
    let pitot = builder.conn("db", "sqlite://$ROOT/data.db").start().await;

    for (dag, .., skipped) in cases {
        let run = pitot.run_once(dag).await;
        assert_succeeded(&run);
        assert_eq!(&tasks_in(&run, "skipped"), skipped, "{dag}");
    }
}
