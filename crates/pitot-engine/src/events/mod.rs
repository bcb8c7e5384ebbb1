//! How events become runs, and how they meet the requirements of runs.

mod dropping;
mod folding;
mod inbox;
mod parts;
mod requirements;
mod rollups;

pub(crate) use inbox::{Inbox, JoinKey, Pending};
pub(crate) use requirements::Requirements;
