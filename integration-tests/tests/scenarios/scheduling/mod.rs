//! Dataset logic, timetables, control flow, operators and alerts.

mod alerts;
mod backfill;
mod branching;
mod control;
mod copy_from_s3;
mod copy_retries;
mod copy_values;
mod database;
mod datasets;
mod event_fates;
mod examples;
mod masking;
mod other_dags;
mod outputs;
mod render;
mod requests;
mod requires;
mod retention;
mod schedule_command;
pub mod secrets;
mod slots;
mod sql;
mod structure;
pub mod support;
mod timetables;
mod tries;
mod truthfulness;
