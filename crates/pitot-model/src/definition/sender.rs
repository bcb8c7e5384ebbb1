//! Messages to people and other systems, sent by a task or as an alert.

use serde::{Deserialize, Serialize};

use crate::text::{JsonTemplate, Template};

/// Where an alert leaves a subject, text or body out, it is made from the alert itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Sender {
    Email {
        conn: String,
        to: Vec<Template>,
        cc: Vec<Template>,
        /// The connection's `from_email`, unless given.
        from: Option<Template>,
        subject: Option<Template>,
        text: Option<Template>,
        html: Option<Template>,
    },
    /// Through an incoming webhook or, with `channel`, through the Web API.
    Slack {
        conn: String,
        channel: Option<Template>,
        text: Option<Template>,
    },
    Telegram {
        conn: String,
        chat_id: Option<Template>,
        text: Option<Template>,
    },
    Webhook {
        conn: Option<String>,
        url: Template,
        headers: Vec<(String, Template)>,
        json: Option<JsonTemplate>,
    },
    /// The callbacks and emails that the DAG's Airflow file gives for such an alert.
    AirflowCallback,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alerts {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub on_failure: Vec<Sender>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub on_retry: Vec<Sender>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub on_success: Vec<Sender>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub on_sla_miss: Vec<Sender>,
    /// When the task skips itself, and not when others have it skipped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub on_skip: Vec<Sender>,
}
