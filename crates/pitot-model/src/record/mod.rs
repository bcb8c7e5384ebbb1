//! What happened: events, runs, task instances and alerts, as the store keeps them.

mod alert;
mod approval;
mod audit;
mod catalog;
mod cause;
mod context;
mod event;
mod feed;
mod listing;
mod mapping;
mod outcome;
mod project;
mod rendering;
mod run;
mod status;
mod task_instance;
mod token;
mod watching;

pub use alert::*;
pub use approval::*;
pub use audit::*;
pub use catalog::*;
pub use cause::*;
pub use context::*;
pub use event::*;
pub use feed::*;
pub use listing::*;
pub use mapping::*;
pub use outcome::*;
pub use project::*;
pub use rendering::*;
pub use run::*;
pub use status::*;
pub use task_instance::*;
pub use token::*;
pub use watching::*;
