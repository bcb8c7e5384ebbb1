//! Follows a DAG's missing inputs upstream, to what may be holding it up.

use pitot_client::api::{Dag, Dataset, EdgeKind, Lineage, Reason, RunBrief, Suspect, Trouble};
use pitot_model::record::{RunState, TaskState, WatchState};
use pitot_model::scheduling::StoredRun;
use pitot_model::{DagId, DatasetName};

use super::why::ask_why;
use crate::Server;
use crate::problem::Problem;

/// Each of them costs a reading of its run.
const RUNS_LOOKED_INTO: usize = 4;

/// A run that succeeded, though one of its DAG's outlets has had no event since it began.
struct Silence<'a> {
    dag: &'a DagId,
    run: &'a RunBrief,
    dataset: &'a DatasetName,
}

/// What is broken, late, paused or unfinished, nearest first, and then what was skipped.
pub async fn suspects(server: &Server, lineage: &Lineage, dag: &DagId) -> Result<Vec<Suspect>, Problem> {
    let (mut found, silences) = walk(lineage, dag);
    for suspect in found.iter_mut().filter(|suspect| suspect.run_id.is_some()).take(RUNS_LOOKED_INTO) {
        if let Some(Reason { task, text, wait, .. }) = cause(server, suspect).await {
            suspect.task = task;
            suspect.detail = Some(wait.map_or(text, |wait| format!("seeks {}", wait.check.seeks)));
        }
    }
    for silence in silences.into_iter().take(RUNS_LOOKED_INTO) {
        found.extend(skipped_outlet(server, silence).await?);
    }
    Ok(found)
}

fn walk<'a>(lineage: &'a Lineage, start: &'a DagId) -> (Vec<Suspect>, Vec<Silence<'a>>) {
    let dag_of = |id: &DagId| lineage.dags.iter().find(|dag| dag.dag == *id);
    let mut found = Vec::new();
    let mut silences = Vec::new();
    let mut dags = vec![start];
    let mut visited = 0;
    let mut datasets = Vec::new();
    while let Some(&current) = dags.get(visited) {
        visited += 1;
        found.extend(dag_of(current).filter(|_| current != start).and_then(of_dag));
        // An input with a pending event has arrived, so nothing behind it is to blame.
        let edges = lineage.edges.iter();
        let inputs = edges.filter(|edge| edge.dag == *current && edge.kind != EdgeKind::Produces && edge.pending == 0);
        let mut behind = Vec::new();
        for dataset in inputs.filter_map(|edge| lineage.datasets.iter().find(|one| one.dataset == edge.dataset)) {
            if datasets.contains(&&dataset.dataset) {
                continue;
            }
            datasets.push(&dataset.dataset);
            found.extend(of_dataset(dataset));
            let edges = lineage.edges.iter().filter(|edge| edge.dataset == dataset.dataset);
            for producer in edges.filter(|edge| edge.kind == EdgeKind::Produces).map(|edge| &edge.dag) {
                behind.push(producer);
                let is_silent =
                    |run: &&RunBrief| run.state == RunState::Success && dataset.last_event_at < run.started_at;
                let last = dag_of(producer).filter(|_| producer != start).and_then(|dag| dag.latest_runs.first());
                silences.extend(last.filter(is_silent).map(|run| Silence {
                    dag: producer,
                    run,
                    dataset: &dataset.dataset,
                }));
            }
        }
        behind.extend(lineage.links.iter().filter(|link| link.to == *current).map(|link| &link.from));
        for dag in behind {
            if !dags.contains(&dag) {
                dags.push(dag);
            }
        }
    }
    (found, silences)
}

fn suspect(trouble: Trouble, text: String) -> Suspect {
    Suspect { trouble, text, detail: None, dataset: None, dag: None, run_id: None, task: None, at: None }
}

fn of_dag(Dag { dag, paused, missing_since, latest_runs, .. }: &Dag) -> Option<Suspect> {
    let latest = latest_runs.first();
    let (trouble, verb, run) = match latest.map(|run| run.state) {
        _ if missing_since.is_some() => (Trouble::Missing, "is missing", None),
        _ if *paused => (Trouble::Paused, "is paused", None),
        None | Some(RunState::Success) => return None,
        Some(RunState::Failed) => (Trouble::Failed, "failed", latest),
        Some(RunState::Running) => (Trouble::Running, "is still running", latest),
        Some(RunState::Queued) => (Trouble::Queued, "is queued", latest),
    };
    let run_id = run.map(|run| run.run_id.clone());
    let at = run.and_then(|run| run.ended_at);
    Some(Suspect { dag: Some(dag.clone()), run_id, at, ..suspect(trouble, format!("{dag} {verb}")) })
}

fn of_dataset(Dataset { dataset, watch, late, freshness, .. }: &Dataset) -> Option<Suspect> {
    let (trouble, text, detail) = match watch.as_ref().filter(|watch| watch.state == WatchState::Broken) {
        Some(watch) => (Trouble::Broken, format!("the watcher of {dataset} is broken"), watch.check.error.clone()),
        None if *late => {
            (Trouble::Late, format!("{dataset} is late"), Some(format!("due every {}", freshness.as_ref()?)))
        }
        None => return None,
    };
    Some(Suspect { dataset: Some(dataset.clone()), detail, ..suspect(trouble, text) })
}

/// What the suspect's run itself says is wrong. The suspect is worth naming also while no scheduler answers.
async fn cause(server: &Server, suspect: &Suspect) -> Option<Reason> {
    let reasons = ask_why(server, suspect.dag.as_ref()?, suspect.run_id.clone(), None).await.ok()?;
    reasons.into_iter().min_by_key(|reason| (reason.task.is_none(), !reason.text.starts_with("failed")))
}

/// Only the task's state tells a skip from, say, a rerun of other tasks.
async fn skipped_outlet(
    server: &Server,
    Silence { dag, run, dataset }: Silence<'_>,
) -> Result<Option<Suspect>, Problem> {
    let StoredRun { dag: definition, tasks, .. } = server.run(dag, &run.run_id).await?;
    let skipped = tasks.iter().filter(|(_, instance)| instance.state == TaskState::Skipped);
    let mut skipped = skipped.filter_map(|(_, instance)| definition.tasks.get(instance.task as usize));
    Ok(skipped.find(|task| task.outlets.iter().any(|outlet| outlet.dataset == *dataset)).map(|task| Suspect {
        dag: Some(dag.clone()),
        run_id: Some(run.run_id.clone()),
        task: Some(task.id.clone()),
        at: run.ended_at,
        ..suspect(Trouble::Skipped, format!("{dag} skipped {}, which produces {dataset}", task.id))
    }))
}
