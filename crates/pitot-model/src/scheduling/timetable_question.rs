//! What the engine asks of a timetable in the user's Python. The answer may take long, and all else goes on meanwhile.

use std::sync::Arc;

use serde::Serialize;

use crate::definition::Dag;
use crate::time::Time;
use crate::timetable::PlannedRun;
use crate::{DagId, Name};

/// A question to a DAG's timetable. It gets at most one [`TimetableAnswer`].
#[derive(Clone, Debug)]
pub struct TimetableQuestion {
    /// No other question of the same term has this number.
    pub number: u64,
    /// The version of the DAG whose timetable is asked.
    pub dag: Arc<Dag>,
    /// The commit in force in the DAG's project, if that is from git.
    pub revision: Option<Arc<crate::record::Revision>>,
    /// The runs that the timetable is to name.
    pub wanted: WantedRuns,
    /// What waits for the answer.
    pub urgency: Urgency,
}

/// The runs that a timetable is asked for.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WantedRuns {
    /// The next few scheduled runs, within the DAG's dates and by its `catchup`.
    Next {
        /// The latest scheduled run, if there has been one.
        last: Option<Box<PlannedRun>>,
        /// Runs that are due by this time have been given up, and are left out.
        due_after: Option<Time>,
    },
    /// The one run that a trigger makes.
    Manual {
        /// The date that the run stands for.
        logical_date: Time,
        /// When the run was triggered.
        run_after: Time,
        /// The partition that the trigger names.
        partition: Option<Name>,
    },
    /// The runs that a backfill would make.
    Range {
        /// The first logical date, inclusive.
        from: Time,
        /// The last logical date, inclusive. `None` is unlimited.
        to: Option<Time>,
        /// Runs that are due by this time are left out.
        due_after: Option<Time>,
        /// The answer has at most this many runs.
        limit: usize,
    },
}

/// What waits for a timetable's answer. Questions of one urgency never hold up those of another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Urgency {
    /// A command waits.
    Command,
    /// The DAG's schedule waits, since its next run is not known.
    Schedule,
    /// The timetable has had the same question before, and may have changed its mind or recovered.
    Repeat,
}

/// The response to a [`TimetableQuestion`].
#[derive(Clone, Debug)]
pub struct TimetableAnswer {
    /// The question's number.
    pub number: u64,
    /// The DAG whose timetable was asked.
    pub dag: DagId,
    /// The runs in their order, or else why the timetable named none, in words for people.
    pub runs: Result<Vec<PlannedRun>, String>,
}
