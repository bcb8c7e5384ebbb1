//! Events on their way to the store. A parsed `extra` can take a hundred times the memory of its text, so only a few
//! are held in that form at once.

use pitot_core::Name;
use pitot_core::record::NewEvent;
use serde_json::Value;

/// A part ends with the event that takes the text of its extras past this.
const PART_BYTES: usize = 128 * 1024;

/// An event whose `extra` is kept as JSON text.
#[derive(Debug, PartialEq)]
pub struct PackedEvent {
    without_extra: NewEvent,
    extra: String,
}

impl From<NewEvent> for PackedEvent {
    fn from(mut event: NewEvent) -> Self {
        let extra = Value::Object(std::mem::take(&mut event.extra)).to_string();
        Self { without_extra: event, extra }
    }
}

impl PackedEvent {
    pub fn dataset(&self) -> &Name {
        &self.without_extra.dataset
    }

    pub fn id(&self) -> &str {
        &self.without_extra.id
    }

    pub fn unpack(&self) -> NewEvent {
        let extra = serde_json::from_str(&self.extra).expect("the text was written from a JSON object");
        NewEvent { extra, ..self.without_extra.clone() }
    }
}

/// Unpacks events a few at a time, in their order.
pub struct Parts<'a>(pub &'a [PackedEvent]);

impl Iterator for Parts<'_> {
    type Item = Vec<NewEvent>;

    fn next(&mut self) -> Option<Vec<NewEvent>> {
        let mut part = Vec::new();
        let mut part_bytes = 0;
        while part_bytes < PART_BYTES
            && let Some((event, rest)) = self.0.split_first()
        {
            part_bytes += event.extra.len();
            part.push(event.unpack());
            self.0 = rest;
        }
        (!part.is_empty()).then_some(part)
    }
}
