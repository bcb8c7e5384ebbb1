//! Makes a definition for a DAG that only Airflow has a file for, so that its runs can be copied and waited for.

use std::collections::HashMap;

use pitot_connect::plugin::{Outline, OutlinedTask};
use pitot_model::definition::{Action, AirflowOperator, Dag, Operator, Task};
use pitot_model::{DagId, Name};

/// Nothing in the definition can run.
pub fn definition(id: &DagId, Outline { tasks: mut waiting }: Outline) -> Dag {
    waiting.sort_by(|one, other| one.task_id.cmp(&other.task_id));
    let mut index = HashMap::<Name, u32>::new();
    let mut tasks = Vec::new();
    // Each round places the tasks whose upstream tasks all have their places.
    while !waiting.is_empty() {
        let is_ready = |task: &mut OutlinedTask| task.upstream.iter().all(|parent| index.contains_key(parent));
        let ready = Vec::from_iter(waiting.extract_if(.., is_ready));
        if ready.is_empty() {
            break;
        }
        for task in ready {
            index.insert(task.task_id.clone(), tasks.len() as u32);
            tasks.push(stand_in(task, &index));
        }
    }
    Dag { id: id.clone(), starts_paused: true, tasks, ..Dag::default() }
}

fn stand_in(task: OutlinedTask, index: &HashMap<Name, u32>) -> Task {
    let mut upstream = Vec::from_iter(task.upstream.iter().map(|parent| index[parent]));
    upstream.sort_unstable();
    let why = "only Airflow has its file".to_owned();
    let operator = AirflowOperator { class: "operator".to_owned(), why, links: Vec::new() };
    Task {
        id: task.task_id,
        group: task.group,
        action: Action::Run(Box::new(Operator::Airflow(operator))),
        upstream,
        expand: task.mapped.then_some(Task::COUNTED_IN_PYTHON),
        ..Task::default()
    }
}
