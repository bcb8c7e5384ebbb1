//! Tests which folders a path with braces or wildcards makes data folders.

use pitot_model::definition::Match;
use pitot_model::pattern::KeyPattern;

use super::{dag_ids, folder_with, messages, scan_one, write};
use crate::DefinitionFolders;

const DELIVERED: &str = "dag: delivered\ntasks: {t: {empty: true}}";

fn watch(path: &str) -> String {
    format!("dataset: d\nwatch: {{file: '{path}'}}")
}

#[test]
fn each_folder_in_braces_is_a_data_folder() {
    for path in ["{b1,b2}/*.csv", "b{1,2}/", "{b1/*.csv,b2/done}"] {
        let (root, mut folder) = folder_with(&[("a.yaml", watch(path)), ("b1/u.yaml", DELIVERED.to_owned())]);
        let scan = folder.scan();
        assert_eq!(messages(&scan), [""; 0], "{path}");
        assert_eq!(dag_ids(&scan), [""; 0], "{path}");
        assert_eq!(scan.files[0].datasets.len(), 1, "{path}");
        assert_eq!(Vec::from_iter(scan.folder.data), ["b1", "b2"], "{path}");

        write(root.path(), "b2/u.yaml", DELIVERED);
        write(root.path(), "b3/u.yaml", "dag: own\ntasks: {t: {empty: true}}");
        assert_eq!(dag_ids(&folder.scan()), ["own"], "{path}");
    }
}

#[test]
fn a_wait_may_look_in_the_folders_that_its_braces_name() {
    let (root, mut folder) = folder_with(&[("a.yaml", "dag: d\ntasks: {t: {wait_file: '{b1,b2}/{{ ds }}.csv'}}")]);
    let scan = folder.scan();
    assert_eq!(messages(&scan), [""; 0]);
    let mut places = DefinitionFolders::of(&scan.folder);
    let glob = |source: &str| KeyPattern::new(source, Match::Glob).unwrap();
    assert!(!places.is_reached_by(root.path(), &glob("{b1,b2}/2026-01-01.csv")));
    assert!(places.is_reached_by(root.path(), &glob("{b1,b3}/*.csv")));
}

#[test]
fn a_path_that_could_match_among_definitions_is_refused() {
    for (path, help) in [
        ("in*/x.csv", "name each folder"),
        ("{b1,in*}/x.csv", "name each folder"),
        ("{b1/,}*.csv", "a folder of its own"),
        ("{b1,.}/*.csv", "a folder of its own"),
    ] {
        let scan = scan_one(watch(path));
        assert_eq!(messages(&scan), [format!("`{path}` takes data from a folder that holds definitions")]);
        assert!(scan.problems[0].suggestion.as_ref().unwrap().contains(help), "{path}");
    }
    assert_eq!(messages(&scan_one(watch("data/in*/x.csv"))), [""; 0]);
}
