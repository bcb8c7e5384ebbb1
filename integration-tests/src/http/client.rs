//! A client for JSON APIs, in which an error status is an answer like any other.

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use crate::wait::DEADLINE;

/// An HTTP client for one server. Its methods take whole paths, such as `/api/v1/stats`. Clones share connections.
#[derive(Clone)]
pub struct HttpClient {
    client: reqwest::Client,
    url: String,
    token: Option<String>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// The parsed body, which is null unless the text is JSON.
    pub body: Value,
    pub text: String,
}

impl HttpClient {
    pub fn new(url: &str) -> Self {
        // Everything is plain HTTP on loopback, and loading the system's certificates is slow.
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().expect("build an HTTP client");
        Self { client, url: url.into(), token: None }
    }

    /// A client for HTTPS, which trusts only the authority with this certificate in PEM.
    pub fn trusting(url: &str, authority: &[u8]) -> Self {
        let authority = reqwest::Certificate::from_pem(authority).expect("a certificate");
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build();
        Self { client: client.expect("build an HTTP client"), url: url.into(), token: None }
    }

    /// The same client with another bearer token, or none.
    pub fn with_token(&self, token: Option<&str>) -> Self {
        Self { token: token.map(String::from), ..self.clone() }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Begins a request that the other methods cannot make: one with a raw body, more headers, or a connection that may
    /// fail.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    pub async fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        Answer::to(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Answer {
        Answer::to(self.request(Method::PUT, path).json(&body)).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Answer {
        Answer::to(self.request(Method::PATCH, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::DELETE, path)).await
    }

    /// Returns the body of a successful GET, or what went wrong, in the form that `eventually_ok` takes.
    pub async fn try_get(&self, path: &str) -> Result<Value, String> {
        successful_body(self.request(Method::GET, path)).await
    }

    /// Like [`Self::try_get`], for a POST.
    pub async fn try_post(&self, path: &str, body: Value) -> Result<Value, String> {
        successful_body(self.request(Method::POST, path).json(&body)).await
    }
}

async fn successful_body(request: RequestBuilder) -> Result<Value, String> {
    let answer = Answer::try_to(request).await.map_err(|error| format!("{error:?}"))?;
    if answer.is_success() { Ok(answer.body) } else { Err(format!("{} {}", answer.status, answer.text)) }
}

impl Answer {
    /// Sends a request from [`HttpClient::request`].
    pub async fn to(request: RequestBuilder) -> Self {
        Self::try_to(request).await.expect("an HTTP answer")
    }

    pub async fn try_to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.timeout(DEADLINE).send().await?;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let text = response.text().await?;
        Ok(Self { status, headers, body: serde_json::from_str(&text).unwrap_or_default(), text })
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Fails the test unless the status is 2xx.
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.is_success(), "the answer was {}: {}", self.status, self.text);
        self
    }
}
