//! Reads the headers that make a request conditional, or safe to repeat.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::Method;
use axum::http::header::{IF_MATCH, IF_NONE_MATCH};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use pitot_client::api::IDEMPOTENCY_KEY_HEADER;
use pitot_model::digest;
use pitot_model::scheduling::{Expected, Terms};

use crate::openapi::{Input, Operation};
use crate::problem::Problem;

const LONGEST_HEADER: usize = 255;

/// The headers that make a request conditional, as routes declare them.
pub const CONDITIONS: [&str; 2] = ["If-Match", "If-None-Match"];

/// The [`CONDITIONS`] that each changing route does not take, by its method and the pattern of its whole path.
pub type UnheededConditions = HashMap<(Method, String), Vec<&'static str>>;

/// Middleware that refuses a change with a condition which its route would ignore.
pub async fn refuse_unheeded(
    State(unheeded): State<Arc<UnheededConditions>>,
    request: Request,
    next: Next,
) -> Response {
    let given = request.extensions().get::<MatchedPath>().and_then(|pattern| {
        let names = unheeded.get(&(request.method().clone(), pattern.as_str().to_owned()))?;
        names.iter().copied().find(|name| request.headers().contains_key(*name))
    });
    match given {
        Some(name) => Problem::invalid(format!("this route does not take the header {name}, so nothing was changed"))
            .into_response(),
        None => next.run(request).await,
    }
}

/// A request's `If-Match` or `If-None-Match`.
pub struct Condition(pub Option<Expected>);

/// Identifies a request with an `Idempotency-Key`, by that key, its method, its path and its body.
pub struct RequestId(pub Option<String>);

/// Both of them, for a command to the scheduler.
pub struct CommandTerms(pub Terms);

#[derive(Clone)]
struct BodyDigest(String);

/// Keeps a digest of the body for [`RequestId`], if the request has an `Idempotency-Key`.
pub fn note_body(head: &mut Parts, body: &[u8]) {
    if head.headers.contains_key(IDEMPOTENCY_KEY_HEADER) {
        head.extensions.insert(BodyDigest(digest([&*String::from_utf8_lossy(body)])));
    }
}

/// Returns a header's value without the quotes that HTTP puts around a tag.
fn header<'a>(parts: &'a Parts, name: &str) -> Result<Option<&'a str>, Problem> {
    let Some(value) = parts.headers.get(name) else { return Ok(None) };
    let text = value.to_str().ok().map(|text| text.trim_matches('"'));
    match text.filter(|text| (1..=LONGEST_HEADER).contains(&text.len())) {
        Some(text) => Ok(Some(text)),
        None => Err(Problem::invalid(format!("the header {name} must have 1 to {LONGEST_HEADER} ASCII characters"))),
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Condition {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        match (header(parts, IF_MATCH.as_str())?, header(parts, IF_NONE_MATCH.as_str())?) {
            (None, None) => Ok(Self(None)),
            (Some(tag), None) => Ok(Self(Some(Expected::Tag(tag.to_owned())))),
            (None, Some("*")) => Ok(Self(Some(Expected::Absent))),
            _ => Err(Problem::invalid("If-None-Match must be *, and cannot go with If-Match")),
        }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for RequestId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let body = parts.extensions.get::<BodyDigest>().map_or("", |body| body.0.as_str());
        let key = header(parts, IDEMPOTENCY_KEY_HEADER)?;
        Ok(Self(key.map(|key| digest([key, parts.method.as_str(), parts.uri.path(), body]))))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for CommandTerms {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Condition(expected) = Condition::from_request_parts(parts, state).await?;
        let RequestId(request) = RequestId::from_request_parts(parts, state).await?;
        Ok(Self(Terms { expected, request: request.map(Into::into) }))
    }
}

impl Input for Condition {
    fn describe(operation: &mut Operation<'_>) {
        operation.takes_header("If-Match", "The `version` that was read. Another gets 412.");
        operation.takes_header("If-None-Match", "With `*`, a name that exists gets 412.");
    }
}

impl Input for RequestId {
    fn describe(operation: &mut Operation<'_>) {
        operation.takes_header("Idempotency-Key", "Any unique text. A repeat of the request with it changes nothing.");
    }
}

impl Input for CommandTerms {
    fn describe(operation: &mut Operation<'_>) {
        operation.takes_header("If-Match", "The `preview` of a dry run. Nothing that it did not show is touched.");
        RequestId::describe(operation);
    }
}
