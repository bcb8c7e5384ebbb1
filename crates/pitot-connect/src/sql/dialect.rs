//! The kinds of database that Pitot can run SQL on.

use crate::{Connection, Fault};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
/// The kind of database, which decides how SQL is quoted and read.
pub enum Dialect {
    /// PostgreSQL, and servers that speak its protocol, such as Redshift.
    Postgres,
    /// MySQL and MariaDB.
    MySql,
    /// SQLite, whose database is a local file.
    Sqlite,
}

impl Dialect {
    /// Returns a connection's dialect without connecting. Fails if the connection is not a database's.
    pub fn of(connection: &Connection) -> Result<Self, Fault> {
        match connection.conn_type.as_str() {
            "postgres" => Ok(Self::Postgres),
            "mysql" | "mariadb" => Ok(Self::MySql),
            "sqlite" => Ok(Self::Sqlite),
            other => {
                Err(connection.fault(format_args!("has the type {other}, but SQL needs postgres, mysql or sqlite")))
            }
        }
    }

    /// Quotes any text so that it is the name of one table or column.
    pub fn quote(self, name: &str) -> String {
        // SQLite would take an unknown name in double quotes for a string.
        let quote = match self {
            Self::Postgres => "\"",
            Self::MySql | Self::Sqlite => "`",
        };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }
}
