//! Airflow's DAG files, loaded and run by the real Airflow libraries in the user's own Python.
//!
//! One fork server imports Airflow. Each job, such as reading a file or running a task, is a fork of it that talks to
//! Pitot in lines of JSON. All knowledge of Airflow's own protocol and classes is in `python/`.

#![warn(missing_docs)]

mod convert;
mod discovery;
mod forks;
mod job;
mod pause;
mod reading;
mod task;
mod task_api;
mod triggers;

pub use forks::Airflow;
pub use job::Observer;
pub use pause::Deferral;
pub use reading::Reader;
pub use task::Instance;
pub use task_api::TaskApi;
pub use triggers::Triggers;
