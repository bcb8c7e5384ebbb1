//! Lists and searches runs.

use std::collections::HashSet;

use axum::Json;
use pitot_client::api::{Page, Run};
use pitot_connect::Vault;
use pitot_model::DagId;
use pitot_model::record::{self, RunState};
use pitot_model::time::Time;
use pitot_store::{Matches, RunFilter, RunPosition, TimeRange, read_matching};
use schemars::JsonSchema;
use serde::Deserialize;

use super::parse_time;
use crate::Server;
use crate::extract::Paging;
use crate::problem::{Answer, Problem};
use crate::search::SearchText;

#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    state: Option<RunState>,
    backfill: Option<u64>,
    /// Whether the run has succeeded although a task failed.
    has_failed_tasks: Option<bool>,
    /// A whole tag of the run's DAG.
    tag: Option<String>,
    /// The project of the run's DAG.
    project: Option<String>,
    /// Part of the run's id, DAG, partition or note.
    q: Option<SearchText>,
    /// Only runs that ended, or else began, at or after this date or time. It is in UTC unless it has an offset.
    since: Option<String>,
    /// Only runs that ended, or else began, before this date or time.
    until: Option<String>,
}

pub async fn page(server: &Server, paging: Paging, dag: Option<String>, filter: Filter) -> Answer<Page<Run>> {
    let Filter { state, backfill, has_failed_tasks, tag, project, q, since, until } = filter;
    let range = TimeRange { since: parse_bound("since", since)?, until: parse_bound("until", until)? };
    let may_have_failed_tasks = has_failed_tasks == Some(true);
    // Whoever looks for failures, or within a span of time, wants the latest to have happened and not to have been made.
    let is_by_time = state == Some(RunState::Failed) || may_have_failed_tasks || range != TimeRange::default();
    let filter = RunFilter { dag, state, backfill, may_have_failed_tasks, ..RunFilter::default() };
    let dags = dags_with(server, tag.as_deref(), project.as_deref()).await?;
    if dags.as_ref().is_some_and(HashSet::is_empty) {
        return Ok(Json(Page { items: Vec::new(), next: None }));
    }

    let weigh = |run: &record::Run| {
        let fits = dags.as_ref().is_none_or(|dags| dags.contains(&run.dag))
            && has_failed_tasks.is_none_or(|wanted| wanted == (run.failures_in_success() > 0))
            && q.as_ref().is_none_or(|search| mentions(run, search, server.clients.vault()));
        fits.then(|| run.detail.conf_bytes())
    };
    let read_piece = |last: Option<RunPosition>, count: usize| {
        let filter = filter.clone();
        async move {
            match is_by_time {
                true => server.store.runs_by_time(&filter, range, last, count).await,
                false => server.store.runs(&RunFilter { before: last.map(|last| last.key), ..filter }, count).await,
            }
        }
    };
    let start = paging.cursor_as(parse_cursor)?;
    let Matches { rows, next } = read_matching(paging.page_size(), start, RunPosition::of, weigh, read_piece).await?;
    if let Some(dag) = filter.dag.as_deref().filter(|_| rows.is_empty()) {
        server.dag(dag).await?;
    }
    let positions = Vec::from_iter(rows.iter().map(RunPosition::of));
    let items = server.first_runs_view(rows).await?;
    let next = if items.len() < positions.len() { Some(positions[items.len() - 1]) } else { next };
    Ok(Json(Page { items, next: next.map(cursor) }))
}

fn parse_bound(name: &str, text: Option<String>) -> Result<Option<Time>, Problem> {
    text.filter(|text| !text.is_empty()).map(|text| parse_time(name, &text, chrono_tz::UTC)).transpose()
}

fn cursor(RunPosition { time, key }: RunPosition) -> String {
    format!("{}.{key}", time.timestamp_micros())
}

fn parse_cursor(cursor: &str) -> Option<RunPosition> {
    let (micros, key) = cursor.split_once('.')?;
    Some(RunPosition { time: Time::from_timestamp_micros(micros.parse().ok()?)?, key: key.parse().ok()? })
}

/// Returns the DAGs that have the tag and the project today, or `None` if neither is asked for.
async fn dags_with(
    server: &Server,
    tag: Option<&str>,
    project: Option<&str>,
) -> Result<Option<HashSet<DagId>>, Problem> {
    if tag.is_none() && project.is_none() {
        return Ok(None);
    }
    let mut dags = server.store.dags("", usize::MAX).await?;
    dags.retain(|(_, dag)| super::dags::belongs_to(dag, tag, project));
    Ok(Some(dags.into_iter().map(|(record, _)| record.id).collect()))
}

fn mentions(run: &record::Run, search: &SearchText, vault: &Vault) -> bool {
    let mut masked = [run.partition.as_deref(), run.detail.note.as_deref()].into_iter().flatten();
    search.is_in(&run.run_id) || search.is_in(&run.dag) || masked.any(|text| search.is_shown_in(text, vault))
}
