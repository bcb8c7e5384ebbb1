//! Sensors and watchers, and the outside services that they and tasks reach.

mod aws_credentials;
mod compressed_replies;
mod connection_extras;
mod databases;
mod hashicorp_vault;
mod late_arrivals;
mod other_stores;
mod reports;
mod senders;
mod support;
mod waits;
mod watchers;
