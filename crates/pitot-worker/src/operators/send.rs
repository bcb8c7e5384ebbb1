//! `email`, `slack`, `telegram` and `webhook` as tasks.

use std::time::Duration;

use pitot_connect::Message;
use pitot_model::definition::Sender;
use pitot_model::time::show_duration;
use serde_json::{Value, json};

use super::{Job, Result};
use crate::message::{Composer, Defaults, Draft};

/// The pauses between tries at sending one message, unless the service asks for longer ones.
const PAUSES_IN_SECONDS: [u64; 4] = [1, 2, 4, 8];
/// A task holds its slot while it pauses, so it fails if the service asks for more than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub async fn run(job: &Job<'_>, sender: &Sender) -> Result<Value> {
    let run = &job.context.run.run;
    let json = json!({"dag": run.dag, "run_id": run.run_id, "task": job.context.label()});
    let composer = Composer::new(&job.scope, job.vault, Defaults { json, ..Defaults::default() });
    let Draft { message, errors } = composer.compose(sender, job.identity());
    let message = message.filter(|_| errors.is_empty()).ok_or_else(|| errors.join("; "))?;
    let sent = match &message {
        Message::Email { to, cc, subject, .. } => json!({"to": to, "cc": cc, "subject": subject}),
        Message::Slack { text, .. } | Message::Telegram { text, .. } => json!({"text": text}),
        Message::Webhook { json, .. } => json.clone(),
    };
    for refusal in send_with_retries(job, message).await? {
        job.log.note(format!("One recipient was left out: {refusal}")).await;
    }
    job.log.note(format!("Sent by {}: {sent}", <&str>::from(sender))).await;
    Ok(job.if_it_fits("the message", sent).await)
}

/// Tries again while the service is busy or down, but not if it may have taken the message without answering.
async fn send_with_retries(job: &Job<'_>, message: Message) -> Result<Vec<String>> {
    for seconds in PAUSES_IN_SECONDS {
        let fault = match job.clients().send(message.clone()).await {
            Ok(refusals) => return Ok(refusals),
            Err(fault) => fault,
        };
        let pause = Duration::from_secs(seconds).max(fault.retry_after().unwrap_or_default());
        if !fault.is_transient() || fault.is_unanswered() {
            return Err(fault.into());
        }
        if pause > LONGEST_PAUSE {
            return Err(format!("{fault}; the service asks for a pause of {}", show_duration(pause)).into());
        }
        job.log.note(format!("Trying again in {}: {fault}", show_duration(pause))).await;
        tokio::time::sleep(pause).await;
    }
    Ok(job.clients().send(message).await?)
}
