//! Every role in a process of its own: taking over, sharing work, the broker, tokens, backups and faults.

mod backups;
mod broker_access;
mod broker_limits;
mod broker_owner;
mod broker_streams;
mod compose;
mod faults;
pub mod kubernetes;
mod logs;
mod own_executor;
mod relay;
mod roles;
mod schedulers;
pub mod support;
mod task_api;
mod tokens;
mod triggerers;
mod workers;
