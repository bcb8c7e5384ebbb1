use crate::{Connection, Fault};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    Postgres,
    /// MySQL and MariaDB.
    MySql,
    Sqlite,
}

impl Dialect {
    pub(crate) fn of(connection: &Connection) -> Result<Self, Fault> {
        match connection.conn_type.as_str() {
            "postgres" => Ok(Self::Postgres),
            "mysql" | "mariadb" => Ok(Self::MySql),
            "sqlite" => Ok(Self::Sqlite),
            other => {
                Err(connection.fault(format_args!("has the type {other}, but SQL needs postgres, mysql or sqlite")))
            }
        }
    }

    /// Writes any text as one table's or column's name.
    pub fn quote(self, name: &str) -> String {
        // SQLite would take an unknown name in double quotes for a string.
        let quote = if self == Self::Postgres { "\"" } else { "`" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }
}
