//! The graph of datasets and DAGs, and the part of it that one picture can hold.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use pitot_client::api::{EdgeKind, LinkKind};
use pitot_model::definition::{Action, Dag, Operator, Sensor};
use pitot_model::text::Template;
use pitot_model::{DagId, DatasetName, Name};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Node {
    Dataset(DatasetName),
    Dag(DagId),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ArrowKind {
    Edge(EdgeKind),
    Link(LinkKind),
}

/// Returns the arrows that start or end at a DAG, each from upstream to downstream. A name that is a template makes no
/// arrow.
pub fn arrows(dag: &Dag) -> BTreeSet<(Node, Node, ArrowKind)> {
    let own = || Node::Dag(dag.id.clone());
    let input = |dataset: DatasetName, kind| (Node::Dataset(dataset), own(), ArrowKind::Edge(kind));
    let plain = |name: &Template| name.is_plain().then(|| Name::from(&*name.0));
    let other = |name: &Template| plain(name).map(DagId::from).filter(|name| *name != dag.id).map(Node::Dag);
    let mut arrows = BTreeSet::from_iter(dag.inputs().into_iter().map(|dataset| input(dataset, EdgeKind::Triggers)));
    arrows.extend(dag.requires.iter().map(|required| input(required.dataset.clone(), EdgeKind::Requires)));
    for task in &dag.tasks {
        let outlets = task.outlets.iter().map(|outlet| Node::Dataset(outlet.dataset.clone()));
        arrows.extend(outlets.map(|dataset| (own(), dataset, ArrowKind::Edge(EdgeKind::Produces))));
        arrows.extend(match &task.action {
            Action::Wait(sensor) => match &**sensor {
                Sensor::WaitDataset(wait) => {
                    plain(&wait.dataset).map(|dataset| input(dataset.into(), EdgeKind::Awaits))
                }
                Sensor::WaitTask(wait) => {
                    other(&wait.dag).map(|dag| (dag, own(), ArrowKind::Link(LinkKind::AwaitedBy)))
                }
                Sensor::WaitS3 { .. }
                | Sensor::WaitGcs { .. }
                | Sensor::WaitAzure { .. }
                | Sensor::WaitFile(_)
                | Sensor::WaitHdfs { .. }
                | Sensor::WaitSql { .. }
                | Sensor::WaitHttp(_)
                | Sensor::WaitTime(_)
                | Sensor::WaitApproval(_)
                | Sensor::WaitAirflow { .. } => None,
            },
            Action::Run(operator) if let Operator::TriggerDag(trigger) = &**operator => {
                other(&trigger.dag).map(|dag| (own(), dag, ArrowKind::Link(LinkKind::Starts)))
            }
            Action::Run(_) | Action::Empty => None,
        });
    }
    arrows
}

type Neighbours<'a> = HashMap<&'a Node, Vec<&'a Node>>;

/// Returns the nodes within `depth` steps of `start` in one direction, nearest first.
fn reach<'a>(side: &Neighbours<'a>, start: &'a Node, depth: u32) -> Vec<&'a Node> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let mut queue = VecDeque::from([(start, 0)]);
    while let Some((node, distance)) = queue.pop_front() {
        if distance <= depth && seen.insert(node) {
            found.push(node);
            queue.extend(side.get(node).into_iter().flatten().map(|next| (*next, distance + 1)));
        }
    }
    found
}

#[derive(Default)]
pub struct Graph<'a> {
    upstream: Neighbours<'a>,
    downstream: Neighbours<'a>,
}

impl<'a> Graph<'a> {
    pub fn of(arrows: &'a [(Node, Node, ArrowKind)]) -> Self {
        let mut graph = Self::default();
        for (from, to, _) in arrows {
            graph.upstream.entry(to).or_default().push(from);
            graph.downstream.entry(from).or_default().push(to);
        }
        graph
    }

    fn sides(&self) -> [&Neighbours<'a>; 2] {
        [&self.upstream, &self.downstream]
    }

    pub fn has(&self, node: &Node) -> bool {
        self.sides().into_iter().any(|side| side.contains_key(node))
    }

    /// Returns the nodes upstream or downstream of `focus`, nearest first. The two directions alternate, so that a list
    /// that is cut short has some of each, however many nodes the other has.
    pub fn around(&self, focus: &'a Node, depth: u32) -> Vec<&'a Node> {
        let sides = self.sides().into_iter().flat_map(|side| reach(side, focus, depth).into_iter().enumerate());
        let mut ranked = Vec::from_iter(sides);
        let mut seen = HashSet::new();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, node)| node).filter(|node| seen.insert(*node)).collect()
    }

    /// Returns each of `starts` followed by all that is connected to it, so that a list that is cut short has whole
    /// pipelines.
    pub fn connected(&self, starts: impl Iterator<Item = &'a Node>) -> Vec<&'a Node> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        for start in starts {
            let mut queue = VecDeque::from([start]);
            while let Some(node) = queue.pop_front() {
                if seen.insert(node) {
                    found.push(node);
                    queue.extend(self.sides().into_iter().filter_map(|side| side.get(node)).flatten());
                }
            }
        }
        found
    }
}
