//! Reads the senders of messages, in a task or in an alert.

use pitot_model::definition::Sender;
use pitot_model::text::Template;
use serde_json::{Value, json};
use strum::{EnumString, VariantNames};

use super::http;
use crate::read::{Field, Fields};
use crate::report::{Diagnostic, alternatives};
use crate::schema::{Key, KeyEnum, Keys, Shape, Type};

/// The keys that name a sender, in a task or in an alert.
#[derive(Clone, Copy, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum SenderKind {
    Email,
    Slack,
    Telegram,
    Webhook,
}

impl KeyEnum for SenderKind {
    fn describe(self) -> (Type, &'static str) {
        match self {
            Self::Email => (Type::Mapping(&EMAIL), "Sends mail."),
            Self::Slack => (Type::Mapping(&SLACK), "Posts to Slack: the text, or a mapping."),
            Self::Telegram => (Type::Mapping(&TELEGRAM), "Posts to Telegram: the text, or a mapping."),
            Self::Webhook => (Type::Mapping(&WEBHOOK), "Posts JSON: a URL, or a mapping."),
        }
    }
}

/// The type of `on_failure` and the other alerts.
pub const ALERTS: Type = Type::OneOrList(&Type::Mapping(&SENDERS));
const SENDERS: Shape = Shape::new("senders", &[Keys::of::<SenderKind>()]).overriding(senders_overrides);

const EMAIL: Shape = Shape::new("email", &[Keys::List(EMAIL_KEYS)]).or_scalars("to");
const EMAIL_KEYS: &[Key] = &[
    Key::new("to", Type::Texts, "One address or a list.").required(),
    Key::new("cc", Type::Texts, "One address or a list."),
    Key::new("from", Type::Text, "The sender. Default: the connection's `from_email`."),
    Key::new("subject", Type::Text, "The subject."),
    Key::new("text", Type::Text, "The message, as plain text."),
    Key::new("html", Type::Text, "The message, as HTML."),
    Key::new("conn", Type::Text, "The SMTP server. Default: smtp_default."),
];
const SLACK: Shape = Shape::new("slack", &[Keys::List(SLACK_KEYS)]).or_scalar("text");
const SLACK_KEYS: &[Key] = &[
    TEXT,
    Key::new("channel", Type::Text, "The channel; quote a name that starts with `#`. Default: the connection's."),
    Key::new("conn", Type::Text, "The webhook or the token. Default: slack_default."),
];
const TELEGRAM: Shape = Shape::new("telegram", &[Keys::List(TELEGRAM_KEYS)]).or_scalar("text");
const TELEGRAM_KEYS: &[Key] = &[
    TEXT,
    Key::new("chat_id", Type::Text, "The chat. Default: the connection's."),
    Key::new("conn", Type::Text, "The bot's token. Default: telegram_default."),
];
const WEBHOOK: Shape = Shape::new("webhook", &[Keys::List(WEBHOOK_KEYS)]).or_scalar("url");
const WEBHOOK_KEYS: &[Key] = &[
    http::URL,
    http::CONN,
    http::HEADERS,
    Key::new("json", Type::Any, "The body. Default: the alert, or `{dag, run_id, task}`."),
];
const TEXT: Key = Key::new("text", Type::Text, "The message.");

fn senders_overrides() -> Value {
    json!({"minProperties": 1})
}

/// Reads the sender of a task that sends a message.
pub fn for_task(kind: SenderKind, field: Field) -> Sender {
    let fields = field.mapping(shape(kind));
    let sender = read(kind, &fields);
    // An alert has a default message, but a task must bring its own.
    match kind {
        SenderKind::Email => {
            fields.need(&["subject"]);
            fields.need(&["text", "html"]);
        }
        SenderKind::Slack | SenderKind::Telegram => fields.need(&["text"]),
        SenderKind::Webhook => {}
    }
    sender
}

/// Reads the value of `on_failure` or another alert: a mapping of senders, or a list of such mappings.
pub fn alert_senders(field: Field) -> Option<Vec<Sender>> {
    let senders = field.with_template_names(&["alert", "exception"]).each(|item| {
        if !item.is_mapping() || item.node.entries().is_empty() {
            let message = format!("{} must name a sender: {}", item.name(), alternatives(SenderKind::VARIANTS));
            return item.fail(Diagnostic::new(message).help("write it as `{slack: {}}` or `{email: {to: ADDRESS}}`"));
        }
        let mut senders = Vec::new();
        for sender in item.mapping(&SENDERS).iter() {
            let kind: SenderKind = sender.key.parse().ok()?;
            senders.push(read(kind, &sender.mapping(shape(kind))));
        }
        Some(senders)
    });
    senders.map(|senders| senders.concat())
}

fn shape(kind: SenderKind) -> &'static Shape {
    match kind {
        SenderKind::Email => &EMAIL,
        SenderKind::Slack => &SLACK,
        SenderKind::Telegram => &TELEGRAM,
        SenderKind::Webhook => &WEBHOOK,
    }
}

fn read(kind: SenderKind, fields: &Fields) -> Sender {
    let template = |key| fields.optional(key, Field::template);
    let conn = fields.optional("conn", Field::fixed_name);
    let conn_or = |default: &str| conn.clone().unwrap_or_else(|| default.to_owned());
    match kind {
        SenderKind::Email => Sender::Email {
            conn: conn_or("smtp_default"),
            to: fields.required("to", |to| to.at_least_one(Field::template)),
            cc: fields.or_default("cc", Field::templates),
            from: template("from"),
            subject: template("subject"),
            text: template("text"),
            html: template("html"),
        },
        SenderKind::Slack => {
            Sender::Slack { conn: conn_or("slack_default"), channel: channel(fields), text: template("text") }
        }
        SenderKind::Telegram => {
            Sender::Telegram { conn: conn_or("telegram_default"), chat_id: template("chat_id"), text: template("text") }
        }
        SenderKind::Webhook => Sender::Webhook {
            conn,
            url: http::url(fields),
            headers: fields.or_default("headers", http::headers),
            json: fields.optional("json", Field::json_template),
        },
    }
}

/// Reads `channel`, and refuses an empty one. In `channel: #data` the name is a YAML comment, and the message would
/// silently go to the connection's channel.
fn channel(fields: &Fields) -> Option<Template> {
    match fields.iter().find(|field| field.key == "channel")? {
        field if field.node.text() == Some("") => {
            field.fail(Diagnostic::new("`channel` is empty").help("quote a name that starts with `#`"))
        }
        field => field.given()?.template(),
    }
}
