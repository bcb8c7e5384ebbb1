//! Reads requests, and refuses bad ones with a problem that names the cause.

use std::marker::PhantomData;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use pitot_client::api::Page;
use pitot_store::Bounded;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::body::BODY_BYTES;
use crate::problem::Problem;

/// The limit of a body that is one command or setting. The largest variable fits, even if each of its characters is
/// escaped.
const COMMAND_BYTES: usize = 8 * 1024 * 1024;
const LONGEST_PAGE: usize = 1_000;

/// A body that its handler parses itself. `Shape` only describes it in the OpenAPI document.
pub struct Raw<Shape = ()>(pub Bytes, pub PhantomData<fn() -> Shape>);

impl<S: Send + Sync, Shape> FromRequest<S> for Raw<Shape> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        // `crate::body` has already read it, within its limits.
        let bytes = axum::body::to_bytes(request.into_body(), BODY_BYTES).await.map_err(Problem::invalid)?;
        Ok(Self(bytes, PhantomData))
    }
}

pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    pitot_model::json::parse(without_byte_order_mark(bytes)).map_err(|error| bad_json(bytes, error))
}

pub fn without_byte_order_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes)
}

pub fn bad_json(bytes: &[u8], error: serde_json::Error) -> Problem {
    match error.is_data() {
        true => Problem::invalid(error),
        false if bytes.contains(&0) => {
            Problem::invalid("the body is not valid JSON: it holds NUL bytes, as UTF-16 does; send UTF-8")
        }
        false => Problem::invalid(format!("the body is not valid JSON: {error}")),
    }
}

/// A JSON body, whatever its content type. An empty one counts as `{}`.
pub struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let Raw(bytes, _) = <Raw>::from_request(request, state).await?;
        if bytes.trim_ascii().len() > COMMAND_BYTES {
            return Err(Problem::invalid(format!("the body is past this route's limit of {COMMAND_BYTES} bytes")));
        }
        let object: pitot_model::JsonMap = parse_json(if bytes.trim_ascii().is_empty() { b"{}" } else { &bytes })?;
        let body = serde_json::Value::Object(object);
        pitot_model::text::check_json("the body", &body, BODY_BYTES).map_err(Problem::invalid)?;
        serde_path_to_error::deserialize(body).map(Self).map_err(Problem::invalid)
    }
}

fn refuse_nul(parts: &Parts) -> Result<(), Problem> {
    match parts.uri.path_and_query().is_some_and(|target| target.as_str().contains("%00")) {
        true => Err(Problem::invalid("the URL holds a NUL character")),
        false => Ok(()),
    }
}

pub struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        refuse_nul(parts)?;
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Problem::invalid(rejection.body_text()))
    }
}

pub struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        refuse_nul(parts)?;
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| {
            let cause = rejection.body_text();
            let cause = cause.trim_start_matches("Failed to deserialize query string: ");
            Problem::invalid(format!("in the query, {}", cause.replace("unknown variant", "unknown value")))
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct PagingQuery {
    /// 100 unless given.
    #[schemars(with = "Option<u32>", range(min = 1, max = LONGEST_PAGE))]
    limit: Option<String>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

/// The `limit` and `cursor` of a listing.
pub struct Paging {
    limit: usize,
    pub cursor: Option<String>,
}

impl<S: Send + Sync> FromRequestParts<S> for Paging {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Query(PagingQuery { limit, cursor }) = Query::from_request_parts(parts, state).await?;
        let limit = limit.filter(|limit| !limit.is_empty()).map_or(Ok(100), |limit| limit.parse());
        match limit {
            Ok(limit @ 1..=LONGEST_PAGE) => Ok(Self { limit, cursor: cursor.filter(|cursor| !cursor.is_empty()) }),
            _ => Err(Problem::invalid(format!("limit must be a number from 1 to {LONGEST_PAGE}"))),
        }
    }
}

impl Paging {
    /// Returns how many rows to read: one more than the page holds, which shows whether another page follows.
    pub fn to_read(&self) -> usize {
        self.limit + 1
    }

    /// Returns how many items the page holds at most.
    pub fn page_size(&self) -> usize {
        self.limit
    }

    pub fn at_most(self, limit: usize) -> Self {
        Self { limit: self.limit.min(limit.max(1)), ..self }
    }

    pub fn cursor_as<T>(&self, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Problem> {
        let bad = || Problem::invalid("the cursor is not one that this listing gave as `next`");
        self.cursor.as_deref().map(|cursor| parse(cursor).ok_or_else(bad)).transpose()
    }

    pub fn numeric_cursor(&self) -> Result<Option<u64>, Problem> {
        self.cursor_as(|cursor| cursor.parse().ok())
    }

    pub fn page<T>(&self, rows: Vec<T>, cursor_of: impl Fn(&T) -> String) -> Page<T> {
        self.bounded_page(Bounded { rows, is_cut: false }, cursor_of)
    }

    /// A page of large items can be shorter than its limit, and still have a next one.
    pub fn bounded_page<T>(&self, read: Bounded<T>, cursor_of: impl Fn(&T) -> String) -> Page<T> {
        let Bounded { rows: mut read, is_cut } = read;
        let more = is_cut || read.len() > self.limit;
        read.truncate(self.limit);
        Page { next: read.last().filter(|_| more).map(cursor_of), items: read }
    }
}
