//! Creates, shows and cancels the waits that belong to no DAG.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::{Extension, Json};
use pitot_bus::{Inquiry, Notice};
use pitot_client::api::{NewWait, Page, StandaloneWait};
use pitot_model::limits::{NAME_BYTES, STANDALONE_WAIT_BYTES, STANDALONE_WAITS};
use pitot_model::record::{
    Attempt, AuditAction, AuditEntry, CheckStatus, Scope, WaitDefinition, WaitEnd, WaitRecord, WaitState, WaitStatus,
};
use pitot_model::text::{check_json, check_name};
use pitot_model::{JsonMap, time};
use pitot_store::{AddedWait, StoredWait};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{State, handed_over};
use crate::Server;
use crate::audit::PublishCounts;
use crate::auth::{Caller, check_wait};
use crate::extract::{Body, Paging, Path, Query};
use crate::problem::{Answer, Problem};

/// A URL with one of these as its id leads to another route.
const RESERVED_IDS: [&str; 4] = ["longest", "groups", ".", ".."];
const LONGEST_POLL: Duration = Duration::from_secs(60);
const CANCELLED_AT_ONCE: usize = 256;
/// How often a listener reads the store without a notice. A process may have died between storing an end and telling
/// of it.
pub const REREAD_INTERVAL: Duration = Duration::from_secs(5);

pub async fn create(
    server: State,
    Extension(caller): Extension<Caller>,
    Extension(counts): Extension<Arc<PublishCounts>>,
    Body(NewWait { id, keys }): Body<NewWait>,
) -> Result<(StatusCode, Json<StandaloneWait>), Problem> {
    let id = id.trim();
    check_name("the wait's id", id, NAME_BYTES).map_err(Problem::invalid)?;
    if RESERVED_IDS.contains(&id) {
        return Err(Problem::invalid(format!("a wait cannot have the id {id:?}, since no URL would lead to it")));
    }
    let definition = accept(&server, &caller, &keys).await?;

    let created_at = time::now();
    let record = WaitRecord {
        id: id.to_owned(),
        kind: <&str>::from(&definition.sensor).to_owned(),
        owner: caller.actor().to_owned(),
        state: WaitState::Waiting,
        output: Value::Null,
        note: None,
        created_at,
        deadline: time::later(created_at, definition.policy.timeout),
        ended_at: None,
    };
    let mut stored = serde_json::to_value(&definition).map_err(Problem::invalid)?;
    let digest = pitot_model::digest([stored.to_string().as_str()]);
    server.clients.vault().seal(&mut stored);
    let entry = counts.entry_for_wait(&server, id);
    match server.store.add_standalone_wait(&record, &stored, &digest, entry.as_ref()).await? {
        AddedWait::New(key) => {
            server.bus.notify(Notice::WaitsBegun(Arc::from([Attempt::of_standalone_wait(key)])));
            Ok((StatusCode::CREATED, Json(record.into())))
        }
        AddedWait::Taken(taken) if taken.record.owner != record.owner => {
            Err(Problem::new(StatusCode::CONFLICT, format!("somebody else's wait has the id {id:?}; give another")))
        }
        AddedWait::Taken(taken) if taken.digest != digest => {
            Err(Problem::new(StatusCode::CONFLICT, format!("a different wait has the id {id:?}; give another")))
        }
        AddedWait::Taken(taken) => Ok((StatusCode::OK, Json(taken.record.into()))),
        AddedWait::TooMany => Err(Problem::new(
            StatusCode::TOO_MANY_REQUESTS,
            format!("{} has {STANDALONE_WAITS} waits that have not ended, which is the limit", record.owner),
        )),
    }
}

/// Returns the wait that `keys` describe, if `caller` may create it.
async fn accept(server: &Server, caller: &Caller, keys: &JsonMap) -> Result<WaitDefinition, Problem> {
    check_json("the wait", &Value::Object(keys.clone()), STANDALONE_WAIT_BYTES).map_err(Problem::invalid)?;
    if let Some(sensor) = keys.get(handed_over::KEY) {
        if keys.len() > 1 {
            return Err(Problem::invalid(format!("beside `{}`, a wait has only `id`", handed_over::KEY)));
        }
        return handed_over::accept(server, caller, sensor).await;
    }
    let definition = pitot_dags::read_wait(keys).map_err(|problem| Problem::invalid(problem.without_place()))?;
    check_wait(caller, &definition)?;
    Ok(definition)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Poll {
    /// How long to hold the answer back while the wait lasts, such as `30s`. At most `60s`.
    wait: Option<String>,
}

pub async fn show(
    server: State,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    Query(poll): Query<Poll>,
) -> Answer<StandaloneWait> {
    let hold = poll.wait.as_deref().map_or(Ok(Duration::ZERO), time::parse_duration).ok();
    let hold = hold.filter(|hold| *hold <= LONGEST_POLL);
    let hold = hold.ok_or_else(|| Problem::invalid("`wait` must be a duration of at most 60s"))?;
    let mut notices = server.bus.notices();
    let mut wait = find(&server, &caller, Scope::Read, &id).await?;
    let attempt = Attempt::of_standalone_wait(wait.key);
    let is_its_end = |notice: &Notice| matches!(notice, Notice::WaitsEnded(ended) if ended.contains(&attempt));
    let until = tokio::time::Instant::now() + hold;
    while wait.record.state == WaitState::Waiting && tokio::time::Instant::now() < until {
        let reread_at = until.min(tokio::time::Instant::now() + REREAD_INTERVAL);
        tokio::select! {
            _ = tokio::time::timeout_at(reread_at, notices.until(is_its_end)) => {}
            () = server.stop.cancelled() => break,
            () = server.revoked(caller.clone()) => break,
        }
        wait = find(&server, &caller, Scope::Read, &id).await?;
    }
    let mut checks = Checks::of(&server, std::slice::from_ref(&wait)).await;
    Ok(Json(checks.view(wait)))
}

#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    state: Option<WaitState>,
}

pub async fn list(
    server: State,
    Extension(caller): Extension<Caller>,
    paging: Paging,
    Query(filter): Query<Filter>,
) -> Answer<Page<StandaloneWait>> {
    let owner = only_owner(&caller, Scope::Read);
    let before = paging.numeric_cursor()?;
    let waits = server.store.standalone_waits(owner, filter.state, before, paging.to_read()).await?;
    let Page { items, next } = paging.page(waits, |wait| wait.key.to_string());
    let mut checks = Checks::of(&server, &items).await;
    Ok(Json(Page { items: items.into_iter().map(|wait| checks.view(wait)).collect(), next }))
}

/// A wait that has ended stays as it is, so that the request is safe to repeat.
pub async fn cancel(
    server: State,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> Answer<StandaloneWait> {
    let wait = find(&server, &caller, Scope::Operate, &id).await?;
    let end = WaitEnd::cancelled(wait.key, &format!("{} cancelled it", caller.actor()));
    let entry = server.audit_entry(AuditAction::CancelWait, &wait.record.id);
    server.end_waits(&[end], Some(&entry)).await?;
    Ok(Json(find(&server, &caller, Scope::Operate, &id).await?.record.into()))
}

/// Returns the one owner whose waits `caller` reaches, or `None` if they hold `scope` for all projects and so reach all.
pub fn only_owner(caller: &Caller, scope: Scope) -> Option<&str> {
    (!caller.allows(scope)).then(|| caller.actor())
}

/// A wait that is out of the caller's reach is not found, like one that does not exist.
async fn find(server: &Server, caller: &Caller, scope: Scope, id: &str) -> Result<StoredWait, Problem> {
    let owner = only_owner(caller, scope);
    let wait = server.store.standalone_wait(id.trim()).await?;
    let wait = wait.filter(|wait| owner.is_none_or(|owner| owner == wait.record.owner));
    wait.ok_or_else(|| Problem::not_found(format!("there is no wait {id:?}")))
}

impl Server {
    /// Cancels the waits of a token that has been revoked.
    pub(super) async fn cancel_waits_of(&self, token: &str) -> Result<(), Problem> {
        loop {
            let waits =
                self.store.standalone_waits(Some(token), Some(WaitState::Waiting), None, CANCELLED_AT_ONCE).await?;
            if waits.is_empty() {
                return Ok(());
            }
            let ends = Vec::from_iter(waits.iter().map(|wait| WaitEnd::cancelled(wait.key, "its token was revoked")));
            self.end_waits(&ends, None).await?;
        }
    }

    async fn end_waits(&self, ends: &[WaitEnd], entry: Option<&AuditEntry>) -> Result<(), Problem> {
        let ended = self.store.end_standalone_waits(ends, entry).await?;
        self.bus.notify(Notice::WaitsEnded(ended.into_iter().map(Attempt::of_standalone_wait).collect()));
        Ok(())
    }
}

/// What the triggerers know of some waits.
struct Checks {
    statuses: HashMap<Attempt, WaitStatus>,
    /// Why a triggerer could not be asked.
    outage: Option<String>,
}

impl Checks {
    async fn of(server: &Server, waits: &[StoredWait]) -> Self {
        let attempts = open_attempts(waits);
        let inquiries = Vec::from_iter(attempts.chunks(Inquiry::LISTED).map(|chunk| Inquiry::Waits(chunk.to_vec())));
        let (findings, outage) = server.inquire(inquiries).await;
        Self { statuses: findings.waits.into_iter().map(|status| (status.attempt, status)).collect(), outage }
    }

    fn view(&mut self, wait: StoredWait) -> StandaloneWait {
        let StoredWait { key, record, .. } = wait;
        if record.state != WaitState::Waiting {
            return record.into();
        }
        let (check, shared_by) = match self.statuses.remove(&Attempt::of_standalone_wait(key)) {
            Some(status) => (status.check, status.shared_by),
            None => {
                let seeks = "its first check".to_owned();
                (CheckStatus { seeks, error: self.outage.clone(), ..CheckStatus::default() }, 1)
            }
        };
        StandaloneWait { record, check: Some(check), shared_by: Some(shared_by) }
    }
}

fn open_attempts(waits: &[StoredWait]) -> Vec<Attempt> {
    let open = waits.iter().filter(|wait| wait.record.state == WaitState::Waiting);
    open.map(|wait| Attempt::of_standalone_wait(wait.key)).collect()
}
