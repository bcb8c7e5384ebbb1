//! Connections, secrets, and the shared clients of outside services.
//!
//! The [`Vault`] knows every connection and variable. It may ask a [`SecretSource`] for them, such as
//! [`HashicorpVault`]. [`Clients`] makes a client from a connection on first use.
//! Every failure is a [`Fault`], which says whether trying again can help; nothing here retries or backs off. The crate
//! knows nothing of the store, the bus or scheduling: its callers load the vault and decide when to ask.

#![warn(missing_docs)]

mod aws;
mod bucket;
mod clients;
mod connection;
mod fault;
mod hashicorp;
mod http;
pub mod notification;
mod render;
mod send;
mod sql;
mod stamp;
#[cfg(test)]
mod testing;
mod vault;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use aws::{Queue, QueueMessage};
pub use bucket::{Bucket, Content, Listing, Object, Order, Page};
pub use clients::Clients;
pub use connection::{Connection, parse_variables};
pub use fault::{Fault, FaultKind};
pub use hashicorp::{HashicorpSettings, HashicorpVault};
pub use http::{
    Airflow, AirflowDag, AirflowRun, AirflowTask, AirflowTaskDefinition, Entry, Hdfs, Http, ImportError, OwnDates,
    RecentRuns, Reply, Request, RunDates, RunFilter, plugin,
};
pub use send::{Message, escape_slack};
pub use sql::{Batch, Cell, CellRow, Database, Dialect, Executed, Row, Statement, Table, Transaction};
pub use vault::{Prefetch, SecretKey, SecretName, SecretSource, SecretVersion, Vault, is_own_variable};

/// Locks a mutex, even if it is poisoned. Whatever this crate guards is consistent between any two statements, so
/// another thread's panic does not matter.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
