//! Sensors and watchers.

mod databases;
mod reports;
mod support;
mod waits;
mod watchers;
