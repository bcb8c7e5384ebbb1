//! Holds a command to what its dry run showed. The engine remembers no dry run: all that it needs is in the `preview`
//! that the sender hands back.
//!
//! A command on a whole backlog leaves out what has arrived since, or else a steady stream of events would let nobody
//! confirm it. Any other command is refused if it would now do something else.

use pitot_model::record::{EventSelection, EventSeq, RunKey, RunSelection};
use pitot_model::scheduling::{Cursor, Discard, Expected, Refusal};
use pitot_model::time::Time;
use pitot_model::{digest, partition};
use serde_json::Value;

/// The moment at which a command is previewed, and what it was seen to do.
pub(super) struct Contract {
    last_event: EventSeq,
    last_run: RunKey,
    time: Time,
    /// The digest of what the dry run showed. It is `None` unless the command confirms a dry run.
    shown: Option<String>,
}

impl Contract {
    /// Reads the preview that a command confirms. A command without one acts on the present.
    pub fn new(expected: Option<&Expected>, cursor: Cursor, now: Time) -> Result<Self, Refusal> {
        let confirmed = match expected {
            None => return Ok(Self { last_event: cursor.folded, last_run: cursor.last_run, time: now, shown: None }),
            Some(Expected::Tag(preview)) => Self::parse(preview),
            Some(Expected::Absent) => None,
        };
        confirmed.ok_or_else(|| Refusal::Invalid("the condition is not the `preview` of a dry run".to_owned()))
    }

    fn parse(preview: &str) -> Option<Self> {
        let mut parts = preview.splitn(4, '.');
        Some(Self {
            last_event: parts.next()?.parse().ok()?,
            last_run: parts.next()?.parse().ok()?,
            time: Time::from_timestamp_micros(parts.next()?.parse().ok()?)?,
            shown: Some(parts.next()?.to_owned()),
        })
    }

    /// When the command was previewed.
    pub fn time(&self) -> Time {
        self.time
    }

    /// Selects the runs that were there at the preview, and have not been cleared, marked or given events since.
    pub fn runs(&self) -> RunSelection {
        let as_of = self.shown.as_ref().map(|_| self.time);
        RunSelection { through: self.last_run, last_event: self.last_event, as_of, backfill: None }
    }

    /// Selects the pending events that were there at the preview, and that pass `filter`.
    pub fn events(&self, filter: &Discard, reason: &str) -> EventSelection {
        let partition = filter.partition.as_deref().map(partition::canonical);
        let filter = Discard { partition, dry_run: false, ..filter.clone() };
        EventSelection { through: self.last_event, filter, reason: reason.to_owned() }
    }

    /// Refuses a command whose `facts` are not those of its dry run. For a dry run, it returns the `preview`.
    pub fn check(&self, facts: Value, dry_run: bool) -> Result<Option<String>, Refusal> {
        let facts = digest([facts.to_string().as_str()]);
        if self.shown.as_ref().is_some_and(|shown| *shown != facts) {
            return Err(Refusal::changed_since_preview());
        }
        Ok(dry_run.then(|| format!("{}.{}.{}.{facts}", self.last_event, self.last_run, self.time.timestamp_micros())))
    }
}
