//! A method of [`crate::Client`] for each route, grouped as in the server's route table.

mod access;
mod approvals;
mod attempt;
mod audit;
mod dags;
mod events;
mod insights;
mod runs;
mod settings;
mod standalone_waits;
mod status;
