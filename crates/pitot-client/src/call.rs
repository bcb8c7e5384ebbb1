//! Builds and sends one HTTP request, and reads its answer.

use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Client, Error, Result, api};

/// The most items that the API returns in one page.
const PAGE: usize = 1_000;

/// A request to a path below `/api/v1`.
pub struct Call<'a> {
    client: &'a Client,
    request: RequestBuilder,
}

impl Client {
    /// Begins a `GET` of the path with these segments. Each route also has a typed method of its own.
    pub fn get(&self, path: &[&str]) -> Call<'_> {
        self.call(Method::GET, path)
    }

    /// Begins a `POST` to the path with these segments.
    pub fn post(&self, path: &[&str]) -> Call<'_> {
        self.call(Method::POST, path)
    }

    /// Begins a `PUT` to the path with these segments.
    pub fn put(&self, path: &[&str]) -> Call<'_> {
        self.call(Method::PUT, path)
    }

    /// Begins a `DELETE` of the path with these segments.
    pub fn delete(&self, path: &[&str]) -> Call<'_> {
        self.call(Method::DELETE, path)
    }

    pub(crate) fn call(&self, method: Method, path: &[&str]) -> Call<'_> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        if let Some(note) = self.note.as_deref().filter(|_| method != Method::GET) {
            url.query_pairs_mut().append_pair("note", note);
        }
        let mut request = self.http.request(method, url).bearer_auth(&self.token);
        if let Some(process) = &self.process {
            request = request.header(api::ATTEMPT_PROCESS_HEADER, process.as_str());
        }
        Call { client: self, request }
    }

    pub(crate) fn unreachable(&self, cause: reqwest::Error) -> Error {
        Error::Unreachable { url: self.base.clone(), cause }
    }
}

impl Call<'_> {
    /// Adds a query parameter, unless it is `None`.
    pub fn query(self, name: &str, value: Option<impl Serialize>) -> Self {
        Self { request: self.request.query(&[(name, value)]), ..self }
    }

    /// Adds a query parameter for each field of `filter` that is not `None`.
    pub(crate) fn filter(self, filter: &impl Serialize) -> Self {
        Self { request: self.request.query(filter), ..self }
    }

    pub(crate) fn header(self, name: &str, value: &str) -> Self {
        Self { request: self.request.header(name, value), ..self }
    }

    /// Sets the body to `body` as JSON.
    pub fn json(self, body: &impl Serialize) -> Self {
        Self { request: self.request.json(body), ..self }
    }

    /// Sets the body to `body` as it is.
    pub fn body(self, body: String) -> Self {
        Self { request: self.request.body(body), ..self }
    }

    /// Sends the request, and reads its answer as JSON.
    pub async fn send<T: DeserializeOwned>(self) -> Result<T> {
        serde_json::from_str(&self.text().await?).map_err(|error| Error::Unexpected(error.to_string()))
    }

    /// Sends a request that changes something, and sends it once more if its connection breaks before the answer.
    /// The server carries it out once at most.
    pub(crate) async fn act<T: DeserializeOwned>(self) -> Result<T> {
        let client = self.client;
        let mut request = self.request.header(api::IDEMPOTENCY_KEY_HEADER, uuid::Uuid::new_v4().to_string());
        if let Some(preview) = &client.preview {
            request = request.header(reqwest::header::IF_MATCH, preview.as_str());
        }
        let repeat = request.try_clone();
        let first = Call { client, request }.send().await;
        let is_lost = matches!(&first, Err(Error::Unreachable { cause, .. }) if !cause.is_connect());
        match repeat.filter(|_| is_lost) {
            // If the repeat fails too, it is still unknown what became of the first.
            Some(request) => Call { client, request }.send().await.or(first),
            None => first,
        }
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

    /// Sends the request, and returns its answer as text.
    pub async fn text(self) -> Result<String> {
        let client = self.client;
        self.response().await?.text().await.map_err(|cause| client.unreachable(cause))
    }

    /// Returns the response if its status is a success, with its body still unread.
    pub(crate) async fn response(self) -> Result<Response> {
        let response = self.request.send().await.map_err(|cause| self.client.unreachable(cause))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(response.json().await.map_or_else(|_| Error::Unexpected(status.to_string()), Error::Refused)),
        }
    }
}
