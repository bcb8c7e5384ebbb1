//! Tests large definitions, and the limits on their size.

use std::ops::Range;

use super::{dag_ids, folder_with, messages, scan_one};
use crate::limits;

fn repeat(range: Range<usize>, line: impl Fn(usize) -> String) -> String {
    range.map(line).collect()
}

fn assert_refused(source: String, message: &str) {
    let scan = scan_one(source);
    assert_eq!(messages(&scan), [message]);
    assert!(scan.files[0].broken && scan.files[0].dags.is_empty());
}

fn chained_dag(index: usize) -> String {
    let tasks = "  wait: {wait_s3: \"s3://b/{{ ds }}\"}\n  load:\n    after: wait\n    bash: ./load {{ ds }}";
    format!(
        "---\ndag: d{index}\nschedule: 5 4 * * *\ntriggered_by: e{index}\ntasks:\n{tasks}\n    outlets: e{}\n",
        index + 1
    )
}

#[test]
fn ten_thousand_dags_load_from_one_file() {
    let scan = scan_one(repeat(0..10_000, chained_dag) + "---\ndataset: e0");
    assert_eq!((dag_ids(&scan).len(), messages(&scan)), (10_000, vec![]));
}

#[test]
fn many_files_load_in_the_order_of_their_paths() {
    let files: Vec<_> = (0..1_000).map(|index| (format!("{}/{index}.yaml", index % 11), chained_dag(index))).collect();
    let scan = folder_with(&files.iter().map(|(path, text)| (path.as_str(), text)).collect::<Vec<_>>()).1.scan();
    assert_eq!(dag_ids(&scan).len(), 1_000);
    assert!(scan.files.is_sorted_by_key(|file| &file.path));
}

#[test]
fn a_long_chain_written_backwards_is_ordered() {
    let tasks = repeat(0..9_999, |index| format!("  t{index}: {{empty: true, after: t{}}}\n", index + 1));
    let scan = scan_one(format!("dag: a\ntasks:\n{tasks}  t9999: {{empty: true}}"));
    let tasks = &scan.files[0].dags[0].1.tasks;
    assert_eq!((&*tasks[0].id, &*tasks[9_999].id, &tasks[9_999].upstream), ("t9999", "t0", &vec![9_998]));
}

#[test]
fn a_long_cycle_is_shown_in_short() {
    let tasks = repeat(0..1_000, |index| format!("  t{index}: {{empty: true, after: t{}}}\n", (index + 999) % 1_000));
    let path = repeat(0..18, |index| format!("t{index} → "));
    assert_refused(format!("dag: a\ntasks:\n{tasks}"), &format!("the tasks form a cycle: {path}… → t0"));
}

#[test]
fn a_file_may_not_be_too_large_or_too_deep() {
    assert_refused(format!("dag: a\n#{}", " ".repeat(limits::FILE_BYTES as usize)), "the file is larger than 16 MiB");
    let too_deep = "values are nested deeper than 64 levels";
    assert_refused(format!("dag: a\nparams: {}", "[".repeat(100_000)), too_deep);
    assert_refused(format!("dag: a\nparams: {}{}", "[".repeat(64), "]".repeat(64)), too_deep);
    let anchors = repeat(1..100, |level| format!("x-{level}: &a{level} [*a{}]\n", level - 1));
    assert_refused(format!("dag: a\nx-0: &a0 x\n{anchors}"), too_deep);
}

#[test]
fn the_deepest_definition_survives_the_store() {
    let condition = format!("{}z{}", "a | b & (".repeat(16), ")".repeat(16));
    let json = format!("{}{}", "[".repeat(59), "]".repeat(59));
    let task = format!("{{empty: true, on_failure: {{webhook: {{conn: c, json: {json}}}}}}}");
    let scan = scan_one(format!("dag: a\ntriggered_by: [{condition}, y]\ntasks: {{t: {task}}}"));
    let dag = &*scan.files[0].dags[0].1;
    assert_eq!(
        &serde_json::from_str::<pitot_model::definition::Dag>(&serde_json::to_string(dag).unwrap()).unwrap(),
        dag
    );
    let source = format!("dag: a\ntriggered_by: ({condition})\ntasks: {{t: {{empty: true}}}}");
    assert_refused(source, "the condition's brackets are nested deeper than 16 levels");
}

#[test]
fn a_small_file_may_not_expand_without_bound() {
    let too_large = "the file expands to more than 256 MiB";
    let anchors = repeat(1..40, |level| format!("x-{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    assert_refused(format!("dag: a\nx-0: &a0 x\n{anchors}"), too_large);
    let text = "x".repeat(1 << 20);
    let entries = repeat(0..300, |index| format!("{index}, "));
    assert_refused(format!("for_each: [{entries}]\ndataset: d${{{{ item }}}}\ndescription: {text}"), too_large);
    let tasks = repeat(0..300, |index| format!("  t{index}: {{empty: true}}\n"));
    assert_refused(format!("dag: a\ndefault_args: {{env: {{A: {text}}}}}\ntasks:\n{tasks}"), too_large);
}

#[test]
fn counts_are_limited() {
    let tasks = |count| repeat(0..count, |index| format!("t{index}: {{empty}}, "));
    assert_refused(format!("dag: a\ntasks: {{{}}}", tasks(limits::TASKS + 1)), "the DAG has more than 100000 tasks");
    let groups = format!("{{a: {{tasks: {{{0}}}}}, b: {{after: a, tasks: {{{0}}}}}}}", tasks(1_001));
    assert_refused(format!("dag: a\ntasks: {groups}"), "the DAG has more than 1000000 dependencies");
    let entries = "1, ".repeat(limits::GENERATED + 1);
    assert_refused(format!("dag: a\nfor_each: [{entries}]"), "`for_each` has 100001 entries; the limit is 100000");
    let mapped = format!("dag: a\ntasks: {{t: {{bash: x, expand: [{}]}}}}", "1, ".repeat(100_001));
    assert_refused(mapped, "`expand` has 100001 items; the limit is 100000");
}

#[test]
fn a_flood_of_problems_is_cut_short() {
    let tasks = repeat(0..5_000, |index| format!("  task{index}: {{empty: true, after: tsk{}}}\n", index + 1));
    let scan = scan_one(format!("dag: a\ntasks:\n{tasks}"));
    assert_eq!(scan.problems.len(), limits::PROBLEMS_PER_FILE);
    assert_eq!(scan.problems[0].suggestion.as_deref(), Some("did you mean `task1`?"));
}
