//! Names the author of each change that a request makes, and decides which publishes the audit trail records.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::{Method, Uri};
use pitot_model::limits::AUTHORS_NOTE_BYTES;
use pitot_model::record::{AuditAction, AuditEntry, Author, NewEvent, Sealed, Token};
use pitot_model::text::note;
use pitot_model::time;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Server;
use crate::problem::Problem;

/// How many publishes of one token a server records in each [`PERIOD`].
const PUBLISHES_RECORDED: u32 = 20;
const PERIOD: Duration = Duration::from_secs(3_600);
/// How many datasets and ids the entry of a publish names.
const NAMED: usize = 5;

/// The query that every route takes which may change something.
#[derive(Deserialize, JsonSchema)]
pub struct NoteQuery {
    /// Why the change is made. The audit trail keeps it.
    note: Option<String>,
}

/// Returns the note that a request gives, if it gives one.
pub fn note_of(method: &Method, uri: &Uri) -> Result<Option<String>, Problem> {
    if method == Method::GET || uri.query().is_none() {
        return Ok(None);
    }
    let query = axum::extract::Query::<NoteQuery>::try_from_uri(uri);
    let given = query.map_err(|rejection| Problem::invalid(rejection.body_text()))?.0.note;
    match given.as_deref().map(str::trim) {
        None | Some("") => Ok(None),
        Some(text) if text.contains('\0') => Err(Problem::invalid("the note holds a NUL character")),
        Some(text) if text.len() > AUTHORS_NOTE_BYTES => {
            Err(Problem::invalid(format!("the note is {} bytes long; the limit is {AUTHORS_NOTE_BYTES}", text.len())))
        }
        Some(text) => Ok(Some(text.to_owned())),
    }
}

impl Server {
    /// Returns whom the audit trail names for the changes of this request.
    pub(crate) fn author(&self) -> Author {
        let actor = self.caller().map_or("Pitot", |caller| caller.actor()).to_owned();
        Author { actor, note: self.note().map(|note| self.clients.vault().mask(note).into_owned()) }
    }

    /// Like [`Self::author`], for a request that stores `records`. The vault does not know their secrets yet.
    pub(crate) fn author_of(&self, records: &[Sealed]) -> Author {
        Author { note: self.note().map(|note| self.clients.vault().mask_with(note, records)), ..self.author() }
    }

    /// Returns the entry for a change of this request that the server stores itself.
    pub(crate) fn audit_entry(&self, action: AuditAction, target: &str) -> AuditEntry {
        self.author().entry(action, target, time::now())
    }

    /// Returns the entry for making a token, a session or a sign-in code, or for ending one. Without a caller, as at a
    /// sign-in, the actor is the session's own.
    pub(crate) fn token_entry(&self, action: AuditAction, token: &Token) -> AuditEntry {
        let entry = self.audit_entry(action, &token.name);
        match self.caller() {
            Some(_) => entry,
            None => AuditEntry { actor: token.holder.clone().unwrap_or_else(|| token.name.clone()), ..entry },
        }
    }
}

/// Counts each token's publishes and new waits, of which only the first few in each hour are recorded.
///
/// Programs publish thousands of events a second, and each event is on record already. An entry for each would slow
/// them down, and bury what people have done.
#[derive(Default)]
pub struct PublishCounts(Mutex<HashMap<String, (Instant, u32)>>);

impl PublishCounts {
    /// Counts a publish of `actor`. Returns its number within the period, from 1.
    fn count(&self, actor: &str, now: Instant) -> u32 {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_current = |began: &Instant| now.duration_since(*began) < PERIOD;
        if let Some((_, count)) = counts.get_mut(actor).filter(|(began, _)| is_current(began)) {
            *count = count.saturating_add(1);
            return *count;
        }
        counts.retain(|_, (began, _)| is_current(began));
        counts.insert(actor.to_owned(), (now, 1));
        1
    }

    /// Returns the entry for this request's publish, still without its events, or `None` if it is not to be recorded.
    /// The publish of a person always is, and so is one with a note.
    pub fn entry_for(&self, server: &Server) -> Option<AuditEntry> {
        self.entry_if_recorded(server, AuditAction::PublishEvents, "", "publishes")
    }

    /// Does what [`Self::entry_for`] does, for a request that creates the standalone wait `id`.
    pub fn entry_for_wait(&self, server: &Server, id: &str) -> Option<AuditEntry> {
        self.entry_if_recorded(server, AuditAction::CreateWait, id, "waits")
    }

    /// `what` names such requests in the plural. Each kind is counted apart.
    fn entry_if_recorded(&self, server: &Server, action: AuditAction, target: &str, what: &str) -> Option<AuditEntry> {
        let caller = server.caller()?;
        let is_always_recorded = caller.is_session() || server.note().is_some();
        let entry = || server.audit_entry(action, target);
        match if is_always_recorded { 1 } else { self.count(&format!("{what} {}", caller.actor()), Instant::now()) } {
            ..PUBLISHES_RECORDED => Some(entry()),
            PUBLISHES_RECORDED => {
                Some(entry().with_detail(&format!("the token's next {what} in this hour are left out")))
            }
            _ => None,
        }
    }
}

/// Says what a token or a session allows, as in `read, operate in sales`.
pub fn rights_of(token: &Token) -> String {
    let in_projects = token.projects.iter().map(|(project, scope)| format!("{scope} in {project}"));
    let connections = token.connections.iter().map(|id| format!("the connection {id}"));
    Vec::from_iter(token.scopes.iter().map(ToString::to_string).chain(in_projects).chain(connections)).join(", ")
}

/// Completes the entry of a publish or a replay with the events that were new. Without any, nothing has changed.
pub fn with_events(entry: AuditEntry, events: &[&NewEvent]) -> Option<AuditEntry> {
    let datasets = BTreeSet::from_iter(events.iter().map(|event| event.dataset.trim()));
    let ids = match events {
        [] => return None,
        [only] => format!("id {}", only.id),
        _ => format!("ids {}", first_few(events.iter().map(|event| event.id.as_str()))),
    };
    let detail = entry.detail.as_ref().map_or_else(|| ids.clone(), |remark| format!("{ids}; {remark}"));
    Some(AuditEntry { target: note(&first_few(datasets.into_iter())).into(), ..entry }.with_detail(&detail))
}

fn first_few<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let more = names.len().saturating_sub(NAMED);
    let named = Vec::from_iter(names.take(NAMED)).join(", ");
    if more > 0 { format!("{named} and {more} more") } else { named }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_token_is_counted_apart_and_afresh_in_each_period() {
        let counts = PublishCounts::default();
        let start = Instant::now();
        assert_eq!([counts.count("a", start), counts.count("a", start), counts.count("b", start)], [1, 2, 1]);
        assert_eq!(counts.count("a", start + PERIOD / 2), 3);
        assert_eq!(counts.count("a", start + PERIOD), 1);
        assert_eq!(counts.0.lock().unwrap().len(), 1, "a token that has stopped publishing is forgotten");
    }
}
