//! `pitot up`: runs every role in one process, and prints what to try first.

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use pitot_client::Client;
use pitot_model::definition::{DEFAULT_PROJECT, Dag, WatchSource};
use pitot_model::pattern::KeyPattern;
use pitot_model::record::{DagRecord, ProjectStatus};
use pitot_model::time::{self, Time};
use pitot_projects::Projects;
use pitot_store::Store;

use super::open::sign_in_link;
use super::quoted;
use crate::node::Node;
use crate::output::{count, printable};
use crate::restart::Service;
use crate::settings::{Context, Settings};

pub async fn run(Context { settings, keeper, .. }: Context) -> Result<ExitCode> {
    let settings = &settings;
    let projects = settings.projects_to_schedule()?;
    settings.check_interpreters()?;
    let started_at = time::now();
    let greet = |node: &Node| {
        let ready = node.ready();
        let store = node.resources.store.clone();
        let projects = node.resources.projects.clone();
        let url = node.url.clone();
        let token = node.token.clone();
        async move {
            ready.await;
            // The greeting is no reason to stop, whether the store fails, or standard output fails or blocks.
            if let Ok(greeting) = greeting(&store, &projects, settings, &url, &token, started_at).await {
                tokio::task::spawn_blocking(move || std::io::stdout().write_all(printable(&greeting).as_bytes()));
            }
        }
    };
    Service { settings, role: None, projects }.run(keeper, greet).await
}

/// Returns the text that says what is running, and suggests commands that fit the loaded DAGs.
async fn greeting(
    store: &Store,
    projects: &Projects,
    settings: &Settings,
    url: &str,
    token: &str,
    started_at: Time,
) -> Result<String> {
    let mut defined = store.dags("", usize::MAX).await?;
    defined.retain(|(record, _)| record.missing_since.is_none());
    let dags: Vec<Arc<Dag>> = defined.iter().map(|(_, dag)| dag.clone()).collect();
    let mut watched = store.dataset_records().await?;
    watched.retain(|record| record.declared && record.definition.watch.is_some());
    let dropped_file = watched.iter().find_map(|record| match &record.definition.watch.as_ref()?.source {
        WatchSource::File { objects, .. } => {
            let name = objects.path.replace("**", "*").replace('*', "hello");
            let fits = KeyPattern::new(&objects.path, objects.matching).is_ok_and(|pattern| pattern.matches(&name));
            let root = projects.get(&record.definition.project).ok()?.lasting_folder()?;
            fits.then(|| root.join(&record.definition.folder).join(name))
        }
        _ => None,
    });

    let names = Vec::from_iter(projects.all().map(|project| &**project.name()));
    let only_folder = (names == [DEFAULT_PROJECT]).then(|| settings.dags.as_deref().unwrap_or(Path::new("dags")));
    let only_folder = only_folder.filter(|_| projects.all().all(|project| project.git().is_none()));
    let folder = only_folder.map(|folder| quoted(&folder.to_string_lossy())).unwrap_or_default();

    let invoked = std::env::args().next().unwrap_or_else(|| "pitot".to_owned());
    let state = Some(settings.state()).filter(|state| *state != Path::new(".pitot"));
    let pitot = quoted(&invoked)
        + &state.map(|state| format!(" --state {}", quoted(&state.to_string_lossy()))).unwrap_or_default();
    let outlets = dags.iter().flat_map(|dag| &dag.tasks).flat_map(|task| &task.outlets).map(|outlet| &outlet.dataset);
    let produced = HashSet::<_>::from_iter(outlets.chain(watched.iter().map(|record| &record.definition.name)));
    let mut inputs = dags.iter().filter_map(|dag| dag.triggered_by.as_ref()).flat_map(|condition| condition.datasets());
    let input = inputs.find(|dataset| !produced.contains(dataset));
    let start = match (dropped_file, input, dags.first()) {
        (Some(path), ..) => {
            let real = path.parent().and_then(|folder| folder.canonicalize().ok()).zip(path.file_name());
            let path = real.map_or_else(|| path.clone(), |(folder, name)| folder.join(name));
            let path = path.strip_prefix(std::env::current_dir()?).unwrap_or(&path).to_string_lossy();
            (format!("echo hello > {}", quoted(&path)), "drop a file into a watched folder")
        }
        (None, Some(dataset), _) => (format!("{pitot} publish {}", quoted(&dataset)), "publish a dataset event"),
        (None, None, _) if !watched.is_empty() => (format!("{pitot} datasets"), "see what the watchers see"),
        (None, None, Some(dag)) => (format!("{pitot} dags trigger {}", quoted(&dag.id)), "start a run"),
        (None, None, None) => (format!("{pitot} check {folder}").trim_end().to_owned(), "check a new DAG file"),
    };
    let mut steps = vec![
        start,
        (format!("{pitot} runs"), "list the runs"),
        (format!("{pitot} waits"), "see what waits, and for what"),
    ];
    steps.extend(dags.first().map(|dag| (format!("{pitot} logs {}", quoted(&dag.id)), "read the newest run's output")));
    steps.push((format!("{pitot} events --follow"), "watch all that happens"));
    // Output that is not a terminal may be a log file, which must not hold a sign-in link.
    let page = match std::io::stdout().is_terminal() {
        true => {
            format!("Open the web page (the link signs in once):\n  {}", sign_in_link(&Client::new(url, token)?).await?)
        }
        false => format!("`{pitot} open` prints a link to the web page."),
    };
    let width = steps.iter().map(|(command, _)| command.chars().count()).max().unwrap_or(0);
    let steps: String = steps.iter().map(|(command, purpose)| format!("  {command:width$}  # {purpose}\n")).collect();
    let loaded = count(dags.len(), "DAG");
    let origin = only_folder.map_or_else(|| count(names.len(), "project"), |folder| folder.display().to_string());
    let loading = store.projects().await?.iter().find_map(ProjectStatus::describe_loading);
    let loading = loading.map(|loading| format!("; {loading}")).unwrap_or_default();
    let paused = match &settings.airflow {
        Some(conn) => linked_note(conn, &pitot),
        None => paused_note(&defined, started_at, &pitot),
    };
    Ok(format!(
        "Pitot is up at {url}, with {loaded} from {origin}{loading}.\n\n{paused}{page}\n\nTry this in another terminal, from this folder:\n{steps}\nCtrl-C stops it.\n"
    ))
}

fn linked_note(conn: &str, pitot: &str) -> String {
    format!(
        "The Airflow of the connection {conn} keeps its DAGs until you move them:\n  {pitot} airflow status\n  \
         {pitot} airflow adopt DAG\n\n"
    )
}

/// Returns a paragraph about the paused DAGs that began so, or nothing if there are none. `pitot` is the command.
fn paused_note(dags: &[(DagRecord, Arc<Dag>)], started_at: Time, pitot: &str) -> String {
    const NAMED: usize = 10;
    let paused = dags.iter().filter(|(record, dag)| record.paused && dag.starts_paused);
    let paused = Vec::from_iter(paused.map(|(record, _)| record));
    let Some(first) = paused.first() else { return String::new() };
    let are_new = paused.iter().all(|record| record.first_seen >= started_at);
    let lead = if are_new { "New DAGs start paused, as in Airflow" } else { "These DAGs are paused, as new ones are" };
    let names = Vec::from_iter(paused.iter().take(NAMED).map(|record| &*record.id)).join(", ");
    let more = if paused.len() > NAMED { format!(", and {} more", paused.len() - NAMED) } else { String::new() };
    let one = quoted(&first.id);
    format!("{lead}: {names}{more}.\nTo let them run:\n  {pitot} dags unpause {one}\n  {pitot} dags unpause --all\n\n")
}
