//! One try at sending one alert.

use std::sync::Arc;
use std::time::Duration;

use pitot_bus::{Outage, Submission};
use pitot_connect::{Fault, Prefetch, Vault};
use pitot_model::definition::Sender;
use pitot_model::digest;
use pitot_model::record::{Alert, AlertCause, DeadLetter, Delivery};
use pitot_model::time::{self, between, later, show, show_duration};
use pitot_store::DueDelivery;
use pitot_template::{OutputsRead, Scope};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::deadline::{self, DeadlineState};
use super::{CLAIM, callback, retries};
use crate::message::{Composer, Defaults};
use crate::run_secrets::RunSecrets;
use crate::session::WorkerSession;

const SEND_TIMEOUT: Duration = Duration::from_secs(30);
const CALLBACK_TIMEOUT: Duration = Duration::from_secs(600);
const RECORDING: &str = "record what became of an alert";

/// Sends a claimed alert, and then deletes or postpones it. `send_limit` limits the concurrent sends to its
/// destination.
pub async fn try_once(
    session: Arc<WorkerSession>,
    due: DueDelivery,
    send_limit: Arc<Semaphore>,
    give_up: CancellationToken,
) {
    let store = &session.worker.store;
    let renewing = async {
        loop {
            tokio::time::sleep(CLAIM / 3).await;
            _ = store.postpone_delivery(due.id, later(time::now(), CLAIM)).await;
        }
    };
    let sending = async {
        let _permit = send_limit.acquire().await;
        if due.delivery.sender == Sender::AirflowCallback {
            return call_back_when_due(&session, &due.delivery).await;
        }
        let late = |_| Err(Fault::transient(format!("timed out after {}", show_duration(SEND_TIMEOUT))));
        timeout(SEND_TIMEOUT, Box::pin(send(&session, &due))).await.unwrap_or_else(late).map(|()| None)
    };
    let outcome = tokio::select! {
        outcome = give_up.run_until_cancelled(sending) => outcome,
        never = renewing => never,
    };
    let pause = match outcome {
        Some(Ok(pause)) => pause,
        Some(Err(fault)) => after_fault(&session, &due, &fault).await,
        // The next worker need not wait for the claim to run out.
        None => Some(Duration::ZERO),
    };
    match pause.map(|pause| later(time::now(), pause)) {
        Some(until) => Outage::retry_forever(RECORDING, || store.postpone_delivery(due.id, until)).await,
        None => Outage::retry_forever(RECORDING, || store.delete_delivery(due.id)).await,
    }
}

/// Runs an Airflow file's callbacks. For a deadline that still lies ahead, returns the time until then instead.
async fn call_back_when_due(session: &WorkerSession, delivery: &Delivery) -> Result<Option<Duration>, Fault> {
    let mut delivery = delivery.clone();
    if let (Some(AlertCause::Deadline(number)), Some(run)) = (delivery.cause, delivery.run) {
        let state = deadline::state(&session.worker.store, run, number).await;
        match state.map_err(|error| Fault::transient(error.to_string()))? {
            DeadlineState::Ahead(due) => return Ok(Some(between(time::now(), due))),
            DeadlineState::Missed(due) => delivery.alert.time = due,
            DeadlineState::Void => return Ok(None),
        }
    }
    let late = |_| Err(Fault::permanent(format!("timed out after {}", show_duration(CALLBACK_TIMEOUT))));
    timeout(CALLBACK_TIMEOUT, Box::pin(callback::run(session, &delivery))).await.unwrap_or_else(late).map(|()| None)
}

/// Returns the pause before the next try, or `None` once the alert has been given up and stored as a dead letter.
async fn after_fault(session: &WorkerSession, due: &DueDelivery, fault: &Fault) -> Option<Duration> {
    let Delivery { alert, sender, .. } = &due.delivery;
    let vault = session.worker.clients.vault();
    let now = time::now();
    let kind = <&str>::from(sender);
    let cause = vault.mask(&fault.message);
    if let Some(pause) = retries::pause_after(fault, due.tries, between(alert.time, now)) {
        tracing::warn!("cannot send {:?} by {kind}; trying again in {}: {cause}", alert.title, show_duration(pause));
        return Some(pause);
    }
    let reason = format!("not sent after {} tries: {cause}", due.tries);
    tracing::error!("the {kind} alert {:?} was {reason}", alert.title);
    let letter = DeadLetter::new(now, &format!("{kind} alert"), &reason, vault.mask(&text_of(alert)).as_bytes());
    session.outbox.send(Submission::DeadLetter(letter)).await;
    session.outbox.flush().await;
    None
}

async fn send(session: &WorkerSession, due: &DueDelivery) -> Result<(), Fault> {
    let Delivery { alert, sender, .. } = &due.delivery;
    let clients = &session.worker.clients;
    let vault = match due.delivery.run {
        Some(run) => RunSecrets::vault_for_alert(&session.worker, run).await?,
        None => clients.vault().noting(),
    };
    let message = pitot_model::sealed::hide(&alert.message).unwrap_or_else(|| alert.message.clone());
    let alert = Alert { message: vault.mask(&message).into_owned(), ..alert.clone() };
    let secrets = Prefetch::new(vault.clone());
    let scope = scope_of(session, &due.delivery, &vault, secrets.clone()).await;
    let scope = scope.map_err(|error| Fault::transient(error.to_string()))?;
    let scope = scope.with_outside("alert", json!(alert)).with_outside("exception", alert.message.as_str().into());
    let defaults = || Defaults { subject: alert.title.clone(), text: text_of(&alert), json: json!(alert) };
    let key = digest([session.worker.store.installation(), &due.id.to_string(), &show(alert.time)]);
    let draft = secrets.render(|| Composer::new(&scope, &vault, defaults()).compose(sender, key.clone())).await?;
    let mut message = draft.message.ok_or_else(|| Fault::permanent(draft.errors.join("; ")))?;
    // An alert ends up before people, also when a webhook carries it.
    if let pitot_connect::Message::Webhook { json, .. } = &mut message {
        vault.mask_json(json);
    }
    for refusal in clients.send(message).await? {
        tracing::warn!("one recipient of the alert {:?} was left out: {refusal}", alert.title);
    }
    Ok(())
}

/// Returns the names for the alert's templates, from as much as the store still has: the run may have been deleted.
async fn scope_of(
    session: &WorkerSession,
    delivery: &Delivery,
    vault: &Vault,
    secrets: Arc<Prefetch>,
) -> pitot_store::Result<Scope> {
    let store = &session.worker.store;
    let Some(key) = delivery.run else { return Ok(Scope::bare(secrets)) };
    let Some(run) = store.run_context(key).await? else { return Ok(Scope::bare(secrets)) };
    let wanted = OutputsRead::in_settings(&json!(delivery.sender));
    let run = store.with_outputs(run, &wanted).await?;
    // What cannot be decrypted stays sealed, since the alert must go out.
    let of_run = || Scope::run(vault.open_run_context(&run).unwrap_or_else(|_| run.clone()), secrets.clone());
    let Some(instance_index) = delivery.instance_index else { return Ok(of_run()) };
    let Some(mut task) = store.task_context(run.clone(), instance_index).await? else { return Ok(of_run()) };
    // The next try may have begun.
    task.instance.try_number = delivery.alert.try_number.unwrap_or(task.instance.try_number);
    Ok(Scope::task(&vault.open_context(&task).unwrap_or(task), secrets))
}

fn text_of(alert: &Alert) -> String {
    let try_number = alert.try_number.map(|number| format!(", try {number}")).unwrap_or_default();
    let run = alert.run_id.as_ref().map(|run_id| format!("Run {run_id}{try_number}")).unwrap_or_default();
    Vec::from_iter([&*alert.title, &alert.message, &run].into_iter().filter(|line| !line.is_empty())).join("\n")
}
