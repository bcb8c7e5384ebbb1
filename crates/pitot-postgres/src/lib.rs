//! Sessions with PostgreSQL, for the store and for users' connections.
//!
//! A connection string must mean here what it means to libpq. sqlx cannot do that: it sets its own time zone and date
//! style, and its checks of certificates cannot be replaced. So this crate opens the session itself, and leaves the
//! messages and the password exchange to `postgres-protocol`. Values travel as text, as they do for psql.
//!
//! The crate knows nothing of DAGs, of the store's tables or of Airflow's connections, and uses no other Pitot crate.

#![warn(missing_docs)]

mod connection;
mod error;
mod route;
mod row;
mod settings;
mod sign_in;
mod tls;
mod wire;

pub use connection::{Connection, Format, Parameter, Reply};
pub use error::{Error, Result, ServerError};
pub use postgres_types::{Kind, Oid, Type};
pub use row::{Cell, Column, Row};
pub use settings::Settings;
