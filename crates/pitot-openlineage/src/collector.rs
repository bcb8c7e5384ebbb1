//! Posts events to the collector, and tells what its answer means.

use std::time::Duration;

use pitot_connect::{Clients, Fault, Reply, Request};
use pitot_model::sealed::MASK;
use serde_json::Value;
use url::Url;

const PATH: &str = "/api/v1/lineage";

/// The address of a collector, with its API key.
pub struct Collector {
    endpoint: Url,
    api_key: Option<String>,
}

/// Why the settings name no usable collector. The message repeats neither the URL nor the key.
#[derive(Debug, thiserror::Error)]
pub enum BadCollector {
    /// The URL is not one of HTTP.
    #[error("--openlineage must be a URL such as https://lineage.example.com")]
    Url,
    /// The URL holds a user or a password.
    #[error("--openlineage takes no user or password in its URL; give a key as PITOT_OPENLINEAGE_API_KEY")]
    Credentials,
    /// No header can hold the key.
    #[error("PITOT_OPENLINEAGE_API_KEY may hold only printable ASCII characters, without spaces")]
    Key,
}

/// What has become of one post.
pub(crate) enum Answer {
    Accepted,
    /// The collector will never take this event.
    Refused(Cause),
    /// The collector has had an internal error. Either it is in trouble, or this event is more than it can handle.
    Failed(Cause),
    /// The collector takes no event at present, or not with these settings.
    Unavailable(Cause),
}

/// Why an event has not been delivered.
pub(crate) struct Cause {
    /// The cause for the status. Everyone may read that, so it quotes nothing that the collector has said.
    pub brief: String,
    /// The cause for the log.
    pub full: String,
    /// How long the collector has asked Pitot to wait, if it said.
    pub retry_after: Option<Duration>,
}

impl Cause {
    pub fn plain(text: String) -> Self {
        Self { brief: text.clone(), full: text, retry_after: None }
    }
}

impl From<pitot_store::Error> for Cause {
    fn from(error: pitot_store::Error) -> Self {
        Self::plain(error.to_string())
    }
}

impl Collector {
    /// Checks the settings. Events go to `/api/v1/lineage` below `url`, unless `url` ends with that already.
    pub fn new(url: &str, api_key: Option<String>) -> Result<Self, BadCollector> {
        let parsed = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut endpoint = parsed.ok_or(BadCollector::Url)?;
        if !endpoint.username().is_empty() || endpoint.password().is_some() {
            return Err(BadCollector::Credentials);
        }
        if api_key.as_ref().is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(BadCollector::Key);
        }
        let path = format!("{}{PATH}", endpoint.path().trim_end_matches('/').trim_end_matches(PATH));
        endpoint.set_path(&path);
        Ok(Self { endpoint, api_key })
    }

    pub(crate) async fn post(&self, clients: &Clients, event: &Value) -> Answer {
        let reply = match self.send(clients, event).await {
            Ok(reply) => reply,
            Err(fault) => return Answer::Unavailable(Cause::plain(fault.message)),
        };
        match reply.status {
            200..=299 => Answer::Accepted,
            400 | 409 | 413 | 422 => Answer::Refused(self.cause_of(&reply)),
            500 => Answer::Failed(self.cause_of(&reply)),
            _ => Answer::Unavailable(self.cause_of(&reply)),
        }
    }

    async fn send(&self, clients: &Clients, event: &Value) -> Result<Reply, Fault> {
        let mut request = Request::post_json(self.endpoint.as_str(), event);
        if let Some(key) = &self.api_key {
            request.headers.push(("authorization".to_owned(), format!("Bearer {key}")));
        }
        let http = clients.http(None).await?.without_redirects();
        http.send(&request).await
    }

    fn cause_of(&self, reply: &Reply) -> Cause {
        let advice = match reply.status {
            401 | 403 => "; check PITOT_OPENLINEAGE_API_KEY",
            300..=399 | 404 | 405 => "; check the URL of --openlineage",
            _ => "",
        };
        // The collector may quote the key, and the vault does not mask one that is short.
        let summary = match &self.api_key {
            Some(key) => reply.summary.replace(key.as_str(), MASK),
            None => reply.summary.clone(),
        };
        Cause {
            brief: format!("the collector answered {}{advice}", reply.status),
            full: format!("{summary}{advice}"),
            retry_after: reply.retry_after,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_endpoint_lies_below_the_url_and_bad_settings_are_refused() {
        let endpoint = |url: &str| Collector::new(url, None).ok().map(|collector| collector.endpoint.to_string());
        assert_eq!(endpoint("http://host:5000").unwrap(), "http://host:5000/api/v1/lineage");
        assert_eq!(endpoint("https://host/team/?tenant=1").unwrap(), "https://host/team/api/v1/lineage?tenant=1");
        assert_eq!(endpoint("https://host/api/v1/lineage/").unwrap(), "https://host/api/v1/lineage");
        assert!(["", "host:5000", "kafka://host", "http://me:secret@host"].map(endpoint).iter().all(Option::is_none));
        assert!(matches!(Collector::new("http://host", Some("a\nb".to_owned())), Err(BadCollector::Key)));
    }
}
