//! Lists datasets, with their freshness and the state of their watchers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;

use axum::Json;
use pitot_bus::Inquiry;
use pitot_client::api::{Dataset, Page};
use pitot_model::DatasetName;
use pitot_model::record::{CheckStatus, DatasetRecord, WatchState, WatchStatus};
use pitot_model::time::show_duration;
use pitot_store::DatasetListing;
use schemars::JsonSchema;
use serde::Deserialize;

use super::State;
use crate::Server;
use crate::extract::{Paging, Query};
use crate::lineage::{Node, arrows};
use crate::problem::{Answer, Problem};
use crate::search::{SearchText, rank};

const READ_AT_ONCE: usize = 2_000;

#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    /// Part of the name. The dataset with just that name comes first, and then those whose name begins so.
    q: Option<SearchText>,
    only: Option<DatasetTrouble>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum DatasetTrouble {
    Late,
    Broken,
}

pub async fn list(server: State, paging: Paging, Query(Filter { q, only }): Query<Filter>) -> Answer<Page<Dataset>> {
    let search = q.as_ref();
    let last_shown = paging.cursor.as_deref().map(|name| rank(search, name));
    let may_fit = |(name, listing): &(DatasetName, DatasetListing)| match only {
        _ if Some(rank(search, name)) <= last_shown => false,
        _ if q.as_ref().is_some_and(|search| !search.is_in(name)) => false,
        Some(DatasetTrouble::Late) => is_late(listing),
        Some(DatasetTrouble::Broken) => is_watched(listing),
        None => true,
    };
    let is_broken = |dataset: &Dataset| dataset.watch.as_ref().is_some_and(|watch| watch.state == WatchState::Broken);
    let batch_size = if q.is_none() && only.is_none() { paging.to_read() } else { READ_AT_ONCE };
    let mut found = Vec::<Dataset>::new();
    // The best fit for a search can have any place among the names, so a search reads them all.
    let mut next = Some(paging.cursor.clone().filter(|_| search.is_none()).unwrap_or_default());
    let named = if only.is_none() { named_by_dags(&server).await? } else { BTreeSet::new() };
    while let Some(after) = next.filter(|_| search.is_some() || found.len() < paging.to_read()) {
        let unknown = named.range::<str, _>((Bound::Excluded(&*after), Bound::Unbounded)).take(batch_size);
        let mut listings = BTreeMap::from_iter(unknown.map(|name| (name.clone(), DatasetListing::default())));
        listings.extend(server.store.datasets(&after, batch_size).await?);
        let listings = Vec::from_iter(listings.into_iter().take(batch_size));
        next = listings.get(batch_size - 1).map(|(name, _)| name.to_string());
        let views = server.datasets_view(listings.into_iter().filter(may_fit).collect()).await;
        found.extend(views.into_iter().filter(|dataset| only != Some(DatasetTrouble::Broken) || is_broken(dataset)));
        found.sort_by(|a, b| rank(search, &a.dataset).cmp(&rank(search, &b.dataset)));
        found.truncate(paging.to_read());
    }
    Ok(Json(paging.page(found, |dataset| dataset.dataset.to_string())))
}

/// Returns the datasets that DAGs name. An input that has never had an event is in no table, yet it may be just the one
/// that a user is looking for.
async fn named_by_dags(server: &Server) -> Result<BTreeSet<DatasetName>, Problem> {
    let defined =
        server.store.dags("", usize::MAX).await?.into_iter().filter(|(record, _)| record.missing_since.is_none());
    let ends = defined.flat_map(|(_, dag)| arrows(&dag)).flat_map(|(from, to, _)| [from, to]);
    Ok(ends.filter_map(|end| if let Node::Dataset(name) = end { Some(name) } else { None }).collect())
}

pub fn is_late(listing: &DatasetListing) -> bool {
    listing.record.as_ref().is_some_and(|record| record.declared && record.late)
}

fn is_watched(listing: &DatasetListing) -> bool {
    listing.record.as_ref().is_some_and(|record| record.declared && record.definition.watch.is_some())
}

impl Server {
    pub(super) async fn datasets_view(&self, listings: Vec<(DatasetName, DatasetListing)>) -> Vec<Dataset> {
        let watched = listings.iter().filter(|(_, listing)| is_watched(listing)).map(|(name, _)| name.clone());
        let (mut watches, outage) = self.watch_statuses(&Vec::from_iter(watched)).await;
        let view = |(name, DatasetListing { record, activity }): (DatasetName, DatasetListing)| {
            let record = record.filter(|record| record.declared);
            Dataset {
                description: record.as_ref().and_then(|record| record.definition.description.clone()),
                events: activity.map_or(0, |activity| activity.events),
                last_seq: activity.map(|activity| activity.last_seq),
                last_event_at: activity.map(|activity| activity.last_at),
                freshness: record.as_ref().and_then(|record| record.definition.freshness).map(show_duration),
                late: record.as_ref().is_some_and(|record| record.late),
                watch: watches.remove(&name).or_else(|| unanswered_watch(record.as_ref()?, outage.as_deref()?)),
                dataset: name,
            }
        };
        listings.into_iter().map(view).collect()
    }

    /// Returns the watchers of `datasets` that a triggerer knows and, if a triggerer could not be asked, the cause.
    pub(super) async fn watch_statuses(
        &self,
        datasets: &[DatasetName],
    ) -> (HashMap<DatasetName, WatchStatus>, Option<String>) {
        let inquiries = datasets.chunks(Inquiry::LISTED).map(|chunk| Inquiry::Watches(chunk.to_vec()));
        let (findings, outage) = self.inquire(inquiries.collect()).await;
        (findings.watches.into_iter().map(|watch| (watch.dataset.clone(), watch)).collect(), outage)
    }
}

/// Returns the status to show for a watcher whose triggerer could not be asked.
fn unanswered_watch(record: &DatasetRecord, outage: &str) -> Option<WatchStatus> {
    let source: &str = (&record.definition.watch.as_ref()?.source).into();
    Some(WatchStatus {
        dataset: record.definition.name.clone(),
        source: source.to_owned(),
        state: WatchState::Broken,
        check: CheckStatus { error: Some(outage.to_owned()), ..CheckStatus::default() },
        requests_per_day: 0,
    })
}
