//! MySQL and MariaDB.

use chrono::{NaiveDate, NaiveDateTime};
use pitot_core::time::isoformat;
use serde_json::Value;
use sqlx::mysql::types::MySqlTime;
use sqlx::mysql::{MySqlConnectOptions, MySqlQueryResult, MySqlRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, MySql, MySqlConnection, Row, Type, TypeInfo, ValueRef};

use super::{Access, Steps, steps};
use crate::sql::row::{self, Cells};
use crate::sql::statement::{Param, Part};
use crate::{Connection, Fault};

pub(in crate::sql) struct Session {
    pub(super) connection: MySqlConnection,
    is_mariadb: bool,
}

pub(super) fn options(connection: &Connection) -> Result<MySqlConnectOptions, Fault> {
    let extra = |names: &[&str]| names.iter().find_map(|name| connection.text(name));
    // sqlx would change the meaning of `||`.
    let mut options = MySqlConnectOptions::new().pipes_as_concat(false).disable_statement_logging();
    type Setter = fn(MySqlConnectOptions, &str) -> MySqlConnectOptions;
    let settings: [(Option<String>, Setter); 9] = [
        (connection.host.clone(), |options, host| options.host(host)),
        (connection.login.clone(), |options, login| options.username(login)),
        (connection.password.clone(), |options, password| options.password(password)),
        (connection.schema.clone(), |options, database| options.database(database)),
        (extra(&["unix_socket", "socket"]), |options, path| options.socket(path)),
        (extra(&["ssl.ca", "ssl_ca", "ssl-ca"]), |options, path| options.ssl_ca(path)),
        (extra(&["ssl.cert", "ssl_cert", "ssl-cert"]), |options, path| options.ssl_client_cert(path)),
        (extra(&["ssl.key", "ssl_key", "ssl-key"]), |options, path| options.ssl_client_key(path)),
        (extra(&["timezone"]), |options, zone| options.timezone(zone.to_owned())),
    ];
    for (value, set) in settings {
        if let Some(value) = value {
            options = set(options, &value);
        }
    }
    // As in MySQL's own client, naming an authority asks for the server's certificate to be checked.
    let implied = extra(&["ssl.ca", "ssl_ca", "ssl-ca"]).map(|_| "verify_ca".to_owned());
    if let Some(mode) = extra(&["ssl_mode", "ssl-mode", "sslmode"]).or(implied) {
        let refuse =
            |_| connection.fault("needs disabled, preferred, required, verify_ca or verify_identity for ssl_mode");
        options = options.ssl_mode(mode.parse().map_err(refuse)?);
    }
    Ok(options.port(connection.port.unwrap_or(3306)))
}

impl Session {
    pub async fn open(options: &MySqlConnectOptions) -> Result<Self, sqlx::Error> {
        let mut connection = options.connect().await?;
        let version: String = connection.fetch_one("SELECT VERSION()").await?.try_get_unchecked(0)?;
        Ok(Self { connection, is_mariadb: version.contains("MariaDB") })
    }

    pub(super) fn begin(&self, access: Access, limit: Option<usize>) -> String {
        let Access::Read { timeout } = access else { return "START TRANSACTION".into() };
        let patience = match timeout {
            Some(timeout) if self.is_mariadb => format!("max_statement_time = {}", timeout.as_secs_f64()),
            Some(timeout) => format!("max_execution_time = {}", timeout.as_millis()),
            // The server hangs up on a reader that pauses, as one does while it writes the rows elsewhere.
            None => "net_write_timeout = 3600".into(),
        };
        let limit = limit.map_or("DEFAULT".into(), |limit| limit.to_string());
        // For the session, since a procedure can commit and so leave a read-only transaction.
        format!("SET {patience}, sql_select_limit = {limit}; SET SESSION TRANSACTION READ ONLY; START TRANSACTION")
    }

    pub(super) fn run<'a>(&'a mut self, part: &'a Part, cells: Cells) -> Steps<'a> {
        let sql = AssertSqlSafe(part.render(|_, _| " ? ".into()));
        // Not every statement can be prepared.
        let results = if part.params.is_empty() {
            self.connection.fetch_many(sql)
        } else {
            let query = part.params.iter().fold(sqlx::query(sql).persistent(false), |query, (_, param)| match param {
                Param::Null => query.bind(None::<&str>),
                Param::Bool(flag) => query.bind(*flag),
                Param::Integer(number) => query.bind(*number),
                Param::Number(text) if text.contains(['.', 'e']) => query.bind(text.parse::<f64>().ok()),
                Param::Number(text) => query.bind(text.parse::<u64>().ok()),
                Param::Text(text) => query.bind(text.as_str()),
                Param::Bytes(bytes) => query.bind(bytes.as_slice()),
            });
            self.connection.fetch_many(query)
        };
        steps(results, MySqlQueryResult::rows_affected, move |row, index| cell(row, index, cells))
    }
}

fn cell(row: &MySqlRow, index: usize, cells: Cells) -> Result<Value, sqlx::Error> {
    let value = row.try_get_raw(index)?;
    let (kind, bytes) = (value.type_info(), || row.try_get_unchecked::<&[u8], _>(index));
    let text = || bytes().map(String::from_utf8_lossy);
    // A date such as 0000-00-00 is no date.
    let moment = || row.try_get_unchecked::<NaiveDateTime, _>(index).ok();
    Ok(match kind.name() {
        _ if value.is_null() => Value::Null,
        name if name.ends_with("UNSIGNED") || name == "YEAR" => row.try_get_unchecked::<u64, _>(index)?.into(),
        name if name.ends_with("INT") || name == "BOOLEAN" => row.try_get_unchecked::<i64, _>(index)?.into(),
        "BIT" => bytes()?.iter().fold(0_u64, |bits, byte| bits << 8 | u64::from(*byte)).into(),
        // Through text, so that 0.1 does not become 0.10000000149.
        "FLOAT" => row::float(row.try_get_unchecked::<f32, _>(index)?.to_string().parse().unwrap_or(f64::NAN)),
        "DOUBLE" => row::float(row.try_get_unchecked(index)?),
        "DECIMAL" => row::decimal(&text()?, cells),
        "JSON" => row::json(&text()?, cells),
        "DATE" => row.try_get_unchecked::<NaiveDate, _>(index).ok().map(|date| date.to_string()).into(),
        "DATETIME" | "TIMESTAMP" => moment().map(|time| isoformat(time.and_utc()).replace("+00:00", "")).into(),
        "TIME" => clock(row.try_get_unchecked(index)?).into(),
        name if name == "SET" || <str as Type<MySql>>::compatible(&kind) => text()?.into(),
        _ => row::hex(bytes()?).into(),
    })
}

fn clock(time: MySqlTime) -> String {
    let sign = if time.sign().is_negative() { "-" } else { "" };
    let fraction = if time.microseconds() == 0 { String::new() } else { format!(".{:06}", time.microseconds()) };
    format!("{sign}{:02}:{:02}:{:02}{fraction}", time.hours(), time.minutes(), time.seconds())
}
