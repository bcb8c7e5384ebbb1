//! The driver for MySQL and MariaDB, built on sqlx.

use chrono::{FixedOffset, NaiveDate, NaiveDateTime};
use pitot_model::time::isoformat;
use serde_json::Value;
use sqlx::mysql::types::MySqlTime;
use sqlx::mysql::{MySqlConnectOptions, MySqlQueryResult, MySqlRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, MySql, MySqlConnection, Row, Type, TypeInfo, ValueRef};

use super::{Access, Steps, steps};
use crate::sql::convert::fixed_offset;
use crate::sql::row::{self, CellFormat};
use crate::sql::statement::{Param, Part};
use crate::{Connection, Fault};

pub(in crate::sql) struct Session {
    pub(super) connection: MySqlConnection,
    is_mariadb: bool,
    /// The session's time zone, if that is a fixed offset.
    offset: Option<FixedOffset>,
}

/// The TLS extras that are supported, spelt with `_` in place of `-`.
const TLS_EXTRAS: [&str; 5] = ["ssl_mode", "sslmode", "ssl_ca", "ssl_cert", "ssl_key"];

/// Refuses unknown TLS extras, since ignoring one such as `ssl_verify_identity` would leave the server unchecked.
fn check_tls_extras(connection: &Connection) -> Result<(), Fault> {
    for (name, value) in connection.extra.iter().filter(|(name, _)| name.starts_with("ssl")) {
        let names = match value.as_object() {
            Some(group) => group.keys().map(|key| format!("{name}_{key}")).collect(),
            None => vec![name.replace('-', "_")],
        };
        if let Some(name) = names.iter().find(|name| !TLS_EXTRAS.contains(&name.as_str())) {
            let advice = "use ssl_mode, ssl_ca, ssl_cert and ssl_key";
            return Err(connection.fault(format_args!("has the extra {name}, which is not supported; {advice}")));
        }
    }
    Ok(())
}

pub(super) fn options(connection: &Connection) -> Result<MySqlConnectOptions, Fault> {
    check_tls_extras(connection)?;
    let extra = |names: &[&str]| names.iter().find_map(|name| connection.text(name));
    // sqlx would change the server's `sql_mode` and time zone.
    let unchanged = MySqlConnectOptions::new().pipes_as_concat(false).no_engine_substitution(false);
    let mut options = unchanged.timezone(None::<String>).disable_statement_logging();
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
        let server = connection.fetch_one("SELECT VERSION(), @@time_zone").await?;
        let version: String = server.try_get_unchecked(0)?;
        let zone: String = server.try_get_unchecked(1)?;
        Ok(Self { connection, is_mariadb: version.contains("MariaDB"), offset: fixed_offset(&zone) })
    }

    /// Switches the session to UTC if its zone is the server's default and has no fixed offset. A zone that the user
    /// chose stays.
    pub(super) async fn prefer_fixed_offset(&mut self) -> Result<(), sqlx::Error> {
        let zones = self.connection.fetch_one("SELECT @@time_zone, @@global.time_zone").await?;
        let own: String = zones.try_get_unchecked(0)?;
        let servers: String = zones.try_get_unchecked(1)?;
        if own == servers && fixed_offset(&own).is_none() {
            self.connection.execute("SET time_zone = '+00:00'").await?;
            self.offset = FixedOffset::east_opt(0);
        }
        Ok(())
    }

    pub(super) fn begin(&self, access: Access, limit: Option<usize>) -> String {
        let Access::Read { timeout } = access else { return "START TRANSACTION".into() };
        let time_limit = match timeout {
            Some(timeout) if self.is_mariadb => format!("max_statement_time = {}", timeout.as_secs_f64()),
            Some(timeout) => format!("max_execution_time = {}", timeout.as_millis()),
            // The server disconnects a reader that pauses, as a copy does while it writes the rows elsewhere.
            None => "net_write_timeout = 3600".into(),
        };
        let limit = limit.map_or("DEFAULT".into(), |limit| limit.to_string());
        // The whole session is made read-only, since a procedure can commit and so leave a read-only transaction.
        format!("SET {time_limit}, sql_select_limit = {limit}; SET SESSION TRANSACTION READ ONLY; START TRANSACTION")
    }

    pub(super) fn run<'a>(&'a mut self, part: &'a Part, cells: CellFormat) -> Steps<'a> {
        let sql = AssertSqlSafe(part.render(|_, _| " ? ".into()));
        let offset = self.offset;
        // Not every statement can be prepared. The query of a copy is, since as text a FLOAT has only six digits.
        let results = if part.params.is_empty() && cells != CellFormat::Typed {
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
        steps(results, MySqlQueryResult::rows_affected, move |row, index| cell(row, index, cells, offset))
    }
}

fn cell(row: &MySqlRow, index: usize, cells: CellFormat, offset: Option<FixedOffset>) -> Result<Value, sqlx::Error> {
    let value = row.try_get_raw(index)?;
    let kind = value.type_info();
    let bytes = || row.try_get_unchecked::<&[u8], _>(index);
    let text = || bytes().map(String::from_utf8_lossy);
    // A date such as 0000-00-00 cannot be decoded, and becomes null.
    let moment = || row.try_get_unchecked::<NaiveDateTime, _>(index).ok();
    Ok(match kind.name() {
        // This comes before the test for NULL, because sqlx reports 0000-00-00 as NULL.
        name @ ("DATE" | "DATETIME" | "TIMESTAMP") if cells == CellFormat::Typed => {
            bytes().map_or(Value::Null, |packed| unpack_date(packed, name, offset).into())
        }
        _ if value.is_null() => Value::Null,
        // Python gets bits as bytes and JSON as text, which are never empty, and a time as a span.
        "BIT" | "JSON" if cells == CellFormat::Truth => true.into(),
        "TIME" if cells == CellFormat::Truth => (clock(row.try_get_unchecked(index)?) != "00:00:00").into(),
        // The name of a `tinyint(1)` does not say whether it is unsigned.
        "BOOLEAN" if <u8 as Type<MySql>>::compatible(&kind) => row.try_get_unchecked::<u64, _>(index)?.into(),
        "BOOLEAN" if cells == CellFormat::Typed => {
            row::tagged(row::TINYINT_TAG, &row.try_get_unchecked::<i64, _>(index)?.to_string())
        }
        "ENUM" if cells == CellFormat::Typed && bytes()?.is_empty() => row::tagged(row::EMPTY_ENUM_TAG, ""),
        name if name.ends_with("UNSIGNED") || name == "YEAR" => row.try_get_unchecked::<u64, _>(index)?.into(),
        name if name.ends_with("INT") || name == "BOOLEAN" => row.try_get_unchecked::<i64, _>(index)?.into(),
        "BIT" => bytes()?.iter().fold(0_u64, |bits, byte| bits << 8 | u64::from(*byte)).into(),
        // The float is widened through its text, so that 0.1 does not become 0.10000000149.
        "FLOAT" => row::float(row.try_get_unchecked::<f32, _>(index)?.to_string().parse().unwrap_or(f64::NAN)),
        "DOUBLE" => row::float(row.try_get_unchecked(index)?),
        "DECIMAL" => row::decimal(&text()?, cells),
        "JSON" => row::json(&text()?, cells),
        "DATE" => row.try_get_unchecked::<NaiveDate, _>(index).ok().map(|date| date.to_string()).into(),
        "DATETIME" | "TIMESTAMP" => moment().map(|time| isoformat(time.and_utc()).replace("+00:00", "")).into(),
        "TIME" => clock(row.try_get_unchecked(index)?).into(),
        name if name == "SET" || <str as Type<MySql>>::compatible(&kind) => text()?.into(),
        _ => row::binary(&row::hex(bytes()?), cells),
    })
}

/// Spells a date of the binary protocol: a length, then the year, month, day, hour, minute, second and microsecond,
/// of which zeros at the end are left out. Unlike chrono, this keeps dates such as 2026-00-00.
fn unpack_date(packed: &[u8], kind: &str, offset: Option<FixedOffset>) -> String {
    let byte = |index: usize| packed.get(index).copied().unwrap_or(0);
    let date = format!("{:04}-{:02}-{:02}", u16::from_le_bytes([byte(1), byte(2)]), byte(3), byte(4));
    if kind == "DATE" {
        return date;
    }
    let microseconds = u32::from_le_bytes([byte(8), byte(9), byte(10), byte(11)]);
    let fraction = if microseconds == 0 { String::new() } else { format!(".{microseconds:06}") };
    // A TIMESTAMP is an instant, which the server shows in the session's zone.
    let is_instant = kind == "TIMESTAMP" && byte(3) != 0;
    let offset = offset.filter(|_| is_instant).map(|offset| offset.to_string()).unwrap_or_default();
    format!("{date}T{:02}:{:02}:{:02}{fraction}{offset}", byte(5), byte(6), byte(7))
}

fn clock(time: MySqlTime) -> String {
    let sign = if time.sign().is_negative() { "-" } else { "" };
    let fraction = if time.microseconds() == 0 { String::new() } else { format!(".{:06}", time.microseconds()) };
    format!("{sign}{:02}:{:02}:{:02}{fraction}", time.hours(), time.minutes(), time.seconds())
}
