//! The crate's tests, and the helpers that they share.

mod cases;
mod data_folders;
mod limits;
mod manual;
mod scanning;
mod schema;
mod typing;

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::{Folder, Scan};

fn write(root: &Path, path: &str, content: impl AsRef<[u8]>) {
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn folder_with<C: AsRef<[u8]>>(files: &[(&str, C)]) -> (TempDir, Folder) {
    let root = TempDir::new().unwrap();
    for (path, content) in files {
        write(root.path(), path, content);
    }
    let folder = Folder::new(root.path()).unwrap();
    (root, folder)
}

fn scan_one(content: impl AsRef<[u8]>) -> Scan {
    folder_with(&[("a.yaml", content)]).1.scan()
}

fn messages(scan: &Scan) -> Vec<&str> {
    scan.problems.iter().map(|problem| problem.message.as_str()).collect()
}

fn dag_ids(scan: &Scan) -> Vec<&str> {
    scan.files.iter().flat_map(|file| &file.dags).map(|(_, dag)| &*dag.id).collect()
}
