//! What happened: events, runs, task instances and alerts, as the store keeps them.

mod alert;
mod context;
mod event;
mod outcome;
mod run;
mod task_run;

pub use alert::*;
pub use context::*;
pub use event::*;
pub use outcome::*;
pub use run::*;
pub use task_run::*;
