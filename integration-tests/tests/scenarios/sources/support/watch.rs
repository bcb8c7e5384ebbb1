//! One watched dataset, seen through its status and its events.

use chrono::Utc;
use pitot_integration_tests::{Pitot, eventually_ok, percent_encode};
use serde_json::Value;

use super::{assert_loaded, items, mentions, sorted, text, time};

pub struct Watch<'a> {
    pitot: &'a Pitot,
    dataset: &'a str,
}

impl<'a> Watch<'a> {
    pub fn of(pitot: &'a Pitot, dataset: &'a str) -> Self {
        Self { pitot, dataset }
    }

    /// Once its first round is over, so that whatever comes next is new.
    pub async fn started(pitot: &'a Pitot, dataset: &'a str) -> Self {
        let watch = Self::of(pitot, dataset);
        watch.status_where("a finished round", |status| status["state"] == "watching").await;
        watch
    }

    pub async fn status_where(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        assert_loaded(self.pitot).await;
        eventually_ok(&format!("the watcher of {} to show {what}", self.dataset), async || {
            let mut datasets = items(self.pitot, "datasets", "").await.into_iter();
            let status = datasets.find(|entry| entry["dataset"] == self.dataset).unwrap_or_default()["watch"].take();
            if holds(&status) { Ok(status) } else { Err(status.to_string()) }
        })
        .await
    }

    /// Waits until it is broken by an error that mentions `part`.
    pub async fn broken(&self, part: &str) -> Value {
        let holds = |status: &Value| status["state"] == "broken" && mentions(&status["error"], part);
        self.status_where(&format!("the error {part:?}"), holds).await
    }

    /// Its status after a good round that begins from now on. The first to end may have begun earlier.
    pub async fn after_a_round(&self) -> Value {
        let ended_after = async |since| {
            let holds = |status: &Value| status["state"] == "watching" && time(&status["checked_at"]) > since;
            self.status_where("a new round", holds).await
        };
        ended_after(time(&ended_after(Utc::now()).await["checked_at"])).await
    }

    /// All events, oldest first, once there are at least `count`.
    pub async fn events(&self, count: usize) -> Vec<Value> {
        eventually_ok(&format!("{count} events of {}", self.dataset), async || {
            let mut events = items(self.pitot, "events", &format!("dataset={}", percent_encode(self.dataset))).await;
            events.reverse();
            match events.len() >= count {
                true => Ok(events),
                false => Err(format!("{events:?}, from {}", self.status_where("itself", |_| true).await)),
            }
        })
        .await
    }

    /// One field of the `extra` of each of [`Self::events`].
    pub async fn extras(&self, field: &str, count: usize) -> Vec<Value> {
        self.events(count).await.iter().map(|event| event["extra"][field].clone()).collect()
    }

    /// The keys of [`Self::events`], sorted.
    pub async fn keys(&self, count: usize) -> Vec<String> {
        sorted(self.extras("key", count).await.iter().map(|key| text(key).to_owned()))
    }

    /// Waits for events with these keys, in any order, and for a further round that must add none.
    pub async fn assert_keys(&self, expected: &[&str]) {
        self.events(expected.len()).await;
        self.after_a_round().await;
        assert_eq!(self.keys(0).await, sorted(expected.iter().copied()));
    }

    /// Like [`Self::assert_keys`], for any field, and in order.
    pub async fn assert_extras(&self, field: &str, expected: Value) {
        self.events(expected.as_array().map_or(0, Vec::len)).await;
        self.after_a_round().await;
        assert_eq!(Value::from(self.extras(field, 0).await), expected);
    }
}
