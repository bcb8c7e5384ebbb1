//! Tells another tool's YAML document from a Pitot definition that has a mistake. Many tools use the keys `dag`,
//! `dataset` and `tasks`, so a key alone proves nothing.

use crate::dag::DAG;
use crate::dataset::DATASET;
use crate::spelling::Speller;
use crate::task::{TASK, is_kind};
use crate::watch::WATCH;
use crate::yaml::{Kind, Node};

/// Returns whether a document that has `dag`, `dataset` or `tasks` is another tool's. Without `is_whole`, a syntax
/// error has cut the document short, and so what it lacks says nothing.
pub fn is_foreign(document: &Node, is_whole: bool, speller: &Speller) -> bool {
    let name = document.get("dag").or_else(|| document.get("dataset"));
    if has_our_content(document) || name.is_some_and(has_our_content) {
        return false;
    }
    if names_an_operator(document) {
        return true;
    }
    match name.map(|name| &name.kind) {
        Some(Kind::Map(_)) => true,
        Some(Kind::Scalar { .. }) => {
            is_whole && document.get("tasks").is_none() && has_mostly_unknown_keys(document, speller)
        }
        Some(Kind::List(_) | Kind::Invalid) => false,
        None => is_whole,
    }
}

/// Returns whether a mapping holds something that is written only for Pitot.
fn has_our_content(mapping: &Node) -> bool {
    let watches = mapping.get("watch").is_some_and(|watch| keys(watch).any(|key| WATCH.has(key)));
    watches || mapping.get("triggered_by").is_some() || has_our_task(mapping)
}

fn has_our_task(owner: &Node) -> bool {
    let Some(tasks) = owner.get("tasks") else { return false };
    let mut members = tasks.entries().iter().map(|(_, member)| member).chain(tasks.items());
    members.any(|member| is_our_task(member) || has_our_task(member))
}

fn is_our_task(task: &Node) -> bool {
    let known = keys(task).filter(|key| TASK.has(key)).count();
    keys(task).any(is_kind) && 2 * known >= task.entries().len() && !names_an_operator(task)
}

/// The tools that make Airflow's DAGs from YAML, such as dag-factory and gusty, name each task's class.
fn names_an_operator(mapping: &Node) -> bool {
    ["operator", "decorator"].iter().any(|key| mapping.get(key).and_then(Node::text).is_some())
}

/// A key counts as known also if it is misspelt, or belongs in another of Pitot's mappings.
fn has_mostly_unknown_keys(document: &Node, speller: &Speller) -> bool {
    let ours = || [DAG, DATASET, WATCH, TASK].into_iter().flat_map(|shape| shape.key_names());
    let is_known = |key: &&str| key.starts_with("x-") || speller.nearest(key, ours()).is_some();
    2 * keys(document).filter(is_known).count() < document.entries().len()
}

fn keys(mapping: &Node) -> impl Iterator<Item = &str> {
    mapping.entries().iter().filter_map(|(key, _)| key.text())
}
