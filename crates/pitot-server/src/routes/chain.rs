//! Follows events and runs from one to the next, backwards to their causes and forwards to their effects.

use std::collections::HashSet;

use axum::Json;
use pitot_client::api::{Chain, ChainStep, Fate, ProducingRun};
use pitot_model::record::{self, Event, EventSeq, EventView, RunKey};
use pitot_model::{DagId, JsonMap, RunId};
use pitot_store::RunSelector;

use super::{State, events};
use crate::Server;
use crate::extract::Path;
use crate::problem::{Answer, Problem};

/// How many steps each side of a chain has at most.
const MOST_STEPS: usize = 100;
/// How many branches of a step are followed, so that a wide step leaves room for those after it.
const MOST_BRANCHES: usize = 20;

pub async fn of_event(server: State, Path(seq): Path<EventSeq>) -> Answer<Chain> {
    chain(&server, Node::Event(Box::new(events::event(&server, seq).await?))).await
}

pub async fn of_run(server: State, Path((dag, run_id)): Path<(DagId, RunId)>) -> Answer<Chain> {
    chain(&server, Node::Run(server.run(&dag, &run_id).await?.run.key)).await
}

/// What a chain can go on from.
#[derive(Clone)]
enum Node {
    Event(Box<Event>),
    Run(RunKey),
}

#[derive(PartialEq, Eq, Hash)]
enum NodeId {
    Event(EventSeq),
    Run(RunKey),
}

impl Node {
    fn id(&self) -> NodeId {
        match self {
            Self::Event(event) => NodeId::Event(event.seq),
            Self::Run(key) => NodeId::Run(*key),
        }
    }
}

/// A step, with the node from which the chain goes on behind it.
type Branch = (ChainStep, Option<Node>);

#[derive(Clone, Copy)]
enum Side {
    Upstream,
    Downstream,
}

async fn chain(server: &Server, start: Node) -> Answer<Chain> {
    let upstream = walk(server, start.clone(), Side::Upstream).await?;
    let downstream = walk(server, start, Side::Downstream).await?;
    Ok(Json(Chain { upstream, downstream }))
}

/// Returns the tree of one side, depth first. A node that is reached twice has its branches only the first time.
async fn walk(server: &Server, start: Node, side: Side) -> Result<Vec<ChainStep>, Problem> {
    let mut steps = Vec::new();
    let mut seen = HashSet::from([start.id()]);
    // The start has no step on which to say that it is cut, so it gets as many branches as there may be steps.
    let mut to_visit = branches(server, start, side, MOST_STEPS).await?;
    to_visit.truncate(MOST_STEPS);
    to_visit.reverse();
    while let Some((mut step, node)) = to_visit.pop() {
        if let Some(node) = node.filter(|node| seen.insert(node.id())) {
            let room = MOST_BRANCHES.min(MOST_STEPS - steps.len() - to_visit.len() - 1);
            let mut next = branches(server, node, side, room + 1).await?;
            step.is_cut = next.len() > room;
            next.truncate(room);
            let depth = step.depth + 1;
            to_visit.extend(next.into_iter().rev().map(|(step, node)| (ChainStep { depth, ..step }, node)));
        }
        steps.push(step);
    }
    Ok(steps)
}

/// Returns the first branches of a node. There are at least `wanted` of them, if the node has so many.
async fn branches(server: &Server, node: Node, side: Side, wanted: usize) -> Result<Vec<Branch>, Problem> {
    match (node, side) {
        (Node::Event(event), Side::Upstream) => Ok(Vec::from_iter(origin(server, &event).await?)),
        (Node::Event(event), Side::Downstream) => effects(server, *event, wanted).await,
        (Node::Run(run), Side::Upstream) => inputs(server, run, wanted).await,
        (Node::Run(run), Side::Downstream) => {
            Ok(server.store.produced_by(run, 0, wanted).await?.into_iter().map(event_branch).collect())
        }
    }
}

/// Returns the original of a replay, or the run that produced an event.
async fn origin(server: &Server, event: &Event) -> Result<Option<Branch>, Problem> {
    if let Some(original) = event.body.replay_of() {
        return Ok(server.store.event(original).await?.map(event_branch));
    }
    let Some(producer) = &event.body.origin.producer else { return Ok(None) };
    // A later run may have taken the id of one that was deleted. The event's own id tells which run it came from.
    let is_producer = |run: &record::Run| event.body.id.starts_with(&format!("{}.", run.key));
    let run = find_run(server, &producer.dag, &producer.run_id).await?.filter(is_producer);
    let state = run.as_ref().map(|run| run.state);
    let failed_tasks = run.as_ref().map_or(0, record::Run::failures_in_success);
    let producer =
        Some(ProducingRun { dag: producer.dag.clone(), run_id: producer.run_id.clone(), state, failed_tasks });
    Ok(Some((ChainStep { producer, ..ChainStep::default() }, run.map(|run| Node::Run(run.key)))))
}

/// Returns the fates of an event, and then its replays.
async fn effects(server: &Server, event: Event, wanted: usize) -> Result<Vec<Branch>, Problem> {
    let replays = server.store.replays_of(&event, wanted).await?;
    let mut fates = server.ledger_view(vec![event]).await?.remove(0).fates;
    fates.truncate(wanted);
    let mut effects = Vec::new();
    for fate in fates {
        let run = match &fate {
            Fate::Claimed { dag, run_id, state: Some(_), .. } | Fate::Met { dag, run_id, .. } => {
                find_run(server, dag, run_id).await?
            }
            Fate::Claimed { state: None, .. } | Fate::Pending { .. } | Fate::Dropped { .. } => None,
        };
        effects.push((ChainStep { fate: Some(fate), ..ChainStep::default() }, run.map(|run| Node::Run(run.key))));
    }
    effects.extend(replays.into_iter().map(event_branch));
    Ok(effects)
}

/// Returns the events that a run claimed, and then those that it waited for.
async fn inputs(server: &Server, run: RunKey, wanted: usize) -> Result<Vec<Branch>, Problem> {
    let mut events = server.store.claimed_after(run, 0, wanted).await?;
    for needed in server.store.events_needed(run).await? {
        if events.len() < wanted && events.iter().all(|event| event.seq != needed.seq) {
            events.extend(server.store.event(needed.seq).await?);
        }
    }
    Ok(events.into_iter().map(event_branch).collect())
}

async fn find_run(server: &Server, dag: &str, run_id: &RunId) -> Result<Option<record::Run>, Problem> {
    Ok(server.store.run(dag, &RunSelector::Id(run_id.clone())).await?)
}

/// Keeps only the file's name of the event's `extra`, so that a chain of large events stays small.
fn event_branch(mut event: Event) -> Branch {
    let file = event.body.extra.unpack().remove(EventView::FILE).filter(|name| name.is_string());
    event.body.extra = JsonMap::from_iter(file.map(|name| (EventView::FILE.to_owned(), name))).into();
    (ChainStep { event: Some(event.view()), ..ChainStep::default() }, Some(Node::Event(Box::new(event))))
}
