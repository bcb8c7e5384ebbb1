//! Turns a connection's fields and extras into libpq's parameters, as Airflow's hook does.

use pitot_postgres::Settings;

use crate::connection::scalar_text;
use crate::{Connection, Fault};

/// Extras that mean something to Pitot or to Airflow, and nothing to libpq.
const OTHER_EXTRAS: [&str; 15] = [
    "pool_size",
    "statement_timeout",
    "task_pool_size",
    "aws_conn_id",
    "azure_conn_id",
    "cluster-identifier",
    "cursor",
    "dialect",
    "iam",
    "placeholder",
    "redshift",
    "redshift-serverless",
    "sqlalchemy_query",
    "sqlalchemy_scheme",
    "workgroup-name",
];

pub(super) fn read(connection: &Connection) -> Result<Settings, Fault> {
    if connection.flag("iam") == Some(true) {
        return Err(connection.fault("has the extra iam, but Pitot cannot sign in with a cloud's token"));
    }
    let fields = [
        ("host", connection.host.clone()),
        ("port", connection.port.map(|port| port.to_string())),
        ("user", connection.login.clone()),
        ("password", connection.password.clone()),
        ("dbname", connection.schema.clone()),
    ];
    let mut parameters = Vec::new();
    for (name, value) in fields {
        parameters.extend(value.map(|value| (name.to_owned(), value)));
    }
    for (name, value) in connection.extra.iter().filter(|(name, _)| !OTHER_EXTRAS.contains(&name.as_str())) {
        if value.is_object() || value.is_array() {
            return Err(connection.fault(format_args!("needs text or a number for {name}")));
        }
        // psycopg2 takes this for `dbname`.
        let name = if name == "database" { "dbname" } else { name.as_str() };
        parameters.extend(scalar_text(value).map(|value| (name.to_owned(), value)));
    }
    Settings::new(parameters).map_err(|error| connection.fault(format_args!("is not valid: {error}")))
}
