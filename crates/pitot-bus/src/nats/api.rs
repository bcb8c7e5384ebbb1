//! Calls to JetStream's API, with one type for the failures of them all.

use std::error::Error as _;

use async_nats::jetstream::context::{PublishError, RequestError};
use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::{Config, ConsumerError, ConsumerErrorKind, Info};
use async_nats::jetstream::{self, ErrorCode};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Nats;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    Refused(jetstream::Error),
    #[error("{0}")]
    Unanswered(String),
}

impl ApiError {
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused(error) => Some(error.error_code()),
            Self::Unanswered(_) => None,
        }
    }
}

impl From<RequestError> for ApiError {
    fn from(error: RequestError) -> Self {
        Self::Unanswered(error.to_string())
    }
}

impl From<ConsumerError> for ApiError {
    fn from(error: ConsumerError) -> Self {
        match error.kind() {
            ConsumerErrorKind::JetStream(refusal) => Self::Refused(refusal),
            _ => Self::Unanswered(error.to_string()),
        }
    }
}

impl From<PublishError> for ApiError {
    fn from(error: PublishError) -> Self {
        match error.source().and_then(|source| source.downcast_ref::<jetstream::Error>()) {
            Some(refusal) => Self::Refused(refusal.clone()),
            None => Self::Unanswered(error.to_string()),
        }
    }
}

impl Nats {
    /// Calls JetStream's API. `subject` is what follows `$JS.API.`.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        subject: String,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        let response: Response<T> = self.jetstream.request(subject, body).await?;
        match response {
            Response::Ok(answer) => Ok(answer),
            Response::Err { error } => Err(ApiError::Refused(error)),
        }
    }

    /// Returns a stream's state, if the stream exists. `stream` is a name without the prefix, such as `IN`.
    pub(super) async fn find_stream(&self, stream: &str) -> Result<Option<Info>, ApiError> {
        match self.call::<Info>(format!("STREAM.INFO.{}", self.subjects.stream(stream)), &()).await {
            Err(error) if error.code() == Some(ErrorCode::STREAM_NOT_FOUND) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Creates the stream, or updates it if it `exists`.
    pub(super) async fn save_stream(&self, config: &Config, exists: bool) -> Result<(), ApiError> {
        let action = if exists { "UPDATE" } else { "CREATE" };
        self.call::<IgnoredAny>(format!("STREAM.{action}.{}", config.name), config).await.map(drop)
    }

    pub(super) async fn purge_stream(&self, stream: &str) -> Result<(), ApiError> {
        let subject = format!("STREAM.PURGE.{}", self.subjects.stream(stream));
        self.call::<IgnoredAny>(subject, &serde_json::json!({})).await.map(drop)
    }
}
