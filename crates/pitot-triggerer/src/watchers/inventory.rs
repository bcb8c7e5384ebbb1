//! Counts what a full round sees. Once an hour it also keeps a hash of each key, to forget those that are gone.

use std::collections::HashSet;
use std::time::Duration;

use pitot_connect::Fault;
use tokio::time::Instant;

use super::watch_memory::WatchMemory;
use crate::poller::topic;

const FORGET_EVERY: Duration = Duration::from_secs(3600);

pub struct Inventory {
    count: usize,
    rejected: usize,
    first_rejected: Option<String>,
    present: Option<HashSet<u64>>,
    forget_at: Instant,
}

impl Default for Inventory {
    fn default() -> Self {
        Self { count: 0, rejected: 0, first_rejected: None, present: None, forget_at: Instant::now() + FORGET_EVERY }
    }
}

impl Inventory {
    pub fn begin(&mut self) {
        let present = (self.forget_at <= Instant::now()).then(HashSet::new);
        *self = Self { present, forget_at: self.forget_at, ..Self::default() };
    }

    pub fn saw(&mut self, key: impl FnOnce() -> String) {
        self.count += 1;
        if let Some(present) = &mut self.present {
            present.insert(topic(key()));
        }
    }

    /// Keeps this round from forgetting any key, because it could not see them all.
    pub fn forget_nothing(&mut self) {
        self.present = None;
    }

    pub fn rejected(&mut self, keys: Vec<String>) {
        self.rejected += keys.len();
        self.first_rejected = self.first_rejected.take().or(keys.into_iter().next());
    }

    /// Ends the round, and forgets keys if that is due. Returns how many keys were seen, and a message about any that
    /// were rejected. `is_covered` accepts the keys that the round would have seen if they existed.
    pub async fn end(
        &mut self,
        watch_memory: &WatchMemory<'_>,
        is_covered: impl Fn(&str) -> bool,
    ) -> Result<(usize, Option<String>), Fault> {
        // A folder that is not mounted looks empty, and its files must not count as new when it is back.
        if let Some(present) = self.present.take().filter(|present| !present.is_empty()) {
            watch_memory.forget(|key| is_covered(key) && !present.contains(&topic(key))).await?;
            self.forget_at = Instant::now() + FORGET_EVERY;
        }
        let more = if self.rejected > 1 { format!(" and {} more", self.rejected - 1) } else { String::new() };
        let trouble = |key| format!("{key}{more} gave no event (see `pitot events dead-letters`)");
        Ok((self.count, self.first_rejected.as_ref().map(trouble)))
    }
}
