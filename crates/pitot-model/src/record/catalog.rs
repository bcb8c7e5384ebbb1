//! The standing of DAGs, datasets, pools and secrets.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::definition::Dataset;
use crate::limits;
use crate::time::{Interval, Time};
use crate::timetable::{Tick, Timetable};
use crate::{DagId, Name};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DagRecord {
    pub id: DagId,
    /// The version in force.
    pub version: Name,
    /// Relative to the DAG folder.
    pub file: Name,
    pub paused: bool,
    pub first_seen: Time,
    /// Set while no file defines it. It starts no runs then, but keeps its events.
    pub missing_since: Option<Time>,
    /// When its latest scheduled run fell due.
    pub last_tick: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DatasetRecord {
    pub definition: Arc<Dataset>,
    pub file: Name,
    /// Whether a file still declares it.
    pub declared: bool,
    /// When it was first watched. Edits do not move this, so that they neither repeat nor skip objects.
    pub watched_since: Option<Time>,
    /// Its latest event, or else the moment when it was given a freshness.
    pub fresh_at: Time,
    pub late: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pool {
    pub name: Name,
    /// `None` is unlimited.
    pub slots: Option<u32>,
    pub description: Option<String>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SecretKind {
    Connection,
    Variable,
}

/// A connection or variable, encrypted for the store.
#[derive(Clone, Debug, PartialEq)]
pub struct Sealed {
    pub kind: SecretKind,
    pub key: String,
    pub sealed: String,
}

impl DagRecord {
    /// The first tick that has no run yet. Without a start date, the schedule starts when the DAG was first seen.
    pub fn next_tick(&self, timetable: &Timetable) -> Option<Tick> {
        let at = self.first_seen;
        match (self.last_tick, timetable.start) {
            (Some(_), None) if !timetable.is_periodic() => None,
            (Some(last), _) => timetable.next_after(last),
            (None, Some(_)) => timetable.first(),
            (None, None) if timetable.is_periodic() => timetable.next_after(at),
            (None, None) => Some(Tick { logical_date: at, interval: Interval::at(at), run_after: at }),
        }
    }

    /// How many scheduled runs are still to be made for times that have passed, counted up to the backfill limit.
    pub fn ticks_owed(&self, timetable: &Timetable, catchup: bool, now: Time) -> usize {
        let ticks = timetable.starting_with(self.next_tick(timetable));
        ticks.take_while(|tick| tick.run_after <= now).take(if catchup { limits::BACKFILL_RUNS } else { 1 }).count()
    }
}
