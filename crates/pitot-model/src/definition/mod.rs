//! What authors define: DAGs, their tasks, and datasets. These types are stored as JSON, one copy per version.

mod airflow;
mod asset;
mod condition;
mod dag;
mod dataset;
mod folder;
mod graph;
mod operator;
mod params;
mod pod;
mod problem;
mod project;
mod rules;
mod sender;
mod sensor;
mod task;
mod trigger_rule;

pub use airflow::*;
pub use asset::*;
pub use condition::*;
pub use dag::*;
pub use dataset::*;
pub use folder::*;
pub use graph::*;
pub use operator::*;
pub use params::InvalidParam;
pub(crate) use params::find_violation;
pub use pod::*;
pub use problem::*;
pub use project::*;
pub use rules::*;
pub use sender::*;
pub use sensor::*;
pub use task::*;
pub use trigger_rule::*;
