//! A typed client of Pitot's HTTP API: publish, subscribe and control.

#![warn(missing_docs)]

pub mod api;
mod stream;

use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use stream::Subscription;
use url::Url;

/// The largest page that the API gives.
const PAGE: usize = 1_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not an http:// or https:// URL")]
    BadUrl(String),
    #[error("cannot reach Pitot at {url}; is `pitot up` or `pitot server` running? ({})", root_cause(cause))]
    Unreachable { url: Url, cause: reqwest::Error },
    #[error("{}", .0.detail)]
    Refused(api::Problem),
    #[error("the answer is not one of Pitot's: {0}")]
    Unexpected(String),
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
}

/// A request to a path below `/api/v1`.
pub struct Call<'a> {
    client: &'a Client,
    request: RequestBuilder,
}

impl Client {
    /// `url` is the server's root, such as `http://127.0.0.1:7480`.
    pub fn new(url: &str, token: &str) -> Result<Self> {
        let base = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let base = base.ok_or_else(|| Error::BadUrl(url.to_owned()))?;
        let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        if base.scheme() == "http" {
            // No certificates need loading, and the token must not pass through a proxy in the clear.
            http = http.tls_certs_only([]).no_proxy();
        }
        let http = http.build().map_err(|cause| Error::Unreachable { url: base.clone(), cause })?;
        Ok(Self { http, base, token: token.to_owned() })
    }

    pub fn url(&self) -> &str {
        self.base.as_str()
    }

    /// Returns once the events are in the store.
    pub async fn publish(&self, events: &[api::Publication]) -> Result<api::Published> {
        self.post(&["events"]).json(&events).send().await
    }

    pub async fn trigger(&self, dag: &str, run: &api::NewRun) -> Result<api::Run> {
        self.post(&["dags", dag, "runs"]).json(run).send().await
    }

    pub async fn run(&self, dag: &str, run_id: &str) -> Result<api::Run> {
        self.get(&["dags", dag, "runs", run_id]).send().await
    }

    /// What a task's try printed; the latest try unless given.
    pub async fn log(&self, dag: &str, run_id: &str, task: &str, try_number: Option<u32>) -> Result<String> {
        self.get(&["dags", dag, "runs", run_id, "tasks", task, "logs"]).query("try", try_number).text().await
    }

    pub fn get(&self, path: &[&str]) -> Call<'_> {
        self.call(Method::GET, path)
    }

    pub fn post(&self, path: &[&str]) -> Call<'_> {
        self.call(Method::POST, path)
    }

    pub fn put(&self, path: &[&str]) -> Call<'_> {
        self.call(Method::PUT, path)
    }

    pub fn delete(&self, path: &[&str]) -> Call<'_> {
        self.call(Method::DELETE, path)
    }

    fn call(&self, method: Method, path: &[&str]) -> Call<'_> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        Call { client: self, request: self.http.request(method, url).bearer_auth(&self.token) }
    }

    fn unreachable(&self, cause: reqwest::Error) -> Error {
        Error::Unreachable { url: self.base.clone(), cause }
    }
}

impl Call<'_> {
    /// Adds a query parameter, unless it is `None`.
    pub fn query(self, name: &str, value: Option<impl Serialize>) -> Self {
        Self { request: self.request.query(&[(name, value)]), ..self }
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        Self { request: self.request.json(body), ..self }
    }

    pub fn body(self, body: String) -> Self {
        Self { request: self.request.body(body), ..self }
    }

    pub async fn send<T: DeserializeOwned>(self) -> Result<T> {
        serde_json::from_str(&self.text().await?).map_err(|error| Error::Unexpected(error.to_string()))
    }

    /// Follows a listing's pages, up to `limit` items.
    pub async fn items<T: DeserializeOwned>(self, limit: usize) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut cursor = None::<String>;
        while items.len() < limit {
            let request =
                self.request.try_clone().ok_or_else(|| Error::Unexpected("a listing takes no body".into()))?;
            let call =
                Call { request, ..self }.query("limit", Some(PAGE.min(limit - items.len()))).query("cursor", cursor);
            let page: api::Page<T> = call.send().await?;
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        Ok(items)
    }

    pub async fn text(self) -> Result<String> {
        let client = self.client;
        self.response().await?.text().await.map_err(|cause| client.unreachable(cause))
    }

    async fn response(self) -> Result<Response> {
        let response = self.request.send().await.map_err(|cause| self.client.unreachable(cause))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(response.json().await.map_or_else(|_| Error::Unexpected(status.to_string()), Error::Refused)),
        }
    }
}
