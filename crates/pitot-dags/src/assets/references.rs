//! Replaces an asset's URI by its name wherever a DAG refers to a dataset, in Python and in YAML alike.

use std::sync::Arc;

use pitot_model::DatasetName;
use pitot_model::definition::{Action, Condition, Dag, Sensor};

use super::AssetNames;
use crate::file::File;

/// Copies only the files and DAGs that change. Such a DAG gets a new version.
pub(crate) fn replace_uris(files: &mut [Arc<File>], names: &AssetNames) {
    if names.is_empty() {
        return;
    }
    for file in files {
        for index in 0..file.dags.len() {
            if refers_to_a_uri(&file.dags[index].1, names) {
                let (version, dag) = &mut Arc::make_mut(file).dags[index];
                rename_in_dag(Arc::make_mut(dag), names);
                *version = dag.version();
            }
        }
    }
}

fn refers_to_a_uri(dag: &Dag, names: &AssetNames) -> bool {
    let inputs = dag.inputs();
    let required = dag.requires.iter().map(|requirement| &requirement.dataset);
    let mut datasets = inputs.iter().chain(required).chain(dag.outlet_datasets());
    let waits_for_a_uri = dag.tasks.iter().any(|task| {
        let Action::Wait(sensor) = &task.action else { return false };
        matches!(&**sensor, Sensor::WaitDataset(wait) if names.contains_key(&wait.dataset.0))
    });
    waits_for_a_uri || datasets.any(|dataset| names.contains_key(&**dataset))
}

fn rename_in_dag(dag: &mut Dag, names: &AssetNames) {
    if let Some(condition) = &mut dag.triggered_by {
        rename_in_condition(condition, names);
    }
    for requirement in &mut dag.requires {
        rename(&mut requirement.dataset, names);
    }
    for task in &mut dag.tasks {
        for outlet in &mut task.outlets {
            rename(&mut outlet.dataset, names);
        }
        if let Action::Wait(sensor) = &mut task.action
            && let Sensor::WaitDataset(wait) = &mut **sensor
            && let Some(name) = names.get(&wait.dataset.0)
        {
            wait.dataset.0 = name.to_string();
        }
    }
}

fn rename_in_condition(condition: &mut Condition, names: &AssetNames) {
    match condition {
        Condition::Dataset(dataset) => rename(dataset, names),
        Condition::All(parts) | Condition::Any(parts) => {
            for part in parts {
                rename_in_condition(part, names);
            }
        }
    }
}

fn rename(dataset: &mut DatasetName, names: &AssetNames) {
    if let Some(name) = names.get(&**dataset) {
        dataset.clone_from(name);
    }
}
