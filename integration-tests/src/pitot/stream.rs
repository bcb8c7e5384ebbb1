//! Reading server-sent events.

use eventsource_stream::Eventsource;
use futures::StreamExt;
use futures::stream::BoxStream;
use serde_json::Value;

use crate::wait::in_time;

pub struct EventStream(BoxStream<'static, StreamEvent>);

#[derive(Clone, Debug)]
pub struct StreamEvent {
    pub id: String,
    /// The `event:` field.
    pub name: String,
    pub data: Value,
}

impl EventStream {
    pub(super) fn new(response: reqwest::Response) -> Self {
        let events = response.bytes_stream().eventsource().map(|event| {
            let event = event.expect("read the event stream");
            let data = serde_json::from_str(&event.data).unwrap_or_else(|error| panic!("{error} in {event:?}"));
            StreamEvent { id: event.id, name: event.event, data }
        });
        Self(events.boxed())
    }

    pub async fn next_event(&mut self) -> StreamEvent {
        self.until("an event", |_| true).await.remove(0)
    }

    /// Every event up to and including the first that is `last`.
    pub async fn until(&mut self, what: &str, last: impl Fn(&StreamEvent) -> bool) -> Vec<StreamEvent> {
        let mut events = Vec::new();
        in_time(what, async {
            while !events.last().is_some_and(&last) {
                events.push(self.0.next().await.unwrap_or_else(|| panic!("the stream ended before {what}")));
            }
        })
        .await;
        events
    }
}
