//! Errors, as RFC 9457 problems.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use pitot_bus::CommandFailure;
use pitot_client::api;
use pitot_model::scheduling::Refusal;

#[derive(Debug, PartialEq)]
pub struct Problem {
    pub status: StatusCode,
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self { status, detail: pitot_model::text::note(&detail.to_string()).into() }
    }

    pub fn invalid(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn not_found(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn unavailable(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    /// The problem to return when the scheduler's reply is of another kind than its command asks for.
    pub fn mismatch() -> Self {
        Self::new(
            StatusCode::BAD_GATEWAY,
            "the scheduler gave an answer of another kind; do the roles run the same version?",
        )
    }

    pub fn body(self) -> api::Problem {
        let title = self.status.canonical_reason().unwrap_or_default().to_owned();
        api::Problem { kind: "about:blank".to_owned(), title, status: self.status.as_u16(), detail: self.detail }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, [(header::CONTENT_TYPE, "application/problem+json")], Json(self.body())).into_response()
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotFound(detail) => Self::not_found(detail),
            Refusal::Conflict(detail) => Self::new(StatusCode::CONFLICT, detail),
            Refusal::Changed(detail) => Self::new(StatusCode::PRECONDITION_FAILED, detail),
            Refusal::RunExists { .. } => Self::new(StatusCode::CONFLICT, refusal),
            Refusal::Invalid(detail) => Self::invalid(detail),
        }
    }
}

impl From<pitot_store::Error> for Problem {
    fn from(error: pitot_store::Error) -> Self {
        Self::unavailable(error)
    }
}

impl From<pitot_bus::Error> for Problem {
    fn from(error: pitot_bus::Error) -> Self {
        match error {
            pitot_bus::Error::Command(CommandFailure::OutcomeUnknown(_)) => {
                Self::new(StatusCode::GATEWAY_TIMEOUT, error)
            }
            _ => Self::unavailable(error),
        }
    }
}

pub type Answer<T> = Result<Json<T>, Problem>;
