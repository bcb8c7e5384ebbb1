//! What a scripted server receives and what it sends.

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Method};
use axum::response::Response;
use serde_json::Value;

use super::percent_decode;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// The path, which is still percent-encoded, as is `query`.
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// A query parameter, decoded.
    pub fn param(&self, name: &str) -> Option<String> {
        let mut pairs = self.query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        pairs.find(|(key, _)| *key == name).map(|(_, value)| percent_decode(&value.replace('+', " ")))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error} in the body {:?}", self.text()))
    }

    /// Whether it is S3's ListObjectsV2.
    pub fn is_listing(&self) -> bool {
        self.param("list-type").is_some()
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    pub fn ok() -> Self {
        Self::status(200)
    }

    /// An error as S3 words it, such as 503 `SlowDown`.
    pub fn s3_error(status: u16, code: &str) -> Self {
        let body = format!("<Error><Code>{code}</Code><Message>{code}</Message></Error>");
        Self::status(status).header("content-type", "application/xml").text(&body)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn text(self, body: &str) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn bytes(self, body: Vec<u8>) -> Self {
        Self { body, ..self }
    }

    pub fn json(self, body: Value) -> Self {
        self.header("content-type", "application/json").text(&body.to_string())
    }

    pub(super) fn into_response(self) -> Response {
        let start = Response::builder().status(self.status);
        let head = self.headers.into_iter().fold(start, |head, (name, value)| head.header(name, value));
        head.body(Body::from(self.body)).expect("a valid status and valid headers")
    }
}
