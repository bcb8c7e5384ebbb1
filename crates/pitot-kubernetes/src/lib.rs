//! The pods of tasks: what they look like, and how they are created, watched and deleted. The worker decides when.
//!
//! Pods are plain JSON here. So a template may use any field that its cluster knows, and the API server checks it.

#![warn(missing_docs)]

mod api;
mod cluster;
mod manifest;
mod merge;
mod quota;
mod status;
mod task_pod;

pub use api::ApiError;
pub use cluster::{Cluster, Settings, SetupError};
pub use manifest::{Manifest, Unbuildable};
pub use status::{Ending, Progress};
pub use task_pod::TaskPod;
