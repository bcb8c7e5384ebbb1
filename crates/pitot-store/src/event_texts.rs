//! Reads the text of many events at once, for a server that wants to know what a search could find in them.

use std::ops::Range;

use pitot_model::record::EventSeq;
use pitot_model::sealed;
use serde_json::Value;

use crate::sql::{Row, params};
use crate::{Result, Store};

/// An `extra` that is longer than this is read by itself, which bounds the text that the database joins.
const LONGEST_JOINED_EXTRA: u64 = 1024;
const EXTRAS_PER_READ: usize = 32;
/// One row for many events costs far less than a row for each.
const JOINED: &str = "SELECT string_agg(dataset || ' ' || id || ' ' || source || ' ' || coalesce(partition, '') \
    || ' ' || CASE WHEN octet_length(extra) <= ? THEN extra ELSE '' END, ' '), max(octet_length(extra)) \
    FROM events WHERE seq >= ? AND seq < ?";
/// Finds each `extra` that is long, or that holds a given character.
const UNUSUAL_EXTRAS: &str = "SELECT seq, extra FROM events WHERE seq >= ? AND seq < ? \
    AND (octet_length(extra) > ? OR replace(extra, ?, '') <> extra) ORDER BY seq LIMIT ?";
const ESCAPE: &str = "\\";

impl Store {
    /// Calls `take` with texts that together hold the dataset, id, source, partition and `extra` of each of `events`.
    /// An `extra` comes as JSON. If that has escapes, each of its strings also comes without them.
    pub async fn event_texts(&self, events: Range<EventSeq>, mut take: impl FnMut(&str)) -> Result<()> {
        let params = params![LONGEST_JOINED_EXTRA, events.start, events.end];
        let read_joined = |row: &mut Row| Ok((row.optional::<String>()?, row.optional::<u64>()?));
        let found = self.database.read().await?.all(JOINED, params, read_joined).await?.pop();
        let Some((Some(joined), longest_extra)) = found else { return Ok(()) };
        take(&joined);
        if longest_extra.unwrap_or(0) <= LONGEST_JOINED_EXTRA && !joined.contains(ESCAPE) {
            return Ok(());
        }

        let mut start = events.start;
        loop {
            let params = params![start, events.end, LONGEST_JOINED_EXTRA, ESCAPE, EXTRAS_PER_READ];
            let rows = self.database.read().await?.rows(UNUSUAL_EXTRAS, params).await?;
            let is_last = rows.len() < EXTRAS_PER_READ;
            for mut row in rows {
                start = row.get::<EventSeq>()? + 1;
                let extra: String = row.get()?;
                take(&extra);
                if extra.contains(ESCAPE) {
                    sealed::edit_texts(&mut serde_json::from_str::<Value>(&extra)?, &mut |text| {
                        take(text);
                        None
                    });
                }
            }
            if is_last {
                return Ok(());
            }
        }
    }
}
