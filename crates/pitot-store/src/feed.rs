//! The feed that subscribers read, and dead letters.

use pitot_model::record::{DeadLetter, FeedEntry, FeedItem};
use pitot_model::time::Time;

use crate::counters::{self, Position};
use crate::sql::{Row, Session, json, params};
use crate::{Result, Store, Term};

/// A row of the feed is closed once it is this long.
const ROW_BYTES: usize = 64 * 1024;
const ROWS_PER_READ: usize = 32;
/// A read parses no more rows once it has this much. Parsed JSON can take many times the memory of its text.
const BYTES_PER_READ: usize = 1024 * 1024;

impl Store {
    /// The position of the newest entry.
    pub async fn feed_end(&self) -> Result<u64> {
        counters::read(&mut self.database.read().await?, Position::Feed).await
    }

    /// The next entries after `position`, or the oldest that are kept. Empty only at the end.
    pub async fn feed_after(&self, position: u64) -> Result<Vec<FeedEntry>> {
        let sql = "SELECT last, time, entries FROM feed WHERE last > ? ORDER BY last LIMIT ?";
        let mut entries = Vec::new();
        let mut bytes = 0;
        for mut row in self.database.read().await?.rows(sql, params![position, ROWS_PER_READ]).await? {
            let last: u64 = row.get()?;
            let time: Time = row.get()?;
            let lines: String = row.get()?;
            let first = last + 1 - lines.lines().count() as u64;
            for (at, line) in (first..).zip(lines.lines()).filter(|(at, _)| *at > position) {
                entries.push(FeedEntry { position: at, time, item: serde_json::from_str(line)? });
            }
            bytes += lines.len();
            if bytes >= BYTES_PER_READ {
                break;
            }
        }
        Ok(entries)
    }

    /// When the newest entry was written.
    pub async fn last_commit_time(&self) -> Result<Option<Time>> {
        self.database.read().await?.value("SELECT time FROM feed ORDER BY last DESC LIMIT 1", params![]).await
    }

    /// How far the feed has been sent to NATS.
    pub async fn relayed(&self) -> Result<u64> {
        counters::read(&mut self.database.read().await?, Position::Relayed).await
    }

    /// Records that the feed has been sent to NATS up to `position`. The mark never moves back.
    pub async fn set_relayed(&self, term: Term, position: u64) -> Result<()> {
        let mut session = self.fenced(term).await?;
        let sql = "UPDATE counters SET value = ? WHERE name = 'relayed' AND value < ?";
        session.rows(sql, params![position, position]).await?;
        session.commit().await
    }

    /// Returns the dead letters whose id is below `before`, each with its id, newest first.
    pub async fn dead_letters(&self, before: u64, limit: usize) -> Result<Vec<(u64, DeadLetter)>> {
        let sql = "SELECT id, body FROM dead_letters WHERE id < ? ORDER BY id DESC LIMIT ?";
        self.database
            .read()
            .await?
            .all(sql, params![before, limit], |row: &mut Row| Ok((row.get()?, row.json()?)))
            .await
    }
}

pub(crate) async fn write(session: &mut Session, items: &[FeedItem], end: u64, now: Time) -> Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let first = end + 1;
    let mut rows = Vec::new();
    let mut lines = String::new();
    for (position, entry) in (first..).zip(items) {
        lines += &json(entry);
        lines.push('\n');
        if lines.len() >= ROW_BYTES || position + 1 == first + items.len() as u64 {
            rows.push(params![position, now, std::mem::take(&mut lines)]);
        }
    }
    session.insert("INSERT INTO feed VALUES {}", rows).await?;

    let letters = items.iter().filter_map(|entry| match entry {
        FeedItem::DeadLetter(letter) => Some(params![letter.time, json(letter)]),
        _ => None,
    });
    session.insert("INSERT INTO dead_letters (time, body) VALUES {}", letters.collect()).await
}
