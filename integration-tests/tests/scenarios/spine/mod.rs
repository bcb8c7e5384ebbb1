//! Events in, runs out: publishing, definitions, tasks, subscribers, crashes and the store.

mod bad_input;
pub mod broker;
mod checking;
mod client_examples;
mod crashes;
mod events_to_runs;
mod foreground;
mod full_disk;
mod listing;
mod main_job;
mod outages;
mod outside_text;
mod processes;
mod publishing;
mod quickstart;
mod random_crashes;
mod reloading;
mod settings;
mod shutdown;
mod store;
mod subscribing;
pub mod support;
mod tokens;
mod two_servers;
mod waits;
mod watching;
