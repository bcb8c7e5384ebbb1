//! Messages to people and other systems, sent by a task or as an alert.

use serde::{Deserialize, Serialize};

use crate::text::{JsonTemplate, Template};

/// A message and its destination. In an alert, a missing subject, text or body is made from the alert itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Sender {
    /// An email, sent over SMTP.
    Email {
        /// The id of the mail server's connection.
        conn: String,
        /// The recipients' addresses.
        to: Vec<Template>,
        /// The addresses that get a copy.
        cc: Vec<Template>,
        /// The connection's `from_email`, unless given.
        from: Option<Template>,
        /// The subject line.
        subject: Option<Template>,
        /// The body as plain text.
        text: Option<Template>,
        /// The body as HTML.
        html: Option<Template>,
    },
    /// A Slack message, sent through an incoming webhook or, with `channel`, through the Web API.
    Slack {
        /// The id of the connection that holds the webhook or the token.
        conn: String,
        /// The channel to post in through the Web API.
        channel: Option<Template>,
        /// The message.
        text: Option<Template>,
    },
    /// A message from a Telegram bot.
    Telegram {
        /// The id of the connection that holds the bot's token.
        conn: String,
        /// The chat to write to. The connection supplies it, unless given.
        chat_id: Option<Template>,
        /// The message.
        text: Option<Template>,
    },
    /// JSON that is posted to a URL.
    Webhook {
        /// The id of the connection that supplies the base URL and credentials.
        conn: Option<String>,
        /// Absolute, or a path below the connection's URL.
        url: Template,
        /// Further headers, as names and values.
        headers: Vec<(String, Template)>,
        /// The request's body.
        json: Option<JsonTemplate>,
    },
    /// The callbacks and emails that the DAG's Airflow file gives for such an alert.
    AirflowCallback,
}

/// Where the alerts of a DAG or a task go, by occasion.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alerts {
    /// Sent when the run or task fails for good.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub on_failure: Vec<Sender>,
    /// Sent when a try fails and another will follow.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub on_retry: Vec<Sender>,
    /// Sent when the run or task succeeds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub on_success: Vec<Sender>,
    /// Sent when the `sla` passes before the run or task has ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub on_sla_miss: Vec<Sender>,
    /// Sent when the task skips itself, and not when other tasks cause it to be skipped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub on_skip: Vec<Sender>,
}
