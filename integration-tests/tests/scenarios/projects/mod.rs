//! Several projects in one installation, deploys from git, and starts that wait for no file.

mod from_git;
mod in_folders;
mod loading;
mod python_from_git;

use pitot_integration_tests::{Pitot, eventually};
use serde_json::Value;

/// Returns the names of the commits that a process has a folder for. `own` is its part of the state folder.
fn checkouts(pitot: &Pitot, own: &str, project: &str) -> Vec<String> {
    let entries = std::fs::read_dir(pitot.path(&format!("{own}/.projects/{project}/commits"))).into_iter().flatten();
    let mut names = Vec::from_iter(entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()));
    names.sort();
    names
}

async fn wait_for_checkouts(pitot: &Pitot, project: &str, wanted: &[&str]) {
    let mut wanted = wanted.to_vec();
    wanted.sort();
    eventually("old checkouts to be removed", async || (checkouts(pitot, "state", project) == wanted).then_some(()))
        .await;
}

async fn problems(pitot: &Pitot) -> Vec<Value> {
    pitot.get("/api/v1/problems").await.success().body["items"].as_array().unwrap().clone()
}
