//! The requests that Pitot makes of the Kubernetes API. They need the rights that the Helm chart's Role lists.

use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::api::{DeleteParams, GetParams, ListParams, LogParams, PostParams, WatchEvent, WatchParams};
use kube::core::{Request, Status};
use serde::Deserialize;
use serde_json::Value;

use crate::quota;
use crate::status::Pod;

const ANSWER_WAIT: Duration = Duration::from_secs(30);
/// The server ends each watch after this long. A watch that lasts much longer has lost its connection.
const WATCH_SECONDS: u32 = 60;
pub(crate) const LONGEST_WATCH: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 15);
const OUTPUT_LINES: i64 = 200;
const OUTPUT_BYTES: i64 = 48 * 1024;

/// Why a request to the Kubernetes API failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// The API could not be reached, or could not serve the request now.
    #[error("the Kubernetes API is not available: {0}")]
    Unavailable(String),
    /// The API has refused the request, and would refuse it again.
    #[error("{message}")]
    Refused {
        /// The HTTP status.
        code: u16,
        /// The API server's own words.
        message: String,
    },
}

impl ApiError {
    /// Whether the same request would fail again.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Refused { .. })
    }

    /// Whether a quota has refused a pod that will fit once other pods have ended.
    pub fn is_full_quota(&self) -> bool {
        matches!(self, Self::Refused { code: 403, message } if quota::is_only_full(message))
    }
}

impl From<Status> for ApiError {
    fn from(status: Status) -> Self {
        // Two pods that are created at the same moment can conflict over the status of their quota.
        let is_transient = status.is_conflict() || matches!(status.code, 408 | 429 | 500..);
        if is_transient {
            Self::Unavailable(status.message)
        } else {
            Self::Refused { code: status.code, message: status.message }
        }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::from(*status),
            other => {
                let causes = std::iter::successors(Some(&other as &dyn std::error::Error), |error| error.source());
                Self::Unavailable(causes.last().map(ToString::to_string).unwrap_or_default())
            }
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Refused { code: 400, message: error.to_string() }
    }
}

#[derive(Deserialize)]
pub(crate) struct PodList {
    pub metadata: ListMetadata,
    pub items: Vec<Pod>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListMetadata {
    pub resource_version: String,
}

/// The pods of one namespace.
pub(crate) struct PodApi {
    client: kube::Client,
    pods: Request,
}

impl PodApi {
    pub fn new(client: kube::Client, namespace: &str) -> Self {
        Self { client, pods: Request::new(format!("/api/v1/namespaces/{namespace}/pods")) }
    }

    pub async fn create(&self, pod: &Value) -> Result<Pod, ApiError> {
        let mut request = self.pods.create(&PostParams::default(), pod.to_string().into_bytes())?;
        // Without this, the server drops a misspelt field and creates the pod all the same.
        if let Ok(strict) = format!("{}?fieldValidation=Strict", self.pods.url_path).parse() {
            *request.uri_mut() = strict;
        }
        in_time(self.client.request(request)).await
    }

    pub async fn get(&self, name: &str) -> Result<Option<Pod>, ApiError> {
        if_found(in_time(self.client.request(self.pods.get(name, &GetParams::default())?)).await)
    }

    pub async fn delete(&self, name: &str) -> Result<(), ApiError> {
        let request = self.pods.delete(name, &DeleteParams::default())?;
        if_found(in_time(self.client.request_text(request)).await).map(drop)
    }

    /// Returns the end of what a container has printed.
    pub async fn output(&self, name: &str, container: &str) -> Result<String, ApiError> {
        let options = LogParams {
            container: Some(container.to_owned()),
            tail_lines: Some(OUTPUT_LINES),
            limit_bytes: Some(OUTPUT_BYTES),
            ..LogParams::default()
        };
        let request = self.pods.logs(name, &options)?;
        in_time(async {
            match self.client.request_text(request).await {
                Err(kube::Error::FromUtf8(error)) => Ok(String::from_utf8_lossy(error.as_bytes()).into_owned()),
                answer => answer,
            }
        })
        .await
    }

    pub async fn list(&self, selector: &str) -> Result<PodList, ApiError> {
        in_time(self.client.request(self.pods.list(&ListParams::default().labels(selector))?)).await
    }

    /// Returns the changes after `version`, for about [`WATCH_SECONDS`].
    pub async fn watch(
        &self,
        selector: &str,
        version: &str,
    ) -> Result<impl Stream<Item = Result<WatchEvent<Pod>, ApiError>> + use<>, ApiError> {
        let request = self.pods.watch(&WatchParams::default().labels(selector).timeout(WATCH_SECONDS), version)?;
        Ok(in_time(self.client.request_events::<Pod>(request)).await?.map(|event| event.map_err(ApiError::from)))
    }
}

async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    let silence = |_| ApiError::Unavailable(format!("it gave no answer in {}s", ANSWER_WAIT.as_secs()));
    Ok(tokio::time::timeout(ANSWER_WAIT, request).await.map_err(silence)??)
}

fn if_found<T>(answer: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match answer {
        Err(ApiError::Refused { code: 404, .. }) => Ok(None),
        answer => answer.map(Some),
    }
}
