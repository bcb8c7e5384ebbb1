//! Tries later events while the collector answers 500 to the oldest.
//!
//! A collector answers 500 both when it is in trouble and when an event is more than it can handle, and only other events
//! can tell the two apart. The scout keeps none of the events that fail, since the feed has them. So it can pass any number.

use std::sync::Arc;

use crate::Reporter;
use crate::collector::{Answer, Cause};
use crate::outbox::Step;
use crate::reader::{Described, Found, Reader};

/// How many later events the collector must take before an event that keeps failing is given up.
const OVERTAKINGS: usize = 5;

/// Reads ahead of the outbox. It takes turns with the oldest event.
pub struct Scout {
    reporter: Arc<Reporter>,
    reader: Reader,
    /// How many turns it has had since it set out from the oldest event.
    turns: u64,
    has_turn: bool,
    /// The events that the collector has taken from it.
    delivered: Vec<Described>,
}

impl Scout {
    pub fn new(reporter: Arc<Reporter>, oldest: &Described) -> Self {
        let reader = Reader::after(reporter.clone(), oldest.position);
        Self { reporter, reader, turns: 0, has_turn: false, delivered: Vec::new() }
    }

    /// Begins a turn. That lasts until the collector takes an event or is absent, or until the feed ends.
    pub fn begin_turn(&mut self, oldest: &Described) {
        self.delivered.retain(|later| later.position > oldest.position);
        // The events that it has passed may have met an outage, so it sets out again in time. It first rests for a turn
        // for each entry that it has passed, which spares a collector that is in trouble.
        if self.turns > self.reader.position().saturating_sub(oldest.position) {
            self.reader = Reader::after(self.reporter.clone(), oldest.position);
            self.turns = 0;
        }
        self.turns += 1;
        self.has_turn = true;
    }

    pub fn has_turn(&self) -> bool {
        self.has_turn
    }

    pub fn has_delivered(&self, event: &Described) -> bool {
        self.delivered.contains(event)
    }

    /// Whether the collector has taken enough events to show that it works, and the scout went past `event` for them.
    pub fn has_overtaken(&self, event: &Described) -> bool {
        self.delivered.len() >= OVERTAKINGS && self.delivered.iter().any(|later| later.position > event.position)
    }

    /// Reads one entry or posts one event. The outbox counts losses and refusals when it gets to them.
    pub async fn step(&mut self) -> Result<Step, Cause> {
        self.has_turn = false;
        let Some(event) = self.reader.current() else {
            self.has_turn = !matches!(self.reader.read().await?, Found::End);
            return Ok(Step::Moved);
        };
        if !self.has_delivered(event) {
            let answer = self.reporter.post(&event.event).await;
            match answer {
                Answer::Accepted => {
                    self.delivered.extend(self.reader.pass());
                    return Ok(Step::Settled);
                }
                Answer::Unavailable(cause) => return Err(cause),
                Answer::Refused(_) | Answer::Failed(_) => {}
            }
        }
        self.reader.pass();
        self.has_turn = true;
        Ok(Step::Moved)
    }
}
