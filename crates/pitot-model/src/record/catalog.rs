//! The stored state of DAGs, datasets, pools and secrets.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::definition::Dataset;
use crate::limits;
use crate::rollup::ClaimedHours;
use crate::scheduling::WantedRuns;
use crate::time::{Interval, Time};
use crate::timetable::{PlannedRun, Tick, Timetable};
use crate::{DagId, Name};

/// The state of a DAG that outlives the versions of its definition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DagRecord {
    /// The DAG that this describes.
    pub id: DagId,
    /// The version in force.
    pub version: Name,
    /// Relative to the DAG folder.
    pub file: Name,
    /// The last commit that defined the DAG, if its file is broken in the project's commit in force. Its runs use that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_good_revision: Option<Arc<super::Revision>>,
    /// Whether the DAG is held back from starting runs.
    pub paused: bool,
    /// When a scheduler first loaded the DAG.
    pub first_seen: Time,
    /// Set while no file defines the DAG. It starts no runs then, but keeps its events.
    pub missing_since: Option<Time>,
    /// The hours that its runs have claimed under a `rollup`.
    #[serde(default, skip_serializing_if = "ClaimedHours::is_empty")]
    pub claimed_hours: ClaimedHours,
    /// When its latest scheduled run fell due.
    pub last_tick: Option<Time>,
    /// The latest scheduled run that a timetable in Python has named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_planned: Option<Box<PlannedRun>>,
    /// The runs that a timetable in Python has named and that are still to be made, in their order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub planned: Vec<PlannedRun>,
    /// Set if a linked Airflow has the DAG too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<super::LinkRecord>,
    /// Set while the scheduler works through the DAG's backlog in slices.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sliced_work: Option<Box<super::SlicedWork>>,
}

/// A declared dataset, with the state that outlives edits of its declaration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DatasetRecord {
    /// The latest declaration.
    pub definition: Arc<Dataset>,
    /// The declaring file, relative to the DAG folder.
    pub file: Name,
    /// Whether a file still declares it.
    pub declared: bool,
    /// When it was first watched. Edits do not move this, so that they neither repeat nor skip objects.
    pub watched_since: Option<Time>,
    /// Its latest event, or else the moment when it was given a freshness.
    pub fresh_at: Time,
    /// Whether the dataset has gone without an event for longer than its freshness.
    pub late: bool,
}

/// A limit on how many tasks run at once, shared by all tasks that name it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pool {
    /// The name that tasks give as their `pool`.
    pub name: Name,
    /// How many slots the pool has. A pool without a number is unlimited.
    pub slots: Option<u32>,
    /// Free text for people to read.
    pub description: Option<String>,
}

impl Pool {
    /// Returns a text that changes whenever the pool's settings do.
    pub fn version(&self) -> String {
        crate::digest([serde_json::json!([self.slots, self.description]).to_string().as_str()])
    }
}

/// The two kinds of secret, which have separate names.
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
    /// The address and credentials of an outside system.
    Connection,
    /// A value that templates and tasks read by its key.
    Variable,
}

/// A connection or variable, encrypted for the store.
#[derive(Clone, Debug, PartialEq)]
pub struct Sealed {
    /// Whether this is a connection or a variable.
    pub kind: SecretKind,
    /// The connection's id or the variable's key, in the clear.
    pub key: String,
    /// The encrypted value, which only the vault can open.
    pub sealed: String,
}

impl Sealed {
    /// Returns a text that changes whenever the value is stored. It tells nothing about the value.
    pub fn version(&self) -> String {
        crate::digest([self.sealed.as_str()])
    }
}

impl DagRecord {
    /// Returns where the DAG runs, if a linked Airflow has it too.
    pub fn home(&self) -> Option<super::Home> {
        self.link.as_ref().map(|link| link.home)
    }

    /// Whether a linked Airflow executes the DAG's tasks.
    pub fn runs_in_airflow(&self) -> bool {
        self.home().is_some_and(super::Home::is_airflow)
    }

    /// Whether the DAG is paused on the side that runs it.
    pub fn is_paused_at_home(&self) -> bool {
        self.link.as_ref().filter(|link| link.home.is_airflow()).map_or(self.paused, |link| link.is_paused_there)
    }

    /// Returns the question that has a timetable in Python go on after the last scheduled run.
    pub fn next_runs_wanted(&self) -> WantedRuns {
        let mut last = self.last_planned.clone();
        let last_due = last.as_ref().map(|run| run.dates.run_after);
        if last_due > self.last_tick {
            // The run was dated by a clock that ran ahead, and only `last_tick` has been corrected.
            last = self.last_tick.map(|tick| Box::new(PlannedRun::at(tick)));
        }
        WantedRuns::Next { last, due_after: self.last_tick.filter(|_| last_due < self.last_tick) }
    }

    /// The ticks that have no run yet. For a timetable in Python, these are the few that it has named.
    pub fn coming_ticks(&self, timetable: &Timetable) -> impl Iterator<Item = Tick> {
        let first_own = self.next_tick(timetable).filter(|_| timetable.python().is_none());
        self.planned.iter().map(PlannedRun::tick).chain(timetable.starting_with(first_own))
    }

    /// The first tick of Pitot's own schedule that has no run yet. Without a start date, the schedule starts when the DAG was first seen.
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
        let most = if catchup { limits::BACKFILL_RUNS } else { 1 };
        let is_due = |tick: &Tick| tick.run_after <= now;
        // A timetable in Python names only a few runs at a time, so a schedule that it is like gives the better count.
        if catchup && timetable.python().is_some_and(|python| python.like.is_some() && python.is_periodic) {
            return timetable.starting_with(self.next_tick(timetable)).take_while(is_due).take(most).count();
        }
        self.coming_ticks(timetable).take_while(is_due).take(most).count()
    }
}
