//! Scenario tests of the engine, one file for each subject.

mod backfill;
mod branching;
mod clock;
mod definitions;
mod events;
mod link;
mod mapping;
mod outlets;
mod past;
mod projects;
mod requirements;
mod resting;
mod retries;
mod rework;
mod rollups;
mod rules;
mod runs;
mod schedules;
mod sliced;
mod slots;
mod terms;
mod timetables;
mod waits;
mod why;
mod why_upstream;
mod workers;

pub(crate) use std::time::Duration;

pub(crate) use crate::sim::build::*;
pub(crate) use crate::sim::{CommitFault, World};

pub(crate) use crate::Input;
pub(crate) use pitot_model::definition::*;
pub(crate) use pitot_model::record::*;
pub(crate) use pitot_model::scheduling::*;
pub(crate) use pitot_model::time::Time;
pub(crate) use pitot_model::{JsonMap, Name};
