//! Searches the waits.
//!
//! No one part knows all about them. The triggerers know what deferred waits seek and see, and the store knows each
//! wait's DAG and task, and the waits that workers check. So each part names candidates, and the server tests them.

use std::collections::HashMap;

use pitot_bus::{Inquiry, WaitSearch};
use pitot_client::api::Wait;
use pitot_model::DagId;
use pitot_model::record::{Attempt, CheckStatus};
use pitot_store::{Matches, WaitPosition, Waiting, read_matching};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::Server;
use crate::problem::Problem;
use crate::search::SearchText;

#[derive(Default, Deserialize, JsonSchema)]
pub struct Filter {
    dag: Option<String>,
    /// Part of a wait's DAG or task, or of what it seeks, last saw or failed with.
    q: Option<SearchText>,
    source: Option<String>,
    place: Option<String>,
    /// With `true`, only the waits whose latest check failed.
    failing: Option<bool>,
}

impl Filter {
    /// Whether it asks for more than the store can tell.
    fn is_search(&self) -> bool {
        self.q.is_some() || self.source.is_some() || self.place.is_some() || self.failing == Some(true)
    }
}

/// A wait that may match. It is `None` if it has just ended.
type Candidate = (WaitPosition, Option<Wait>);

/// Returns up to `limit` waits that pass `filter`, oldest run first, from after `start`.
pub async fn find(
    server: &Server,
    filter: &Filter,
    start: Option<WaitPosition>,
    limit: usize,
) -> Result<Matches<Wait, WaitPosition>, Problem> {
    if let Some(dag) = &filter.dag {
        server.dag(dag).await?;
    }
    if !filter.is_search() {
        let mut waiting = server.store.waiting(filter.dag.as_deref(), start.unwrap_or_default(), limit + 1).await?;
        let has_more = waiting.len() > limit;
        waiting.truncate(limit);
        let next = waiting.last().filter(|_| has_more).map(Waiting::position);
        return Ok(Matches { rows: server.waits_view(waiting).await, next });
    }
    let named_dags = dags_named(server, filter).await?;
    // Candidates are tested a piece at a time, and the last piece may reach past the limit.
    let asked_at_once = limit + 1 + Inquiry::LISTED;
    let search = Search { server, filter, named_dags, asked_at_once, found: Mutex::default() };
    let weigh = |(_, wait): &Candidate| wait.as_ref().is_some_and(|wait| search.passes(wait)).then_some(0);
    let read_piece = |after: Option<WaitPosition>, count: usize| search.candidates(after.unwrap_or_default(), count);
    let Matches { rows, next } =
        read_matching(limit, start, |(position, _): &Candidate| *position, weigh, read_piece).await?;
    Ok(Matches { rows: rows.into_iter().filter_map(|(_, wait)| wait).collect(), next })
}

/// Returns the DAGs that have the searched text in their id, or in the id of a task.
async fn dags_named(server: &Server, filter: &Filter) -> Result<Vec<DagId>, Problem> {
    let Some(search) = filter.q.as_ref().filter(|_| filter.dag.is_none()) else { return Ok(Vec::new()) };
    let mut dags = server.store.dags("", usize::MAX).await?;
    dags.retain(|(_, dag)| search.is_in(&dag.id) || dag.tasks.iter().any(|task| search.is_in(&task.id)));
    Ok(dags.into_iter().map(|(record, _)| record.id).collect())
}

struct Search<'a> {
    server: &'a Server,
    filter: &'a Filter,
    named_dags: Vec<DagId>,
    /// How many waits the triggerers are asked for. Each question makes them go through all that they have.
    asked_at_once: usize,
    found: Mutex<Found>,
}

/// What is left of the triggerers' latest answer.
#[derive(Default)]
struct Found {
    attempts: Vec<Attempt>,
    /// Whether the triggerers have no further match after these.
    is_all: bool,
}

impl Search<'_> {
    fn passes(&self, wait: &Wait) -> bool {
        let Filter { q, source, place, failing, .. } = self.filter;
        let CheckStatus { seeks, last_seen, error, .. } = &wait.check;
        let mentions = |search: &SearchText| {
            let mut said = [Some(seeks), last_seen.as_ref(), error.as_ref()].into_iter().flatten();
            search.is_in(&wait.dag)
                || search.is_in(&wait.task)
                || said.any(|text| search.is_shown_in(text, self.server.clients.vault()))
        };
        source.as_ref().is_none_or(|source| *source == wait.source)
            && place.as_ref().is_none_or(|place| *place == wait.place)
            && (*failing != Some(true) || error.is_some())
            && q.as_ref().is_none_or(mentions)
    }

    /// Returns the first `count` candidates after `after`, of all parts together.
    async fn candidates(&self, after: WaitPosition, count: usize) -> Result<Vec<Candidate>, Problem> {
        let Filter { dag, failing, .. } = self.filter;
        let store = &self.server.store;
        let mut positions = Vec::new();
        let mut waiting = Vec::new();
        // The triggerers search all projects, and a cursor must not tell what they have found in the others.
        if dag.is_some() || self.server.is_limited() {
            waiting = store.waiting(dag.as_deref(), after, count).await?;
        } else {
            let attempts = self.found_by_triggerers(after, count).await?;
            positions.extend(attempts.iter().map(|attempt| (attempt.run, attempt.instance_index)));
            waiting.extend(store.waiting_as(&attempts).await?);
            waiting.extend(store.waiting_in(&self.named_dags, after, count).await?);
            // A check that fails on a worker ends its try, so no rescheduled wait is failing.
            if *failing != Some(true) {
                waiting.extend(store.rescheduled(after, count).await?);
            }
        }
        positions.extend(waiting.iter().map(Waiting::position));
        positions.sort_unstable();
        positions.dedup();
        positions.truncate(count);

        waiting.retain(|wait| positions.binary_search(&wait.position()).is_ok());
        waiting.sort_by_key(Waiting::position);
        waiting.dedup_by_key(|wait| wait.position());
        let viewed = Vec::from_iter(waiting.iter().map(Waiting::position));
        let views = self.server.waits_view(waiting).await;
        let mut views = HashMap::<_, _>::from_iter(viewed.into_iter().zip(views));
        Ok(positions.into_iter().map(|position| (position, views.remove(&position))).collect())
    }

    /// Returns the triggerers' first `count` matches after `after`. It asks them only if their last answer has run out.
    async fn found_by_triggerers(&self, after: WaitPosition, count: usize) -> Result<Vec<Attempt>, Problem> {
        let mut found = self.found.lock().await;
        found.attempts.retain(|attempt| (attempt.run, attempt.instance_index) > after);
        if found.attempts.len() < count && !found.is_all {
            found.attempts = self.ask_triggerers(after).await?;
            found.is_all = found.attempts.len() < self.asked_at_once;
        }
        Ok(found.attempts.iter().take(count).copied().collect())
    }

    async fn ask_triggerers(&self, after: WaitPosition) -> Result<Vec<Attempt>, Problem> {
        let search = WaitSearch {
            text: self.filter.q.as_ref().map(|search| search.as_str().to_owned()),
            source: self.filter.source.clone(),
            place: self.filter.place.clone(),
            only_failing: self.filter.failing == Some(true),
            after: Attempt { run: after.0, instance_index: after.1, serial: u32::MAX },
            limit: self.asked_at_once,
        };
        let mut found = self.server.inquire_all(Inquiry::Search(search)).await?.found;
        found.retain(|attempt| attempt.standalone_wait().is_none());
        found.sort_unstable();
        found.truncate(self.asked_at_once);
        Ok(found)
    }
}
