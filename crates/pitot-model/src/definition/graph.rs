//! The graph that DAGs form through their datasets.

use std::collections::{BTreeSet, HashMap};

use super::Dag;
use crate::rollup::Rollup;
use crate::{DagId, DatasetName};

/// The DAGs whose outlets could keep triggering each other, with no event from elsewhere, in groups that are linked.
pub fn dataset_cycles<'a>(dags: impl IntoIterator<Item = &'a Dag>) -> Vec<Vec<DagId>> {
    let nodes: Vec<Node> = dags.into_iter().filter_map(Node::of).collect();
    let mut producers = Index::new();
    let mut consumers = Index::new();
    for (index, node) in nodes.iter().enumerate() {
        for name in &node.outputs {
            producers.entry(name.clone()).or_default().insert(index);
        }
        for name in &node.inputs {
            consumers.entry(name.clone()).or_default().insert(index);
        }
    }

    // Remove each DAG that the rest cannot trigger, or that triggers none of the rest. The remaining DAGs form cycles.
    let mut remaining = vec![true; nodes.len()];
    let mut to_check: Vec<usize> = (0..nodes.len()).collect();
    while let Some(index) = to_check.pop() {
        let node = &nodes[index];
        let fed = node.is_fed_by(&producers);
        if !remaining[index] || (fed && node.outputs.iter().any(|name| has_any(&consumers, name))) {
            continue;
        }
        remaining[index] = false;
        to_check.extend(withdraw(index, &node.outputs, &mut producers, &consumers));
        to_check.extend(withdraw(index, &node.inputs, &mut consumers, &producers));
    }

    let mut groups = Vec::new();
    for first in 0..nodes.len() {
        let mut group = Vec::new();
        let mut linked = vec![first];
        while let Some(index) = linked.pop() {
            if std::mem::take(&mut remaining[index]) {
                group.push(nodes[index].dag.id.clone());
                linked.extend(nodes[index].outputs.iter().filter_map(|name| consumers.remove(name)).flatten());
                linked.extend(nodes[index].inputs.iter().filter_map(|name| producers.remove(name)).flatten());
            }
        }
        group.sort();
        if !group.is_empty() {
            groups.push(group);
        }
    }
    groups.sort();
    groups
}

type Index = HashMap<DatasetName, BTreeSet<usize>>;

struct Node<'a> {
    dag: &'a Dag,
    inputs: BTreeSet<DatasetName>,
    outputs: BTreeSet<DatasetName>,
}

impl<'a> Node<'a> {
    fn of(dag: &'a Dag) -> Option<Self> {
        let outputs = dag.outlet_datasets().cloned();
        Some(Self { dag, inputs: dag.triggered_by.as_ref()?.datasets(), outputs: outputs.collect() })
    }

    /// Whether the events of `producers` alone can start a run. Under a rollup, one repeated hour of any input can.
    fn is_fed_by(&self, producers: &Index) -> bool {
        let has = |name: &DatasetName| has_any(producers, name);
        match self.dag.rollup.as_ref().is_some_and(Rollup::remembers_hours) {
            true => self.inputs.iter().any(has),
            false => self.dag.triggered_by.iter().any(|condition| condition.holds(&has)),
        }
    }
}

fn has_any(index: &Index, dataset: &DatasetName) -> bool {
    index.get(dataset).is_some_and(|nodes| !nodes.is_empty())
}

/// Removes `node` from one side (producers or consumers) of its datasets. Returns the nodes on the other side of each
/// dataset that this leaves with nobody on `own_side`.
fn withdraw(node: usize, datasets: &BTreeSet<DatasetName>, own_side: &mut Index, other_side: &Index) -> Vec<usize> {
    let is_left_empty =
        |name: &&DatasetName| own_side.get_mut(*name).is_some_and(|nodes| nodes.remove(&node) && nodes.is_empty());
    datasets.iter().filter(is_left_empty).filter_map(|name| other_side.get(name)).flatten().copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::definition::{Condition, Outlet, Task};

    fn dag(id: &str, inputs: &[&str], output: &str) -> Dag {
        let outlets = vec![Outlet { dataset: output.into(), partition: None, extra: None }];
        let triggered_by = Some(Condition::All(inputs.iter().map(|name| Condition::Dataset((*name).into())).collect()));
        Dag { id: id.into(), triggered_by, tasks: vec![Task { outlets, ..Task::default() }], ..Dag::default() }
    }

    #[test]
    fn only_the_dags_of_a_loop_are_named() {
        let dags = [dag("in", &["raw"], "a"), dag("x", &["a"], "b"), dag("y", &["b"], "a"), dag("out", &["b"], "c")];
        assert_eq!(dataset_cycles(&dags), [[DagId::from("x"), DagId::from("y")]]);
    }

    #[test]
    fn a_loop_that_needs_outside_data_for_each_turn_is_no_cycle() {
        assert!(dataset_cycles(&[dag("carry", &["raw", "state"], "state")]).is_empty());
    }
}
