//! Reads the notifications in which object stores tell of new objects. Each store has a module.

pub mod azure;
pub mod gcs;
pub mod s3;

use serde_json::Value;

/// Why a message is not a usable bucket notification.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotificationError {
    /// The body, or the message that SNS wraps, is not JSON. This holds the parser's explanation.
    #[error("the notification is not JSON: {0}")]
    NotJson(String),
    /// SNS wants a person to confirm its subscription at this URL.
    #[error("SNS asks to confirm a subscription; if it is yours, open {0}")]
    Unconfirmed(String),
    /// The JSON has none of the store's shapes. This says what it lacks.
    #[error("this is not a bucket notification: {0}")]
    UnknownShape(&'static str),
    /// The field at this dotted path is missing or empty.
    #[error("the notification lacks {0}")]
    MissingField(String),
}

fn json(body: &[u8]) -> Result<Value, NotificationError> {
    serde_json::from_slice(body).map_err(|error| NotificationError::NotJson(error.to_string()))
}

fn text<'a>(value: &'a Value, pointer: &str) -> Result<&'a str, NotificationError> {
    let found = value.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
    found.ok_or_else(|| NotificationError::MissingField(pointer[1..].replace('/', ".")))
}
