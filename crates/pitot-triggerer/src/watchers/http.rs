//! Watches a value in an HTTP reply. Each change of the value is an event.

use futures::future::BoxFuture;
use pitot_connect::Prefetch;
use pitot_model::definition::HttpRequest;
use pitot_model::text::Template;
use pitot_template::Scope;
use serde_json::{Value, json};

use super::source::WatchedSource;
use super::sql::cell_text;
use super::value::{Sample, compare};
use super::watch_memory::WatchMemory;
use super::watcher::Watcher;
use crate::permanent;
use crate::sensors::http;

/// A longer value is left out of an event's `extra`.
const VALUE_BYTES: usize = 16 * 1024;

pub struct UrlWatch {
    pub request: HttpRequest,
    /// A Jinja expression over the reply. Without one, the ETag is compared, or else the body.
    pub value: Option<String>,
}

impl UrlWatch {
    async fn run<'a>(&'a self, watcher: &'a Watcher, watch_memory: WatchMemory<'a>) {
        let Self { request, value } = self;
        let services = &watcher.services;
        let round = || async {
            // The request is rendered in each round, since a variable may have changed.
            let secrets = Prefetch::new(services.vault.clone());
            let scope = Scope::bare(secrets.clone());
            let render = || {
                let expression = value.as_ref().map(|source| scope.expression(&Template(source.clone())));
                (http::Target::new(request, &scope, &secrets), expression)
            };
            let (target, expression) = secrets.render(render).await?;
            let target = target?;
            let what = value.as_deref().unwrap_or("the ETag or body");
            watcher.seeks(format!("a change of {what} at {}", target.request));
            let reply = services.endpoint("http", target.endpoint(services)).request(target.fetch(services)).await?;
            let names = reply.names();
            let etag = names["headers"].get("etag").cloned();
            let found = match expression {
                _ if !target.accepts(&reply) => Value::Null,
                Some(expression) => expression.and_then(|value| value.evaluate(&names)).map_err(permanent)?,
                None => etag.clone().unwrap_or(json!(reply.body)),
            };
            let sample = if found.is_null() {
                Sample::Absent(format!("no value in {}", http::excerpt(&reply, services)))
            } else {
                sample_of(reply.status, json!(etag), found)
            };
            compare(watcher, &watch_memory, sample).await
        };
        watcher.poll(futures::stream::empty(), round).await;
    }
}

impl WatchedSource for UrlWatch {
    fn watch<'a>(&'a self, watcher: &'a Watcher, watch_memory: WatchMemory<'a>) -> BoxFuture<'a, ()> {
        Box::pin(self.run(watcher, watch_memory))
    }
}

fn sample_of(status: u16, etag: Value, value: Value) -> Sample {
    let label = cell_text(&value);
    let mut fields = vec![("status", json!(status)), ("etag", etag)];
    if label.len() <= VALUE_BYTES {
        fields.push(("value", value));
    }
    let extra = fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    Sample::Present { value: label.clone(), label, extra }
}
