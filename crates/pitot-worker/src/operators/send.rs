//! `email`, `slack`, `telegram` and `webhook` as tasks.

use pitot_connect::Message;
use pitot_core::definition::Sender;
use serde_json::{Value, json};

use super::{Job, Result};
use crate::message::{Composer, Defaults, Draft};

pub async fn run(job: &Job<'_>, sender: &Sender) -> Result<Value> {
    let run = &job.context.run.run;
    let json = json!({"dag": run.dag, "run_id": run.run_id, "task": job.context.label()});
    let composer = Composer::new(&job.scope, job.clients().vault(), Defaults { json, ..Defaults::default() });
    let Draft { message, errors } = composer.compose(sender, job.identity());
    let message = message.filter(|_| errors.is_empty()).ok_or_else(|| errors.join("; "))?;
    let sent = match &message {
        Message::Email { to, cc, subject, .. } => json!({"to": to, "cc": cc, "subject": subject}),
        Message::Slack { text, .. } | Message::Telegram { text, .. } => json!({"text": text}),
        Message::Webhook { json, .. } => json.clone(),
    };
    job.clients().send(message).await?;
    job.log.note(format!("Sent by {}: {sent}", <&str>::from(sender))).await;
    Ok(job.if_it_fits("the message", sent).await)
}
