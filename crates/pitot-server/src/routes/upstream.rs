//! Follows a DAG's missing inputs upstream, to what may be holding it up.

use pitot_client::api::{Dag, Dataset, EdgeKind, Lineage, Reason, RunBrief, Suspect, Trouble};
use pitot_model::record::{RunState, TaskState, WatchState, task_label};
use pitot_model::scheduling::StoredRun;
use pitot_model::{DagId, DatasetName};

use super::why::scheduler_reasons;
use crate::Server;
use crate::problem::Problem;

/// How many runs to examine for each kind of cause. Each costs a read of that run.
const RUNS_READ: usize = 4;

/// A run that succeeded, though one of its DAG's outlets has had no event since it began.
struct MissedOutlet<'a> {
    dag: &'a DagId,
    run: &'a RunBrief,
    dataset: &'a DatasetName,
}

/// Returns what is broken, late, paused or unfinished upstream of `dag`, nearest first, and then the skipped outlets.
pub async fn suspects(server: &Server, lineage: &Lineage, dag: &DagId) -> Result<Vec<Suspect>, Problem> {
    let (mut found, missed_outlets) = walk(lineage, dag);
    for suspect in found.iter_mut().filter(|suspect| suspect.run_id.is_some()).take(RUNS_READ) {
        if let Some(Reason { task, text, wait, .. }) = cause(server, suspect).await {
            suspect.task = task;
            suspect.detail = Some(wait.map_or(text, |wait| format!("seeks {}", wait.check.seeks)));
        }
    }
    for missed in missed_outlets.into_iter().take(RUNS_READ) {
        found.extend(skipped_outlet(server, missed).await?);
    }
    Ok(found)
}

/// Goes upstream from `start`, breadth first, through the inputs that have no pending event.
fn walk<'a>(lineage: &'a Lineage, start: &'a DagId) -> (Vec<Suspect>, Vec<MissedOutlet<'a>>) {
    let dag_of = |id: &DagId| lineage.dags.iter().find(|dag| dag.dag == *id);
    let mut found = Vec::new();
    let mut missed_outlets = Vec::new();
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
                let emitted_nothing =
                    |run: &&RunBrief| run.state == RunState::Success && dataset.last_event_at < run.started_at;
                let last = dag_of(producer).filter(|_| producer != start).and_then(|dag| dag.latest_runs.first());
                missed_outlets.extend(last.filter(emitted_nothing).map(|run| MissedOutlet {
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
    (found, missed_outlets)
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

/// Returns the reason that best explains the state of a suspect's run. It returns `None` and not an error while no
/// scheduler answers, because the suspect is still worth naming.
async fn cause(server: &Server, suspect: &Suspect) -> Option<Reason> {
    let dag = suspect.dag.as_ref()?;
    let reasons = scheduler_reasons(server, dag, suspect.run_id.clone(), None).await.ok()?;
    let StoredRun { dag: definition, tasks, .. } = server.run(dag, suspect.run_id.as_ref()?).await.ok()?;
    let failed = tasks.iter().filter(|(_, instance)| instance.state == TaskState::Failed);
    let failed_labels = Vec::from_iter(failed.filter_map(|(_, instance)| {
        let task = definition.tasks.get(instance.task as usize)?;
        Some(task_label(&task.id, instance.map_index))
    }));
    // A failed task is the best explanation, then any other task, and last the run as a whole.
    reasons.into_iter().min_by_key(|reason| match &reason.task {
        Some(label) if failed_labels.contains(label) => 0,
        Some(_) => 1,
        None => 2,
    })
}

/// Returns a suspect if the run skipped the task that produces the dataset. Only that task's state tells a skip from,
/// say, a rerun of other tasks.
async fn skipped_outlet(
    server: &Server,
    MissedOutlet { dag, run, dataset }: MissedOutlet<'_>,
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
