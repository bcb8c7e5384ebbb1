//! Compares a DAG's tasks, their edges and their trigger rules.

use std::collections::{BTreeMap, BTreeSet};

use pitot_connect::AirflowTaskDefinition;
use pitot_model::definition::{Dag, Role, Task, TriggerRule};

use super::report::{Difference, Side};

/// The ids of an upstream task and of the task that depends on it.
type Edge<'a> = (&'a str, &'a str);

/// The edges of a task that one side lacks are not listed as well.
pub fn compare(dag: &Dag, in_airflow: &[AirflowTaskDefinition]) -> Vec<Difference> {
    let ours: BTreeMap<&str, &Task> = dag.tasks.iter().map(|task| (&*task.id, task)).collect();
    let theirs: BTreeMap<&str, &AirflowTaskDefinition> =
        in_airflow.iter().map(|task| (task.task_id.as_str(), task)).collect();
    let mut differences = Vec::new();

    for id in theirs.keys().filter(|id| !ours.contains_key(*id)) {
        differences.push(Difference::Task { task: (*id).to_owned(), only_in: Side::Airflow });
    }
    for (&id, task) in &ours {
        let Some(other) = theirs.get(id) else {
            differences.push(Difference::Task { task: id.to_owned(), only_in: Side::Pitot });
            continue;
        };
        if let Some(rule) = &other.trigger_rule
            && rule.parse::<TriggerRule>().ok() != Some(task.trigger_rule)
        {
            let pitot = task.trigger_rule;
            differences.push(Difference::TriggerRule { task: id.to_owned(), airflow: rule.clone(), pitot });
        }
    }

    let our_edges = edges_in_pitot(dag);
    let their_edges = edges_in_airflow(in_airflow);
    let is_shared = |id: &str| ours.contains_key(id) && theirs.contains_key(id);
    for &(from, to) in our_edges.symmetric_difference(&their_edges) {
        let only_in = if our_edges.contains(&(from, to)) { Side::Pitot } else { Side::Airflow };
        // Pitot gives a teardown an edge from each task between it and its setups. Airflow waits for those without one.
        let is_implied = only_in == Side::Pitot
            && ours.get(to).is_some_and(|task| matches!(task.role, Role::Teardown | Role::VitalTeardown))
            && has_path(&theirs, from, to);
        if is_shared(from) && is_shared(to) && !is_implied {
            differences.push(Difference::Edge { from: from.to_owned(), to: to.to_owned(), only_in });
        }
    }
    differences
}

fn edges_in_pitot(dag: &Dag) -> BTreeSet<Edge<'_>> {
    let mut edges = BTreeSet::new();
    for task in &dag.tasks {
        edges.extend(task.upstream.iter().map(|&index| (&*dag.tasks[index as usize].id, &*task.id)));
    }
    edges
}

fn edges_in_airflow(tasks: &[AirflowTaskDefinition]) -> BTreeSet<Edge<'_>> {
    tasks.iter().flat_map(|task| downstream(task).map(move |next| (task.task_id.as_str(), next))).collect()
}

fn downstream(task: &AirflowTaskDefinition) -> impl Iterator<Item = &str> {
    task.downstream_task_ids.iter().flatten().map(String::as_str)
}

/// Returns whether edges lead from one of Airflow's tasks to another.
fn has_path(tasks: &BTreeMap<&str, &AirflowTaskDefinition>, from: &str, to: &str) -> bool {
    let mut seen = BTreeSet::new();
    let mut open = vec![from];
    while let Some(id) = open.pop() {
        if id == to {
            return true;
        }
        if let Some(task) = tasks.get(id)
            && seen.insert(id)
        {
            open.extend(downstream(task));
        }
    }
    false
}
