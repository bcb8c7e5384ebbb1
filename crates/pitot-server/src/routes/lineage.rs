//! Serves the lineage graph, whole or around one DAG or dataset.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use pitot_client::api::{Edge, EdgeKind, Lineage, Link};
use pitot_model::text::suggest;
use pitot_model::{DagId, DatasetName};
use schemars::JsonSchema;
use serde::Deserialize;

use super::datasets::is_late;
use super::{State, upstream};
use crate::extract::Query;
use crate::lineage::{ArrowKind, Graph, Node, arrows};
use crate::problem::{Answer, Problem};

const MOST_NODES: usize = 150;

#[derive(Deserialize, JsonSchema)]
pub struct Focus {
    dag: Option<DagId>,
    dataset: Option<DatasetName>,
    /// How many arrows to follow from the DAG or dataset.
    depth: Option<u32>,
}

pub async fn show(server: State, Query(Focus { dag, dataset, depth }): Query<Focus>) -> Answer<Lineage> {
    let mut dags = server.store.dags("", usize::MAX).await?;
    let mut datasets = BTreeMap::from_iter(server.store.datasets("", usize::MAX).await?);
    dags.retain(|(record, _)| record.missing_since.is_none() || dag.as_ref() == Some(&record.id));
    let arrows = Vec::from_iter(dags.iter().flat_map(|(_, dag)| arrows(dag)));
    let graph = Graph::of(&arrows);
    let is_known = |name: &DatasetName| datasets.contains_key(name) || graph.has(&Node::Dataset(name.clone()));
    let dataset = dataset.map(|given| if is_known(&given) { given } else { DatasetName::from(given.trim()) });
    let starts = match (&dag, &dataset) {
        (Some(_), Some(_)) => return Err(Problem::invalid("give dag or dataset, not both")),
        (Some(dag), None) => vec![Node::Dag(server.dag(dag).await?.0.id)],
        (None, Some(name)) if !is_known(name) => {
            let hint = suggest(name, datasets.keys().map(|known| &**known));
            return Err(Problem::not_found(format!("there is no dataset {name:?}{hint}")));
        }
        (None, Some(name)) => vec![Node::Dataset(name.clone())],
        (None, None) => {
            let late =
                datasets.iter().filter(|(_, listing)| is_late(listing)).map(|(name, _)| Node::Dataset(name.clone()));
            let linked = arrows.iter().map(|(from, ..)| from.clone());
            let lone = dags.iter().map(|(record, _)| Node::Dag(record.id.clone()));
            late.chain(linked).chain(lone).chain(datasets.keys().cloned().map(Node::Dataset)).collect()
        }
    };
    let nodes = match dag.is_some() || dataset.is_some() {
        true => graph.around(&starts[0], depth.unwrap_or(u32::MAX)),
        false => graph.connected(starts.iter()),
    };
    let shown = BTreeSet::from_iter(nodes.iter().copied().take(MOST_NODES));

    dags.retain(|(record, _)| shown.contains(&Node::Dag(record.id.clone())));
    let ids = Vec::from_iter(dags.iter().map(|(record, _)| record.id.clone()));
    let pending = server.store.pending_counts(&ids).await?;
    let mut edges = Vec::new();
    let mut links = Vec::new();
    for arrow in arrows.iter().filter(|(from, to, _)| shown.contains(from) && shown.contains(to)) {
        match arrow.clone() {
            (Node::Dataset(dataset), Node::Dag(dag), ArrowKind::Edge(kind))
            | (Node::Dag(dag), Node::Dataset(dataset), ArrowKind::Edge(kind)) => {
                let pending = pending.get(&(dag.clone(), dataset.clone())).filter(|_| kind == EdgeKind::Triggers);
                edges.push(Edge { dag, dataset, kind, pending: pending.copied().unwrap_or(0) });
            }
            (Node::Dag(from), Node::Dag(to), ArrowKind::Link(kind)) if ids.contains(&from) && ids.contains(&to) => {
                links.push(Link { from, to, kind });
            }
            _ => {}
        }
    }
    let listings = shown.iter().filter_map(|node| match node {
        Node::Dataset(name) => Some((name.clone(), datasets.remove(name).unwrap_or_default())),
        Node::Dag(_) => None,
    });
    let listings = Vec::from_iter(listings);
    let mut views = Vec::new();
    let projects = server.store.projects().await?;
    for (record, dag) in &dags {
        views.push(server.dag_view(record, dag, &projects, 1).await?);
    }
    let datasets = server.datasets_view(listings).await;
    let left_out = nodes.len() - shown.len();
    let mut lineage = Lineage { dags: views, datasets, edges, links, left_out, suspects: Vec::new() };
    if let Some(dag) = &dag {
        lineage.suspects = upstream::suspects(&server.0, dag).await?;
    }
    Ok(Json(lineage))
}
