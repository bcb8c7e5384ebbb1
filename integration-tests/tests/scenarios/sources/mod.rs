//! Sensors and watchers.

mod reports;
mod support;
mod waits;
mod watchers;
