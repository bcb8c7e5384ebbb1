//! Runs: how they are made, when they start, and how they end.

mod active_runs;
mod admission;
pub(crate) mod backfill;
mod dag_runs;
mod lanes;
mod lifecycle;
mod new_run;
mod past;
mod python_schedule;
mod resting;
mod schedule;

pub(crate) use active_runs::ActiveRuns;
pub(crate) use dag_runs::DagRuns;
pub(crate) use new_run::NewRun;
pub(crate) use past::Followers;
pub(crate) use python_schedule::{TimetableQuestions, TimetableState};
pub(crate) use resting::Rests;
pub(crate) use schedule::ScheduleState;
