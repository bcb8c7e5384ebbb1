//! Refuses the extras of a database's connection that Pitot does not read as Airflow's hooks do.

use super::Dialect;
use super::driver::Address;
use crate::{Connection, Fault};

/// These extras tune Pitot itself.
const OWN: [&str; 3] = ["pool_size", "statement_timeout", "task_pool_size"];
/// The extras of PostgreSQL's hook that change how it signs in, or what it makes of a row.
const OF_THE_POSTGRES_HOOK: [&str; 2] = ["iam", "cursor"];

pub(crate) fn check_as_in_airflow(connection: &Connection) -> Result<(), Fault> {
    let dialect = Dialect::of(connection)?;
    connection.refuse_extras(|name, value| match (dialect, name) {
        _ if OWN.contains(&name) => false,
        // The others are libpq's parameters, each of which is followed or else refused below.
        (Dialect::Postgres, _) => OF_THE_POSTGRES_HOOK.contains(&name) && value.as_bool() != Some(false),
        (Dialect::MySql, "unix_socket" | "ssl_mode") => false,
        (Dialect::MySql, "ssl") => !value.is_object(),
        (Dialect::MySql, "charset") => !matches!(value.as_str(), Some("utf8" | "utf8mb4")),
        (Dialect::Sqlite, "mode") => value.as_str() != Some("ro"),
        (Dialect::MySql | Dialect::Sqlite, _) => true,
    })?;
    Address::new(connection, dialect).map(drop)
}
