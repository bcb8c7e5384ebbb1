//! Keeps secrets out of the API's replies, and out of the commands that it sends.
//!
//! Handlers return data as it is stored. Each sealed secret in that data becomes `***` here, once. So does a secret
//! that is in the clear, because the value was not yet a secret when it was stored.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use indexmap::IndexMap;
use pitot_connect::Vault;
use pitot_model::definition::{Dag, RunRequest};
use pitot_model::record::RunKey;
use pitot_model::scheduling::Command;
use pitot_model::sealed;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::Server;
use crate::problem::Problem;

/// The fields that hold data or prose. The others hold names, states and times, which clients must get as they are.
const MASKED_FIELDS: &str = "conf description detail doc_md error excerpt extra last_seen message note output params \
                             param_schemas \
                             partition place reason seeks text title troubles xcom";

/// A JSON reply for a task, which must get its secrets as they are.
pub struct Unmasked<T>(pub T);

/// Marks a reply that [`mask_reply`] leaves alone.
#[derive(Clone)]
struct KeepsSecrets;

impl<T: serde::Serialize> IntoResponse for Unmasked<T> {
    fn into_response(self) -> Response {
        (Extension(KeepsSecrets), Json(self.0)).into_response()
    }
}

pub(crate) async fn mask_reply(State(server): State<Arc<Server>>, reply: Response) -> Result<Response, Problem> {
    let is_json = reply.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().ends_with(b"json"));
    if !is_json || reply.extensions().get::<KeepsSecrets>().is_some() {
        return Ok(reply);
    }
    let (mut head, body) = reply.into_parts();
    let body = to_bytes(body, usize::MAX).await.map_err(Problem::unavailable)?;
    let vault = server.clients.vault();
    let json = str::from_utf8(&body).map_err(Problem::unavailable)?;
    let Some(masked) = masked(json, vault).map_err(Problem::unavailable)? else {
        return Ok(Response::from_parts(head, Body::from(body)));
    };
    head.headers.remove(CONTENT_LENGTH);
    Ok(Response::from_parts(head, Body::from(String::from(Box::<str>::from(masked)))))
}

/// Returns `json` with its secrets masked, or `None` if it needs no change. It parses one field at a time, since
/// parsing a whole reply would take far more memory.
fn masked(json: &str, vault: &Vault) -> serde_json::Result<Option<Box<RawValue>>> {
    if !json.starts_with(['[', '{']) || !may_hold_a_secret(json, vault) {
        return Ok(None);
    }
    let mask = |part: Box<RawValue>| Ok::<_, serde_json::Error>(masked(part.get(), vault)?.unwrap_or(part));
    if json.starts_with('[') {
        let items = serde_json::from_str::<Vec<Box<RawValue>>>(json)?.into_iter().map(mask);
        return to_raw_value(&items.collect::<Result<Vec<_>, _>>()?).map(Some);
    }
    let mut fields = IndexMap::new();
    for (name, field) in serde_json::from_str::<IndexMap<String, Box<RawValue>>>(json)? {
        let field = if is_masked_field(&name) { masked_data(&field, vault)? } else { mask(field)? };
        fields.insert(name, field);
    }
    to_raw_value(&fields).map(Some)
}

fn masked_data(field: &RawValue, vault: &Vault) -> serde_json::Result<Box<RawValue>> {
    let mut data: Value = serde_json::from_str(field.get())?;
    sealed::edit_texts(&mut data, &mut sealed::hide);
    vault.mask_json(&mut data);
    to_raw_value(&data)
}

fn is_masked_field(field: &str) -> bool {
    MASKED_FIELDS.split(' ').any(|masked| masked == field)
}

/// A quick test that spares most replies from being parsed. Any text with a double backslash passes it, because a
/// secret that is escaped twice can be found only by parsing.
fn may_hold_a_secret(json: &str, vault: &Vault) -> bool {
    json.contains(sealed::OPENER) || json.contains(r"\\") || vault.finds_a_long_secret(json)
}

fn each_masked_field(value: &mut Value, edit: &impl Fn(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_masked_field(item, edit)),
        Value::Object(fields) => {
            for (name, field) in fields {
                match is_masked_field(name) {
                    true => edit(field),
                    false => each_masked_field(field, edit),
                }
            }
        }
        _ => {}
    }
}

impl Server {
    /// Masks the secrets that a feed entry holds in the clear. Its sealed secrets are hidden already.
    pub(crate) fn mask_feed_entry(&self, cloud_event: &mut Value) {
        each_masked_field(cloud_event, &|field| self.clients.vault().mask_json(field));
    }

    /// Whether [`Self::mask_feed_entry`] could change the entry that has this JSON. An escape can hide a secret.
    pub(crate) fn may_need_masking(&self, json: &str) -> bool {
        json.contains('\\') || self.clients.vault().finds_a_long_secret(json)
    }

    /// Returns a vault that also masks the short secrets which the run has used.
    pub(crate) async fn vault_of_run(&self, run: RunKey) -> Result<Arc<Vault>, Problem> {
        let used = self.used_secrets(&[run]).await?.remove(&run).unwrap_or_default();
        Ok(self.clients.vault().for_run(&used))
    }

    pub(crate) async fn used_secrets(&self, runs: &[RunKey]) -> Result<HashMap<RunKey, Vec<String>>, Problem> {
        if runs.is_empty() || !self.clients.vault().has_short_secrets() {
            return Ok(HashMap::new());
        }
        Ok(self.store.used_secrets(runs).await?)
    }

    /// Returns a DAG's latest definition, for a command that has not been sent yet.
    pub(crate) async fn definition_before_command(&self, dag: &str) -> Result<Option<Arc<Dag>>, Problem> {
        let found = self.store.dag(dag).await.map_err(|error| {
            let problem = Problem::from(error);
            Problem { detail: format!("{}; nothing was changed", problem.detail), ..problem }
        });
        Ok(found?.map(|(_, definition)| definition))
    }

    /// Checks a request for runs against the DAG's `allowed_run_types`, and seals the secrets in its conf.
    pub(crate) async fn with_sealed_conf(&self, mut command: Command) -> Result<Command, Problem> {
        let (dag, conf, request) = match &mut command {
            Command::Trigger { dag, run } => (dag, &mut run.conf, RunRequest::Manual),
            Command::Backfill { dag, backfill } => (dag, &mut backfill.conf, RunRequest::Backfill),
            _ => return Ok(command),
        };
        let definition = self.definition_before_command(dag).await?;
        if let Some(definition) = &definition {
            definition.rules.check(request).map_err(Problem::invalid)?;
        }
        *conf = self.clients.vault().seal_conf(conf.take(), definition.as_deref()).map_err(Problem::invalid)?;
        Ok(command)
    }
}
