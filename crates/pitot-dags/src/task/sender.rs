//! Messages, sent by a task or as an alert.

use pitot_model::definition::Sender;
use pitot_model::text::Template;

use super::http;
use crate::read::{Field, Fields, Shape};
use crate::report::{Diagnostic, alternatives};

const SENDERS: &[&str] = &["email", "slack", "telegram", "webhook"];
const EMAIL: Shape = &[&["to", "cc", "from", "subject", "text", "html", "conn"]];
const SLACK: Shape = &[&["text", "channel", "conn"]];
const TELEGRAM: Shape = &[&["text", "chat_id", "conn"]];
const WEBHOOK: Shape = &[&["url", "conn", "headers", "json"]];

pub fn for_task(field: Field) -> Sender {
    let (sender, fields) = read(field);
    // A task has no alert to make its message of.
    match sender {
        Sender::Email { .. } => [&["subject"][..], &["text", "html"]].iter().for_each(|keys| fields.need(keys)),
        Sender::Slack { .. } | Sender::Telegram { .. } => fields.need(&["text"]),
        Sender::Webhook { .. } | Sender::AirflowCallback => {}
    }
    sender
}

pub fn alert_senders(field: Field) -> Option<Vec<Sender>> {
    let senders = field.seeing(&["alert", "exception"]).each(|item| {
        if !item.is_mapping() || item.node.entries().is_empty() {
            let fault = Diagnostic::new(format!("{} must name a sender: {}", item.name(), alternatives(SENDERS)));
            return item.fail(fault.help("write it as `{slack: {}}` or `{email: {to: ADDRESS}}`"));
        }
        Some(item.mapping(&[SENDERS]).iter().map(|sender| read(sender).0).collect::<Vec<_>>())
    });
    senders.map(|senders| senders.concat())
}

fn read(field: Field) -> (Sender, Fields) {
    let fields = match field.key {
        "email" => field.mapping_or("to", EMAIL),
        "slack" => field.mapping_or("text", SLACK),
        "telegram" => field.mapping_or("text", TELEGRAM),
        _ => field.mapping_or("url", WEBHOOK),
    };
    let template = |key| fields.optional(key, Field::template);
    let conn = fields.optional("conn", Field::fixed_text);
    let conn_or = |usual: &str| conn.clone().unwrap_or_else(|| usual.to_owned());
    let sender = match field.key {
        "email" => Sender::Email {
            conn: conn_or("smtp_default"),
            to: fields.required("to", |to| to.at_least_one(Field::template)),
            cc: fields.or_default("cc", Field::templates),
            from: template("from"),
            subject: template("subject"),
            text: template("text"),
            html: template("html"),
        },
        "slack" => Sender::Slack { conn: conn_or("slack_default"), channel: channel(&fields), text: template("text") },
        "telegram" => {
            Sender::Telegram { conn: conn_or("telegram_default"), chat_id: template("chat_id"), text: template("text") }
        }
        _ => Sender::Webhook {
            conn,
            url: http::url(&fields),
            headers: fields.or_default("headers", http::headers),
            json: fields.optional("json", Field::json_template),
        },
    };
    (sender, fields)
}

/// In `channel: #data` the name is a comment, and the message would go elsewhere in silence.
fn channel(fields: &Fields) -> Option<Template> {
    match fields.iter().find(|field| field.key == "channel")? {
        field if field.node.text() == Some("") => {
            field.fail(Diagnostic::new("`channel` is empty").help("quote a name that starts with `#`"))
        }
        field => field.given()?.template(),
    }
}
