//! Tests how a scan follows changes, symlinks and encodings.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use super::{dag_ids, folder_with, messages, scan_one, write};
use crate::Folder;

fn dag(id: &str) -> String {
    format!("dag: {id}\ntasks:\n  run:\n    bash: |\n      echo one\n      echo two\n")
}

#[test]
fn a_rescan_shares_what_has_not_changed() {
    let (root, mut folder) = folder_with(&[("a.yaml", dag("a")), ("sub/b.yml", dag("b"))]);
    let first = folder.scan();
    assert!(first.changed);
    write(root.path(), "a.yaml", dag("a"));
    assert!(!folder.scan().changed);

    write(root.path(), "sub/b.yml", dag("c"));
    let edited = folder.scan();
    assert!(edited.changed && Arc::ptr_eq(&first.files[0], &edited.files[0]));
    assert_eq!(dag_ids(&edited), ["a", "c"]);
    assert_eq!(edited.files[1].dags[0].1.folder, std::path::Path::new("sub"));
    assert_eq!(folder.folders(), [root.path().to_owned(), root.path().join("sub")]);

    fs::remove_file(root.path().join("a.yaml")).unwrap();
    let removed = folder.scan();
    assert!(removed.changed);
    assert_eq!(dag_ids(&removed), ["c"]);
}

#[test]
fn a_sql_file_is_part_of_the_definition() {
    let (root, _) = folder_with(&[("dags/a.yaml", "dag: a\ntasks: {q: {sql: {conn: db, file: ../sql/q.sql}}}")]);
    let mut folder = Folder::new(&root.path().join("dags")).unwrap();
    assert!(folder.scan().files[0].broken);
    let mut version_with = |query: &str| {
        write(root.path(), "sql/q.sql", query);
        folder.scan().files[0].dags[0].0.clone()
    };
    let first = version_with("select 1\n");
    assert_ne!(version_with("select 2\n"), first);
    assert_eq!(version_with("\u{FEFF}select 1\r\n"), first);
    assert!(folder.folders().contains(&root.path().join("sql").canonicalize().unwrap()));
}

#[test]
fn a_swap_of_the_root_link_is_followed_and_its_absence_is_reported() {
    let (root, _) = folder_with(&[("v1/a.yaml", dag("old")), ("v2/a.yaml", dag("new"))]);
    let link = root.path().join("current");
    symlink("v1", &link).unwrap();
    let mut folder = Folder::new(&link).unwrap();
    assert_eq!(std::path::Path::new(&folder.scan().folder.root), link);
    assert!(folder.folders().contains(&root.path().to_owned()));

    fs::remove_file(&link).unwrap();
    let between = folder.scan();
    assert!(between.files.is_empty());
    assert_eq!(between.problems[0].message, format!("the DAG folder {} is gone", link.display()));

    symlink("v2", &link).unwrap();
    let after = folder.scan();
    assert_eq!((dag_ids(&after), messages(&after)), (vec!["new"], vec![]));
}

#[test]
fn links_are_followed_and_stray_ones_do_no_harm() {
    let (root, mut folder) = folder_with(&[("..data/a.yaml", dag("a")), (".shared/b.yaml", dag("b"))]);
    let links = [("..data/a.yaml", "a.yaml"), (".shared", "b"), (".", "loop"), ("gone", "stray"), ("gone", ".#a.yaml")];
    for (target, name) in links {
        symlink(target, root.path().join(name)).unwrap();
    }
    let scan = folder.scan();
    assert_eq!((dag_ids(&scan), messages(&scan)), (vec!["a", "b"], vec![]));

    symlink("gone", root.path().join("c.yaml")).unwrap();
    assert_eq!(folder.scan().problems[0].file, "c.yaml");
}

#[test]
fn a_mistake_in_a_definition_is_not_taken_for_another_tools_file() {
    let mistakes = [
        "dag: {id: d}\ntasks: {t: {bash: x}}",
        "dag:\n  id: d\n  tasks: {g: {tasks: {t: {bash: x}}}}",
        "dag: d\ntask: {t: {bash: x}}\nshedule: 1h",
        "dag: d\ntasks: {t: {bsh: x}}",
        "dataset: {name: s}\nwatch: {file: x}",
        "dataset: s\ns3: s3://b/k\npoke_interval: 1s",
        "tasks: {t: [\ndag: d",
    ];
    for text in mistakes {
        let scan = scan_one(text);
        assert!(scan.skipped.is_empty() && scan.files[0].broken, "{text}");
    }
}

#[test]
fn a_folder_must_exist() {
    let (root, _) = folder_with(&[("a.yaml", dag("a"))]);
    assert!(Folder::new(&root.path().join("none")).is_err());
    assert!(Folder::new(&root.path().join("a.yaml")).is_err());
}

#[test]
fn the_way_a_file_is_saved_does_not_matter() {
    let plain = dag("a");
    let expected = &scan_one(&plain).files[0].dags[0].1.tasks.clone();
    let variants = [
        format!("\u{FEFF}{plain}"),
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        plain.replace(":\n", ":  \n").replace("a\n", "a \t\n"),
        format!("# about\n\n---\n{plain}...\n"),
        format!("%YAML 1.2\n---\n{plain}---\n"),
        plain.trim_end().to_owned(),
    ];
    for variant in variants {
        let scan = scan_one(&variant);
        assert_eq!(messages(&scan), [""; 0], "{variant:?}");
        assert_eq!(&scan.files[0].dags[0].1.tasks, expected, "{variant:?}");
    }
}

#[test]
fn other_encodings_are_named() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let shown = |bytes: &[u8]| scan_one(bytes).problems[0].to_string();
    let is_utf16 = "a.yaml:1:1: error: the file is UTF-16\n  help: save it as UTF-8";
    assert_eq!(shown(&utf16(&format!("\u{FEFF}{}", dag("a")))), is_utf16);
    assert_eq!(shown(&utf16(&dag("a"))), is_utf16);
    assert!(shown(b"dag: a\nowner: Ren\xE9\n").starts_with("a.yaml:2:11: error: the file is not valid UTF-8"));
    assert!(shown(b"dag: a\nowner: \0\n").starts_with("a.yaml:2:8: error: the file holds a NUL"));
    assert_eq!(scan_one(utf16("\u{FEFF}services: {}")).skipped, ["a.yaml"]);
}

#[test]
fn every_damaged_copy_of_a_file_loads_or_says_why_not() {
    let source = "x-a: &a {retries: 1}\nfor_each: [é]\ndag: d${{ item }}\ntriggered_by: a & ('é' | c)\ntasks:\n  \
                  g: {tasks: {s: {<<: *a, wait_s3: \"s3://b/é{{ ds }}\", timeout: 1h}}}\n  b: {after: g, branch: c}\n  \
                  c: {after: [b], python: a.py:f}\n";
    let cuts: Vec<usize> = source.char_indices().map(|(offset, _)| offset).collect();
    let copies = cuts.windows(2).flat_map(|cut| {
        let before = &source[..cut[0]];
        let after = &source[cut[1]..];
        ["", "{", "\n", "'", "*"].map(|patch| format!("{before}{patch}{after}")).into_iter().chain([before.to_owned()])
    });
    let files: Vec<(String, String)> =
        copies.enumerate().map(|(index, copy)| (format!("{index}.yaml"), copy)).collect();
    let scan = folder_with(&files.iter().map(|(path, copy)| (path.as_str(), copy)).collect::<Vec<_>>()).1.scan();
    assert_eq!(scan.files.len() + scan.skipped.len(), files.len());
    for file in scan.files.iter().filter(|file| file.dags.is_empty() && file.source.contains("\ndag: d$")) {
        let is_explained = scan.problems.iter().any(|problem| problem.file == file.path);
        assert!(
            file.broken && is_explained || file.source.replace('\n', "").contains("for_each: []"),
            "{}",
            file.source
        );
    }
}
