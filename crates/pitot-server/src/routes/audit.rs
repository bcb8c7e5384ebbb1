//! Lists the audit trail.

use axum::Json;
use pitot_client::api::Page;
use pitot_connect::Vault;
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
    let mut filter = AuditFilter {
        actor,
        action,
        dag,
        run_id,
        text: q.as_ref().map(|text| text.as_str().to_owned()),
        since: since.map(|text| time_or_age("since", &text)).transpose()?,
        until: until.map(|text| time_or_age("until", &text)).transpose()?,
        before: paging.numeric_cursor()?,
        for_admin: server.caller().is_some_and(|caller| caller.allows(Scope::Admin)),
    };
    let is_shown = |entry: &AuditEntry| q.as_ref().is_none_or(|search| mentions(entry, search, server.clients.vault()));
    // The store finds the text as it was written. The few entries in which it has become a secret are passed over.
    let mut entries = Vec::new();
    loop {
        let piece = server.store.audit(filter.clone(), paging.to_read()).await?;
        let is_last = piece.len() < paging.to_read();
        filter.before = piece.last().map(|(id, _)| *id);
        entries.extend(piece.into_iter().filter(|(_, entry)| is_shown(entry)));
        if is_last || entries.len() >= paging.to_read() {
            break;
        }
    }
    let Page { items, next } = paging.page(entries, |(id, _)| id.to_string());
    Ok(Json(Page { items: items.into_iter().map(|(_, entry)| entry).collect(), next }))
}

fn mentions(entry: &AuditEntry, search: &SearchText, vault: &Vault) -> bool {
    search.is_in(&entry.actor)
        || search.is_in(<&str>::from(entry.action))
        || search.is_in(&entry.target)
        || entry.detail.iter().chain(&entry.note).any(|text| search.is_shown_in(text, vault))
}

fn time_or_age(field: &str, text: &str) -> Result<Time, Problem> {
    parse_time(field, text, chrono_tz::UTC).or_else(|not_a_time| {
        time::parse_duration(text).map(|age| time::earlier(time::now(), age)).map_err(|_| not_a_time)
    })
}
