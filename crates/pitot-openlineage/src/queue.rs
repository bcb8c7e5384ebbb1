//! Decides which event is posted next.
//!
//! Events go in order. A collector answers 500 both when it is in trouble and when one event is more than it can handle,
//! and only other events can tell the two apart. So later events get their turn after a few such answers, and an event
//! is given up once the collector has taken several later ones and still fails on it.

use std::collections::VecDeque;

use pitot_model::time::{self, Time};
use pitot_store::FEED_RETENTION;
use serde_json::Value;

/// How often an event fails before later ones are tried.
const FAILURES_IN_ORDER: u32 = 3;
/// How many later events the collector must take before an event that keeps failing is given up.
const OVERTAKINGS: u32 = 5;
/// How many failing events may be passed over. This bounds the queue.
const LOOKAHEAD: usize = 100;

/// An event that the collector has yet to take.
pub struct Waiting {
    /// The position in the feed of the entry that the event tells of.
    pub position: u64,
    /// When that entry was committed.
    pub time: Time,
    pub event: Value,
    failures: u32,
    /// How many later events the collector has taken.
    overtakings: u32,
}

#[derive(Default)]
pub struct Queue {
    waiting: VecDeque<Waiting>,
    /// The index of the event whose turn it is. It is past the end while a further event is wanted.
    turn: usize,
}

impl Queue {
    /// Whether the next turn would go to an event that has yet to be pushed.
    pub fn wants_more(&self) -> bool {
        self.turn >= self.waiting.len() && self.waiting.len() < LOOKAHEAD
    }

    pub fn push(&mut self, position: u64, time: Time, event: Value) {
        self.waiting.push_back(Waiting { position, time, event, failures: 0, overtakings: 0 });
    }

    pub fn oldest(&self) -> Option<&Waiting> {
        self.waiting.front()
    }

    /// Returns the event to post now, to which the methods below then refer.
    pub fn current(&mut self) -> Option<&Value> {
        if self.turn >= self.waiting.len() {
            self.turn = 0;
        }
        self.waiting.get(self.turn).map(|waiting| &waiting.event)
    }

    /// Removes the current event, which the collector has taken.
    pub fn note_accepted(&mut self) {
        for earlier in self.waiting.range_mut(..self.turn) {
            earlier.overtakings += 1;
        }
        self.remove_current();
    }

    /// Notes that the collector has answered 500 to the current event. Returns whether to give that event up.
    pub fn note_failure(&mut self, now: Time) -> bool {
        let current = &mut self.waiting[self.turn];
        current.failures = current.failures.saturating_add(1);
        let is_hopeless = current.overtakings >= OVERTAKINGS || time::between(current.time, now) > FEED_RETENTION;
        if !is_hopeless && current.failures >= FAILURES_IN_ORDER {
            self.turn += 1;
        }
        is_hopeless
    }

    pub fn remove_current(&mut self) -> Option<Value> {
        self.waiting.remove(std::mem::take(&mut self.turn)).map(|waiting| waiting.event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Posts the events 0 to 9 to a collector that `fails` by the number of the post and the event. Returns the events
    /// that were taken, and those that were given up.
    fn deliver(fails: impl Fn(usize, u64) -> bool) -> (Vec<u64>, Vec<u64>) {
        let now = time::now();
        let mut queue = Queue::default();
        let mut unread = 0..10_u64;
        let mut taken = Vec::new();
        let mut given_up = Vec::new();
        for post in 0..1_000 {
            if queue.wants_more()
                && let Some(number) = unread.next()
            {
                queue.push(number, now, number.into());
            }
            let Some(number) = queue.current().and_then(Value::as_u64) else { break };
            if !fails(post, number) {
                queue.note_accepted();
                taken.push(number);
            } else if queue.note_failure(now) {
                queue.remove_current();
                given_up.push(number);
            }
        }
        (taken, given_up)
    }

    #[test]
    fn only_an_event_that_fails_while_others_pass_is_given_up() {
        let all = Vec::from_iter(0..10_u64);
        assert_eq!(deliver(|post, _| post < 2), (all.clone(), Vec::new()));

        let (mut taken, given_up) = deliver(|post, _| post < 505);
        taken.sort_unstable();
        assert_eq!((taken, given_up), (all, Vec::new()));

        let poisoned = deliver(|_, number| number == 1 || number == 2);
        assert_eq!(poisoned, (vec![0, 3, 4, 5, 6, 7, 8, 9], vec![1, 2]));
    }
}
