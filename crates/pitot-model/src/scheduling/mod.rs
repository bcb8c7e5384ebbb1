//! The messages between the scheduler and the rest of Pitot: commands and their replies, work and its results, and
//! what the scheduler reads from the store and writes to it.

mod audited;
mod changes;
mod command;
mod definitions;
mod link;
mod question;
mod reply;
mod snapshot;
mod submission;
mod terms;
mod timed_command;
mod timetable_question;
mod work;

pub use changes::*;
pub use command::*;
pub use definitions::*;
pub use link::*;
pub use question::*;
pub use reply::*;
pub use snapshot::*;
pub use submission::*;
pub use terms::*;
pub use timed_command::*;
pub use timetable_question::*;
pub use work::*;
