//! Relays the feed to the JetStream stream that subscribers read.

use async_nats::HeaderMap;
use async_nats::header::NATS_EXPECTED_LAST_SEQUENCE;
use async_nats::jetstream::stream::RawMessageErrorKind;
use bytes::Bytes;
use pitot_model::record::FeedEntry;
use serde_json::Value;

use super::streams::EVENTS;
use super::{Nats, encode, failure};
use crate::Error;

/// Publishes whose acknowledgements are awaited together.
const WINDOW: usize = 512;
/// Headers count towards the broker's `max_payload`.
const HEADER_BYTES: usize = 128;

/// How far the feed has been relayed to the stream.
#[derive(Clone, Copy)]
pub struct Tail {
    /// The sequence number of the stream's last message.
    pub sequence: u64,
    /// The position in the feed up to which the stream holds the entries.
    pub position: u64,
}

/// A message of the stream that claims a position in a feed.
pub struct Relayed {
    /// The position in the feed, read from the CloudEvent's `id`.
    pub position: u64,
    /// The installation that it names as its source.
    pub(super) installation: Option<String>,
    payload: Bytes,
}

impl Nats {
    /// Appends entries after `tail`, and moves it past those that the stream acknowledges.
    ///
    /// Each names the sequence that it must follow, so the stream refuses repeats, and all that come after one which
    /// went missing. There is no `Nats-Msg-Id`: a cluster may remember that of a refused message, and drop its repeat.
    pub async fn relay(&self, tail: &mut Tail, entries: &[FeedEntry]) -> Result<(), Error> {
        if self.has_lost_prefix() {
            return Err(self.prefix_is_taken());
        }
        // The first entry is sent alone: had another client's message taken its sequence, the rest would be accepted
        // after that.
        let (first, rest) = entries.split_at(entries.len().min(1));
        for window in std::iter::once(first).chain(rest.chunks(WINDOW)) {
            let mut acknowledgements = Vec::new();
            for (entry, previous) in window.iter().zip(tail.sequence..) {
                let mut headers = HeaderMap::new();
                headers.insert("Content-Type", "application/cloudevents+json");
                headers.insert(NATS_EXPECTED_LAST_SEQUENCE, previous.to_string());
                let subject = self.subjects.events(&entry.item.topic());
                let sent = self.jetstream.publish_with_headers(subject, headers, self.payload(entry)).await;
                acknowledgements.push(sent.map_err(failure)?);
            }
            for (entry, acknowledgement) in window.iter().zip(acknowledgements) {
                let sequence = acknowledgement.await.map_err(|error| self.report(error))?.sequence;
                *tail = Tail { sequence, position: entry.position };
            }
        }
        Ok(())
    }

    /// Returns the sequence number of the events stream's last message. Fails if another installation owns the stream.
    pub async fn last_sequence(&self) -> Result<u64, Error> {
        let stream = self.jetstream.get_stream(self.subjects.stream(EVENTS)).await.map_err(failure)?;
        self.check_owner_of(stream.cached_info())?;
        Ok(stream.cached_info().state.last_sequence)
    }

    /// Reads the message at `sequence`. Returns `None` if there is none, or if it names no position in a feed.
    pub async fn relayed_at(&self, sequence: u64) -> Result<Option<Relayed>, Error> {
        if sequence == 0 {
            return Ok(None);
        }
        let stream = self.jetstream.get_stream_no_info(self.subjects.stream(EVENTS)).await.map_err(failure)?;
        let payload = match stream.get_raw_message(sequence).await {
            Ok(message) => message.payload,
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => return Ok(None),
            Err(error) => return Err(failure(error)),
        };
        let event = serde_json::from_slice::<Value>(&payload).unwrap_or_default();
        let position = event["id"].as_str().and_then(|id| id.parse().ok());
        let installation = event["source"].as_str().and_then(|source| source.strip_prefix("urn:pitot:"));
        Ok(position.map(|position| Relayed { position, installation: installation.map(str::to_owned), payload }))
    }

    /// Returns whether the relayed message is this entry. It is not if another installation sent it, or this one before
    /// its store was restored.
    pub fn is_copy_of(&self, relayed: &Relayed, entry: &FeedEntry) -> bool {
        relayed.payload == self.payload(entry)
    }

    fn payload(&self, entry: &FeedEntry) -> Bytes {
        let event = entry.cloud_event(&self.claimant.installation);
        encode_within(event, entry.position, self.client.max_payload().saturating_sub(HEADER_BYTES)).into()
    }
}

/// Encodes an event in at most `limit` bytes. One that is too large loses its `extra` or, if that is not enough, all
/// its data. CloudEvents' extension `dataref` then says where the whole event is.
fn encode_within(mut event: Value, position: u64, limit: usize) -> Vec<u8> {
    let mut payload = encode(&event);
    for (parent, field) in [("/data", "extra"), ("", "data"), ("", "subject")] {
        if payload.len() <= limit {
            break;
        }
        if let Some(Value::Object(fields)) = event.pointer_mut(parent) {
            fields.shift_remove(field);
        }
        event["dataref"] = format!("/api/v1/stream?after={}", position.saturating_sub(1)).into();
        payload = encode(&event);
    }
    payload
}
