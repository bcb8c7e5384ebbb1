//! Dataset events, and their fates: what became of each, for each DAG that listens.

use std::collections::{HashMap, HashSet};

use pitot_model::record::{AuditEntry, Event, EventSeq, Fate, NewEvent, Origin, REPLAY_SOURCE, RunDetail, RunState};
use pitot_model::scheduling::{Changes, Need};
use pitot_model::{DagId, DatasetName, PackedMap, RunId, partition, time};

use crate::counters::{self, Position};
use crate::runs::FAILED_TASKS;
use crate::sql::{Param, Row, Session, json, listed, params};
use crate::{Result, Store};

pub(crate) const COLUMNS: &str =
    "e.seq, e.stored_at, e.dataset, e.source, e.id, e.partition, e.time, e.extra, e.origin";

pub(crate) fn read(row: &mut Row) -> Result<Event> {
    let seq = row.get()?;
    let stored_at = row.get()?;
    let body = NewEvent {
        dataset: row.get()?,
        source: row.get()?,
        id: row.get()?,
        partition: row.optional()?,
        time: row.optional()?,
        extra: row.optional()?.map(PackedMap::from_text).transpose()?.unwrap_or_default(),
        origin: row.json_or_default()?,
    };
    Ok(Event { seq, stored_at, body })
}

/// Selects events. Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct EventFilter {
    /// The dataset's name.
    pub dataset: Option<String>,
    /// The producer's id for the event.
    pub id: Option<String>,
    /// The partition, in any spelling of the same day or hour.
    pub partition: Option<String>,
    /// Only those that are pending for this DAG.
    pub pending_for: Option<String>,
    /// Only events with a lower number, for paging.
    pub before: Option<EventSeq>,
}

/// What became of an event for one DAG. With neither a run nor a reason, it is pending.
#[derive(Clone, Debug, PartialEq)]
pub struct DagFate {
    /// The DAG that listens to the event's dataset.
    pub dag: DagId,
    /// The run that claimed the event, with its present state.
    pub run: Option<(RunId, RunState)>,
    /// How many task instances have failed in that run, if it has succeeded all the same.
    pub failed_tasks: u64,
    /// Why the event was dropped.
    pub dropped: Option<String>,
}

impl DagFate {
    /// Returns the id of the run that claimed the event, if that run has since been deleted. `deletion.rs` stores this
    /// as a reason for dropping, which lets retention delete the event.
    pub fn deleted_run(&self) -> Option<RunId> {
        let rest = self.dropped.as_deref()?.strip_prefix("it was claimed by run ")?;
        rest.strip_suffix(", since deleted").map(RunId::from)
    }
}

impl Store {
    /// Stores events in the order given, and says of each whether it was new. An asset's URI stands for its name.
    pub async fn publish(&self, events: &[NewEvent]) -> Result<Vec<bool>> {
        self.publish_audited(events, |_| None).await
    }

    /// Like [`Self::publish`]. `entry` is given the events that were new, and returns what the audit trail records.
    pub async fn publish_audited(
        &self,
        events: &[NewEvent],
        entry: impl FnOnce(&[&NewEvent]) -> Option<AuditEntry> + Send,
    ) -> Result<Vec<bool>> {
        let events = self.addressed_by_name(events).await?;
        let mut session = self.database.write().await?;
        let stored = append(&mut session, &events).await?;
        let new = Vec::from_iter(events.iter().zip(&stored).filter_map(|(event, is_new)| is_new.then_some(event)));
        let entry = entry(&new);
        crate::audit::write(&mut session, entry.as_slice()).await?;
        session.commit().await?;
        Ok(stored)
    }

    /// Events in the store's order. No event ever appears before one that was already read.
    pub async fn events_after(&self, seq: EventSeq, limit: usize) -> Result<Vec<Event>> {
        let sql = format!("SELECT {COLUMNS} FROM events e WHERE seq > ? ORDER BY seq LIMIT ?");
        self.database.look_up().await?.all(&sql, params![seq, limit], read).await
    }

    /// No event that has been acknowledged has a higher number than this.
    pub async fn last_event(&self) -> Result<EventSeq> {
        counters::read(&mut self.database.look_up().await?, Position::LastEvent).await
    }

    /// Like [`Self::last_event`], after waiting for the publisher whose commit is under way, if there is one. Every
    /// event with a higher number is dated after this call began.
    pub async fn last_event_once_committed(&self) -> Result<EventSeq> {
        const SQL: &str = "SELECT value FROM counters WHERE name = 'last_event'";
        if self.is_shared() {
            let sql = format!("{SQL} FOR SHARE");
            return self.database.write_one(&sql, params![]).await?.first_mut().map_or(Ok(0), Row::get);
        }
        // During a restart the publisher may be another process, for which only a transaction that may write waits.
        let mut session = self.database.write().await?;
        let last_event = session.value(SQL, params![]).await?;
        session.commit().await?;
        Ok(last_event.unwrap_or(0))
    }

    /// When the oldest event that no scheduler has read was stored.
    pub async fn oldest_unread(&self) -> Result<Option<time::Time>> {
        let sql = "SELECT stored_at FROM events WHERE seq > (SELECT value FROM counters WHERE name = 'folded') \
            ORDER BY seq LIMIT 1";
        self.database.read().await?.value(sql, params![]).await
    }

    /// Returns up to `limit` events that pass `filter`, newest first.
    pub async fn events(&self, filter: &EventFilter, limit: usize) -> Result<Vec<Event>> {
        let pending = "f.dag = ? AND f.run IS NULL AND f.dropped IS NULL AND e.seq = f.seq";
        // CROSS JOIN makes SQLite walk the pending fates in order, and stop at the limit however many there are.
        let (tables, seq) =
            if filter.pending_for.is_some() { ("fates f CROSS JOIN events e", "f.seq") } else { ("events e", "e.seq") };
        let is_before = format!("{seq} < ?");
        let (conditions, mut params) = all_of([
            ("dataset = ?", filter.dataset.as_deref().map(str::trim).map(Param::from)),
            ("id = ?", filter.id.clone().map(Param::from)),
            ("canonical_partition = ?", filter.partition.as_deref().map(partition::canonical).map(Param::from)),
            (pending, filter.pending_for.clone().map(Param::from)),
            (is_before.as_str(), filter.before.map(Param::from)),
        ]);
        params.push(limit.into());
        let sql = format!("SELECT {COLUMNS} FROM {tables} WHERE {conditions} ORDER BY {seq} DESC LIMIT ?");
        self.database.read().await?.all(&sql, params, read).await
    }

    /// Returns the event with this number, unless retention has deleted it.
    pub async fn event(&self, seq: EventSeq) -> Result<Option<Event>> {
        let sql = format!("SELECT {COLUMNS} FROM events e WHERE seq = ?");
        Ok(self.database.read().await?.all(&sql, params![seq], read).await?.pop())
    }

    /// Returns the number of the event that has this dataset, source and id.
    pub async fn event_named(&self, dataset: &str, source: &str, id: &str) -> Result<Option<EventSeq>> {
        let sql = "SELECT seq FROM events WHERE dataset = ? AND id = ? AND source = ?";
        self.database.look_up().await?.value(sql, params![dataset, id, source]).await
    }

    /// The newest event that meets `need`. A replay meets none.
    pub async fn event_meeting(&self, need: &Need) -> Result<Option<Event>> {
        let mut session = self.database.read().await?;
        let newest = |condition| {
            format!(
                "SELECT {COLUMNS} FROM events e WHERE dataset = ?{condition} AND source <> '{REPLAY_SOURCE}' \
                 ORDER BY seq DESC LIMIT 1"
            )
        };
        let mut found = Vec::new();
        if need.partitions.is_empty() {
            found = session.all(&newest(""), params![&*need.dataset], read).await?;
        }
        for partition in &need.partitions {
            let sql = newest(" AND canonical_partition = ?");
            found.extend(session.all(&sql, params![&*need.dataset, &**partition], read).await?);
        }
        Ok(found
            .into_iter()
            .filter(|event| need.since.is_none_or(|since| since <= event.stored_at))
            .max_by_key(|event| event.seq))
    }

    /// Returns the fates of each of `events`, ordered by DAG.
    pub async fn fates(&self, events: &[EventSeq]) -> Result<HashMap<EventSeq, Vec<DagFate>>> {
        let sql = format!(
            "SELECT f.seq, f.dag, f.dropped, {FAILED_TASKS}, r.run_id, r.state FROM fates f \
             LEFT JOIN runs r ON r.key = f.run WHERE f.seq IN ({{}}) ORDER BY f.seq, f.dag"
        );
        let mut fates = HashMap::<_, Vec<_>>::new();
        for mut row in self.database.read().await?.each(&sql, params![], listed(events.iter().copied())).await? {
            let lines = fates.entry(row.get()?).or_default();
            let dag = row.get()?;
            let dropped = row.optional()?;
            let failed_tasks = row.json_or_default::<RunDetail>()?.failed_tasks;
            let run = row.optional()?.map(|run_id| row.parsed().map(|state| (run_id, state))).transpose()?;
            lines.push(DagFate { dag, run, failed_tasks, dropped });
        }
        Ok(fates)
    }

    /// How many events of each dataset are pending for each of `dags`.
    pub async fn pending_counts(&self, dags: &[DagId]) -> Result<HashMap<(DagId, DatasetName), u64>> {
        let sql = "SELECT f.dag, e.dataset, count(*) FROM fates f JOIN events e ON e.seq = f.seq \
            WHERE f.run IS NULL AND f.dropped IS NULL AND f.dag IN ({}) GROUP BY f.dag, e.dataset";
        let mut rows = self.database.read().await?.each(sql, params![], listed(dags.iter().map(|dag| &**dag))).await?;
        rows.iter_mut().map(|row| Ok(((row.get()?, row.get()?), row.get()?))).collect()
    }
}

/// The conditions that have a value, joined by AND, with their values.
pub(crate) fn all_of<const N: usize>(conditions: [(&str, Option<Param>); N]) -> (String, Vec<Param>) {
    let (mut sql, params): (Vec<_>, Vec<_>) =
        conditions.into_iter().filter_map(|(sql, value)| Some((sql, value?))).unzip();
    sql.push("true");
    (sql.join(" AND "), params)
}

pub(crate) async fn append(session: &mut Session, events: &[NewEvent]) -> Result<Vec<bool>> {
    if events.is_empty() {
        return Ok(Vec::new());
    }
    let first = counters::reserve(session, Position::LastEvent, events.len()).await? + 1;
    // Read under the counter's lock, so that these times rise with the order.
    let stored_at = time::now();
    let rows = (first..).zip(events).map(|(seq, event)| {
        let NewEvent { dataset, source, id, partition, time, extra, origin } = event;
        let canonical = partition.as_deref().map(partition::canonical);
        let extra = (!extra.is_empty()).then(|| extra.text());
        let origin = (*origin != Origin::default()).then(|| json(origin));
        let partition = partition.as_deref().map(str::trim);
        params![seq, dataset.trim(), &**source, &**id, partition, canonical, *time, stored_at, extra, origin]
    });
    let sql = "INSERT INTO events VALUES {} ON CONFLICT DO NOTHING RETURNING seq";
    let mut inserted = session.each(sql, params![], rows.collect()).await?;
    let inserted: HashSet<EventSeq> = inserted.iter_mut().map(Row::get).collect::<Result<_>>()?;
    Ok((first..).take(events.len()).map(|seq| inserted.contains(&seq)).collect())
}

pub(crate) async fn write_fates(session: &mut Session, changes: &Changes) -> Result<()> {
    let rows = changes.fates.iter().map(|((seq, dag), fate)| match fate {
        Fate::Pending => params![*seq, &**dag, None::<i64>, None::<&str>],
        Fate::Claimed(run) => params![*seq, &**dag, *run, None::<&str>],
        Fate::Dropped { reason } => params![*seq, &**dag, None::<i64>, &**reason],
    });
    let sql = "INSERT INTO fates VALUES {} ON CONFLICT (seq, dag) DO UPDATE SET run = excluded.run, dropped = excluded.dropped";
    session.insert(sql, rows.collect()).await
}
