//! Runs the cases in `testdata/*.cases`.
//!
//! A case starts at `=== TITLE`, and its text is `a.yaml` until a line `+++ PATH` starts another file. Lines that start
//! with `!` are exactly the problems to expect. A line `= POINTER JSON` names a part of the model to expect.

use std::fs;
use std::path::Path;

use pitot_model::time::show_duration;
use serde_json::{Value, json};

use super::{dag_ids, folder_with};
use crate::Scan;

/// Returns the DAGs and datasets by name, with tasks by id, and the lists `ids`, `broken` and `skipped`.
fn model(scan: &Scan) -> Value {
    let broken: Vec<_> = scan.files.iter().filter(|file| file.broken).map(|file| &file.path).collect();
    let mut model = json!({"ids": dag_ids(scan), "broken": broken, "skipped": scan.skipped});
    for file in &scan.files {
        for dataset in &file.datasets {
            model[&*dataset.name] = json!(dataset);
        }
        for (_, dag) in &file.dags {
            let shown = &mut model[&*dag.id];
            *shown = json!(dag);
            shown["order"] = dag.tasks.iter().map(|task| &*task.id).collect();
            shown["tasks"] = dag.tasks.iter().map(|task| (&*task.id, json!(task))).collect();
            for task in &dag.tasks {
                let upstream = task.upstream.iter().map(|&index| &*dag.tasks[index as usize].id);
                shown["tasks"][&*task.id]["upstream"] = upstream.collect();
            }
        }
    }
    with_short_durations(model)
}

fn with_short_durations(value: Value) -> Value {
    match value {
        Value::Object(_) if value.get("nanos").is_some() => {
            show_duration(serde_json::from_value(value).unwrap()).into()
        }
        Value::Object(map) => map.into_iter().map(|(key, value)| (key, with_short_durations(value))).collect(),
        Value::Array(items) => items.into_iter().map(with_short_durations).collect(),
        other => other,
    }
}

/// Whether `actual` is `expected`, where an object may have further keys.
fn agrees(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            expected.iter().all(|(key, part)| actual.get(key).is_some_and(|actual| agrees(actual, part)))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(actual, part)| agrees(actual, part))
        }
        _ => actual == expected,
    }
}

fn mismatches(case: &str) -> Vec<String> {
    let mut files = vec![("a.yaml", String::new())];
    let mut problems = Vec::new();
    let mut parts = Vec::new();
    for line in case.trim_end().lines() {
        match line.split_once(' ') {
            Some(("+++", path)) => files.push((path, String::new())),
            Some(("!", problem)) => problems.push(problem),
            Some(("=", part)) => parts.push(part.split_once(' ').unwrap()),
            _ => files.last_mut().unwrap().1.extend([line, "\n"]),
        }
    }
    assert!(!problems.is_empty() || !parts.is_empty(), "a case expects nothing:\n{case}");
    let scan = folder_with(&files).1.scan();
    let reported: String = scan.problems.iter().map(|problem| format!("{problem}\n")).collect();
    let mut mismatches: Vec<String> = Vec::new();
    if !reported.lines().eq(problems) {
        mismatches.extend(reported.lines().map(|line| format!("! {line}")).chain(["(other problems)".to_owned()]));
    }
    let model = model(&scan);
    for (pointer, expected) in parts {
        let actual = model.pointer(pointer).cloned().unwrap_or(json!("(absent)"));
        if !agrees(&actual, &serde_json::from_str(expected).expect(expected)) {
            mismatches.push(format!("= {pointer} {actual}"));
        }
    }
    mismatches
}

fn run(name: &str) {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata").join(name)).unwrap();
    let cases = text.split("=== ").skip(1).map(|case| case.split_once('\n').unwrap());
    let failed = cases.map(|(title, case)| (title, mismatches(case))).filter(|(_, found)| !found.is_empty());
    let report: Vec<String> = failed.map(|(title, found)| format!("=== {title}\n{}", found.join("\n"))).collect();
    assert!(report.is_empty(), "these cases gave something else:\n{}", report.join("\n"));
}

#[test]
fn dags_load_as_written() {
    run("dags.cases");
}

#[test]
fn every_kind_of_task_loads_as_written() {
    run("kinds.cases");
}

#[test]
fn datasets_load_as_written() {
    run("datasets.cases");
}

#[test]
fn problems_in_files_are_explained() {
    run("bad_files.cases");
}

#[test]
fn problems_in_definitions_are_explained() {
    run("bad_definitions.cases");
}
