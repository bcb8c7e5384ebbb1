//! Loads and runs Airflow's DAG files, with the real Airflow libraries in the user's own Python.
//!
//! One fork server imports Airflow. Each job, such as reading a file or running a task, is a fork of it that talks to
//! Pitot in lines of JSON. All knowledge of Airflow's own protocol and classes is in `python/`, and the Rust side must
//! not have any. Nor does this crate know when a task runs, or on which worker.

#![warn(missing_docs)]

mod assets;
mod cache;
mod convert;
mod description;
mod discovery;
mod error;
mod fork_server;
mod handed_over;
mod home;
mod job;
mod load;
mod messages;
mod pause;
mod project_rules;
mod reader;
mod render;
mod setup;
mod strict;
mod task;
mod task_api;
mod timetables;
mod triggers;
mod unread;

pub use error::Error;
pub use fork_server::Airflow;
pub use handed_over::{BadSensor, HandedOverSensor};
pub use home::Home;
pub use job::Observer;
pub use pause::Deferral;
pub use reader::Reader;
pub use setup::Setup;
pub use task::PythonTask;
pub use task_api::{ServerAnswer, TaskApi, TaskServer};
pub use timetables::ask_timetable;
pub use triggers::{DeferredWait, RunningWatcher, Triggers, WatcherReport};
pub use unread::{DagRequest, UnreadFiles};
