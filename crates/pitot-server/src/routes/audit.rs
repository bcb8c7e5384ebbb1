//! Lists the audit trail.

use axum::Json;
use pitot_client::api::Page;
use pitot_model::record::{AuditAction, AuditEntry, Scope};
use pitot_model::time::{self, Time};
use pitot_store::AuditFilter;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{State, parse_time};
use crate::extract::{Paging, Query};
use crate::problem::{Answer, Problem};
use crate::search::SearchText;

#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    /// Part of the actor, the action, the target, the detail or the note.
    q: Option<SearchText>,
    /// The actor's whole name.
    actor: Option<String>,
    action: Option<AuditAction>,
    dag: Option<String>,
    run_id: Option<String>,
    /// A date or an instant, in UTC unless it has an offset; or an age, such as `2h`.
    since: Option<String>,
    /// The end of the period, which is not part of it. It is written like `since`.
    until: Option<String>,
}

pub async fn list(server: State, paging: Paging, Query(filter): Query<Filter>) -> Answer<Page<AuditEntry>> {
    let Filter { q, actor, action, dag, run_id, since, until } = filter;
    let filter = AuditFilter {
        actor,
        action,
        dag,
        run_id,
        text: q.map(|text| text.as_str().to_owned()),
        since: since.map(|text| time_or_age("since", &text)).transpose()?,
        until: until.map(|text| time_or_age("until", &text)).transpose()?,
        before: paging.numeric_cursor()?,
        for_admin: server.caller().is_some_and(|caller| caller.allows(Scope::Admin)),
    };
    let entries = server.store.audit(filter, paging.to_read()).await?;
    let Page { items, next } = paging.page(entries, |(id, _)| id.to_string());
    Ok(Json(Page { items: items.into_iter().map(|(_, entry)| entry).collect(), next }))
}

fn time_or_age(field: &str, text: &str) -> Result<Time, Problem> {
    parse_time(field, text, chrono_tz::UTC).or_else(|not_a_time| {
        time::parse_duration(text).map(|age| time::earlier(time::now(), age)).map_err(|_| not_a_time)
    })
}
