//! Converts PostgreSQL's values to JSON. The result does not depend on the session's time zone or date style.

use std::sync::Arc;

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use pitot_postgres::{Column, Connection, Error, Format, Kind, Oid, Result, Type};
use serde_json::Value;

use crate::sql::array;
use crate::sql::row::{self, CellFormat, Row};

/// The day from which binary dates and times count.
const EPOCH: NaiveDate = NaiveDate::from_ymd_opt(2000, 1, 1).expect("it is a date");

/// Reads the rows of one statement.
pub(super) struct Reader {
    cells: CellFormat,
    names: Option<Arc<[String]>>,
    /// The array types that are not built in, such as an enum's.
    custom_arrays: Vec<Oid>,
}

impl Reader {
    pub fn new(cells: CellFormat) -> Self {
        Self { cells, names: None, custom_arrays: Vec::new() }
    }

    /// Whether reading `row` needs [`Self::learn_arrays`] first.
    pub fn has_unknown_types(&self, row: &pitot_postgres::Row) -> bool {
        self.cells == CellFormat::Natural && row.columns().iter().any(|column| Type::from_oid(column.type_id).is_none())
    }

    pub async fn learn_arrays(&mut self, connection: &mut Connection, columns: &[Column]) -> Result<()> {
        for column in columns {
            let id = column.type_id;
            let query = format!("SELECT typelem <> 0 AND typlen = -1 FROM pg_catalog.pg_type WHERE oid = {id}");
            if Type::from_oid(id).is_none() && connection.value(&query).await? == "t" {
                self.custom_arrays.push(id);
            }
        }
        Ok(())
    }

    pub fn read(&mut self, row: &pitot_postgres::Row) -> Result<Row> {
        let mut values = Vec::with_capacity(row.columns().len());
        for (column, bytes) in row.cells()? {
            values.push(match bytes {
                None => Value::Null,
                Some(bytes) => self.cell(column, bytes)?,
            });
        }
        let names = self.names.get_or_insert_with(|| row.columns().iter().map(|column| column.name.clone()).collect());
        Ok(Row { columns: names.clone(), values })
    }

    fn cell(&self, column: &Column, bytes: &[u8]) -> Result<Value> {
        let kind = match Type::from_oid(column.type_id) {
            Some(kind) => kind,
            None if self.custom_arrays.contains(&column.type_id) => Type::TEXT_ARRAY,
            None => Type::TEXT,
        };
        if column.format == Format::Text {
            return Ok(value(column.text(bytes)?, &kind, self.cells));
        }
        if kind == Type::INTERVAL {
            let unreadable = || Error::Refused(format!("the column {} holds an unreadable interval", column.name));
            return binary_interval(bytes).map(Value::String).ok_or_else(unreadable);
        }
        let too_late = || Error::Refused(format!("the column {} holds a date that is out of range", column.name));
        binary_date(bytes, &kind).map(Value::String).ok_or_else(too_late)
    }
}

/// Chooses how a column is to be sent. In binary, dates and intervals do not depend on the session's styles.
pub(super) fn format_of(column: &Column, has_binary_dates: bool, has_binary_intervals: bool) -> Format {
    match Type::from_oid(column.type_id) {
        Some(kind) if has_binary_dates && is_date(&kind) => Format::Binary,
        Some(kind) if has_binary_intervals && kind == Type::INTERVAL => Format::Binary,
        _ => Format::Text,
    }
}

/// Whether a column can hold intervals within an array, or within a user's own type.
pub(super) fn may_nest_intervals(columns: &[Column]) -> bool {
    columns.iter().any(|column| Type::from_oid(column.type_id).is_none_or(|kind| kind == Type::INTERVAL_ARRAY))
}

/// Whether a column can hold dates within arrays, ranges or, where the text must be exact, a user's own types.
pub(super) fn may_nest_dates(columns: &[Column], cells: CellFormat) -> bool {
    columns
        .iter()
        .any(|column| Type::from_oid(column.type_id).as_ref().map_or(cells != CellFormat::Natural, nests_dates))
}

fn nests_dates(kind: &Type) -> bool {
    match kind.kind() {
        Kind::Array(item) | Kind::Range(item) | Kind::Multirange(item) => is_date(item) || nests_dates(item),
        _ => false,
    }
}

fn is_date(kind: &Type) -> bool {
    matches!(kind.name(), "date" | "timestamp" | "timestamptz")
}

fn value(text: &str, kind: &Type, cells: CellFormat) -> Value {
    match (kind.name(), kind.kind()) {
        // In every style, an interval that is not zero has another digit, or is `infinity`.
        ("interval", _) if cells == CellFormat::Truth => {
            text.contains(|letter: char| matches!(letter, '1'..='9' | 'f')).into()
        }
        (_, Kind::Range(_)) if cells == CellFormat::Truth => (text != "empty").into(),
        _ if cells == CellFormat::Truth => value(text, kind, CellFormat::Natural),
        ("bool", _) => text.starts_with('t').into(),
        ("int2" | "int4" | "int8" | "oid" | "numeric", _) => row::decimal(text, cells),
        ("float4" | "float8", _) => text.parse().map_or_else(|_| text.into(), row::float),
        ("json" | "jsonb", _) => row::json(text, cells),
        ("bytea", _) if text.starts_with("\\x") => row::binary(text, cells),
        ("bytea", _) => unescape(text).map_or_else(|| text.into(), |bytes| row::binary(&row::hex(&bytes), cells)),
        ("bit" | "varbit" | "_bit" | "_varbit", _) if cells == CellFormat::Typed => row::tagged(row::BITS_TAG, text),
        ("timestamp", _) => text.replacen(' ', "T", 1).into(),
        ("timestamptz", _) => in_utc(text).map_or_else(|| text.replacen(' ', "T", 1), show_instant).into(),
        (_, Kind::Array(item_kind)) if cells == CellFormat::Natural => {
            array::read(text, &|item| value(item, item_kind, cells)).unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    }
}

/// Reads bytes as `bytea_output = escape` writes them: `\\` is a backslash, and `\377` a byte in octal.
fn unescape(text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text;
    while let Some((plain, escaped)) = rest.split_once('\\') {
        bytes.extend_from_slice(plain.as_bytes());
        if let Some(after) = escaped.strip_prefix('\\') {
            bytes.push(b'\\');
            rest = after;
        } else {
            bytes.push(u8::from_str_radix(escaped.get(..3)?, 8).ok()?);
            rest = &escaped[3..];
        }
    }
    bytes.extend_from_slice(rest.as_bytes());
    Some(bytes)
}

/// Writes a binary interval, which counts microseconds, days and months, as `IntervalStyle = postgres` would.
fn binary_interval(bytes: &[u8]) -> Option<String> {
    let micros = i64::from_be_bytes(bytes.get(..8)?.try_into().ok()?);
    let days = i32::from_be_bytes(bytes.get(8..12)?.try_into().ok()?);
    let months = i32::from_be_bytes(bytes.get(12..)?.try_into().ok()?);
    match (micros, days, months) {
        (i64::MAX, i32::MAX, i32::MAX) => return Some("infinity".into()),
        (i64::MIN, i32::MIN, i32::MIN) => return Some("-infinity".into()),
        _ => {}
    }
    let mut fields = Vec::new();
    // A positive field has a sign only right after a negative one.
    let mut plus = "";
    for (count, unit) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")] {
        if count != 0 {
            let sign = if count > 0 { plus } else { "" };
            let plural = if count == 1 { "" } else { "s" };
            fields.push(format!("{sign}{count} {unit}{plural}"));
            plus = if count < 0 { "+" } else { "" };
        }
    }
    if micros != 0 || fields.is_empty() {
        let sign = if micros < 0 { "-" } else { plus };
        let seconds = micros.unsigned_abs() / 1_000_000;
        let fraction = format!(".{:06}", micros.unsigned_abs() % 1_000_000);
        let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
        fields.push(format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3_600, seconds / 60 % 60, seconds % 60));
    }
    Some(fields.join(" "))
}

/// Converts text such as `2026-01-01 08:00:00+09` to UTC. The offset has minutes and seconds only if they are not zero.
fn in_utc(text: &str) -> Option<NaiveDateTime> {
    let (local, offset) = text.split_at(text.rfind(['+', '-'])?);
    let local = NaiveDateTime::parse_from_str(local, "%Y-%m-%d %H:%M:%S%.f").ok()?;
    let mut seconds: i64 = 0;
    for (digits, unit) in offset[1..].split(':').zip([3_600, 60, 1]) {
        seconds += i64::from(digits.parse::<u8>().ok()?) * unit;
    }
    local.checked_sub_signed(TimeDelta::seconds(if offset.starts_with('-') { -seconds } else { seconds }))
}

/// Decodes a binary date, which counts days, or timestamp, which counts microseconds. The extreme numbers stand for
/// infinity.
fn binary_date(bytes: &[u8], kind: &Type) -> Option<String> {
    if *kind == Type::DATE {
        return match i32::from_be_bytes(bytes.try_into().ok()?) {
            i32::MAX => Some("infinity".into()),
            i32::MIN => Some("-infinity".into()),
            days => Some(show(EPOCH.checked_add_signed(TimeDelta::days(days.into()))?, "")),
        };
    }
    let time = match i64::from_be_bytes(bytes.try_into().ok()?) {
        i64::MAX => return Some("infinity".into()),
        i64::MIN => return Some("-infinity".into()),
        micros => EPOCH.and_time(NaiveTime::MIN).checked_add_signed(TimeDelta::microseconds(micros))?,
    };
    Some(if *kind == Type::TIMESTAMPTZ { show_instant(time) } else { show(time.date(), &clock(time)) })
}

fn show_instant(utc: NaiveDateTime) -> String {
    show(utc.date(), &format!("{}+00:00", clock(utc)))
}

/// Writes the time of day as the server does, without zeros at the end of its fraction.
fn clock(time: NaiveDateTime) -> String {
    time.format("T%H:%M:%S%.6f").to_string().trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn show(date: NaiveDate, clock: &str) -> String {
    let (is_common_era, year) = date.year_ce();
    let era = if is_common_era { "" } else { " BC" };
    format!("{year:04}-{:02}-{:02}{clock}{era}", date.month(), date.day())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instant_is_given_in_utc() {
        let cases = [
            ("2026-01-01 08:00:00+09", "2025-12-31T23:00:00+00:00"),
            ("2026-01-01 08:00:10.25-03:30", "2026-01-01T11:30:10.25+00:00"),
            ("1880-01-01 09:18:59+09:18:59", "1880-01-01T00:00:00+00:00"),
            ("-infinity", "-infinity"),
        ];
        for (text, expected) in cases {
            assert_eq!(value(text, &Type::TIMESTAMPTZ, CellFormat::Exact), expected);
        }
    }

    #[test]
    fn truth_is_pythons() {
        let is_true = |text, kind: Type| pitot_model::text::is_truthy(&value(text, &kind, CellFormat::Truth));
        assert!(
            !is_true("00:00:00", Type::INTERVAL) && !is_true("PT0S", Type::INTERVAL) && !is_true("0.00", Type::NUMERIC)
        );
        assert!(is_true("00:00:00.5", Type::INTERVAL) && is_true("00:00:00", Type::TIME) && is_true("0", Type::TEXT));
    }

    #[test]
    fn escaped_bytes_read_as_hex_ones_do() {
        assert_eq!(value(r"a\000\\x\377", &Type::BYTEA, CellFormat::Natural), r"\x61005c78ff");
        assert_eq!(value("", &Type::BYTEA, CellFormat::Natural), "");
    }

    #[test]
    fn binary_intervals_read_as_their_text_does() {
        let read = |micros: i64, days: i32, months: i32| {
            binary_interval(&[&micros.to_be_bytes()[..], &days.to_be_bytes(), &months.to_be_bytes()].concat()).unwrap()
        };
        assert_eq!(read(10_800_000_000, 2, -1), "-1 mons +2 days 03:00:00");
        assert_eq!(read(-1_500_000, 0, 13), "1 year 1 mon -00:00:01.5");
        assert_eq!(read(0, 0, 0), "00:00:00");
    }

    #[test]
    fn binary_dates_read_as_their_text_does() {
        assert_eq!(binary_date(&(-1_i32).to_be_bytes(), &Type::DATE).unwrap(), "1999-12-31");
        assert_eq!(binary_date(&i32::MAX.to_be_bytes(), &Type::DATE).unwrap(), "infinity");
        assert_eq!(binary_date(&1_500_000_i64.to_be_bytes(), &Type::TIMESTAMP).unwrap(), "2000-01-01T00:00:01.5");
    }
}
