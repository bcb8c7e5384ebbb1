//! PostgreSQL's cells as JSON. They are the same under every time zone and date style that a session can have.

use std::sync::Arc;

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use pitot_postgres::{Column, Connection, Error, Format, Kind, Oid, Result, Type};
use serde_json::Value;

use crate::sql::array;
use crate::sql::row::{self, Cells, Row};

/// The day from which binary dates and times count.
const EPOCH: NaiveDate = NaiveDate::from_ymd_opt(2000, 1, 1).expect("it is a date");

/// Reads the rows of one statement.
pub(super) struct Reader {
    cells: Cells,
    names: Option<Arc<[String]>>,
    /// The array types that are not built in, such as an enum's.
    custom_arrays: Vec<Oid>,
}

impl Reader {
    pub fn new(cells: Cells) -> Self {
        Self { cells, names: None, custom_arrays: Vec::new() }
    }

    /// Whether reading `row` needs [`Self::learn_arrays`] first.
    pub fn is_unsure_of(&self, row: &pitot_postgres::Row) -> bool {
        self.cells == Cells::Natural && row.columns().iter().any(|column| Type::from_oid(column.type_id).is_none())
    }

    pub async fn learn_arrays(&mut self, connection: &mut Connection, columns: &[Column]) -> Result<()> {
        for column in columns {
            let id = column.type_id;
            let question = format!("SELECT typelem <> 0 AND typlen = -1 FROM pg_catalog.pg_type WHERE oid = {id}");
            if Type::from_oid(id).is_none() && connection.value(&question).await? == "t" {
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
        let too_late = || Error::Refused(format!("the column {} holds a date that is out of range", column.name));
        binary_date(bytes, &kind).map(Value::String).ok_or_else(too_late)
    }
}

/// The format in which a column's values do not depend on the date style.
pub(super) fn style_free_format(column: &Column) -> Format {
    if Type::from_oid(column.type_id).as_ref().is_some_and(is_date) { Format::Binary } else { Format::Text }
}

/// Whether a column can hold dates within arrays, ranges or, where the text must be exact, a user's own types.
pub(super) fn may_nest_dates(columns: &[Column], cells: Cells) -> bool {
    columns.iter().any(|column| Type::from_oid(column.type_id).as_ref().map_or(cells != Cells::Natural, nests_dates))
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

fn value(text: &str, kind: &Type, cells: Cells) -> Value {
    match (kind.name(), kind.kind()) {
        ("bool", _) => text.starts_with('t').into(),
        ("int2" | "int4" | "int8" | "oid" | "numeric", _) => row::decimal(text, cells),
        ("float4" | "float8", _) => text.parse().map_or_else(|_| text.into(), row::float),
        ("json" | "jsonb", _) => row::json(text, cells),
        ("bytea", _) if text.starts_with("\\x") => row::binary(text, cells),
        ("timestamp", _) => text.replacen(' ', "T", 1).into(),
        ("timestamptz", _) => in_utc(text).map_or_else(|| text.replacen(' ', "T", 1), show_instant).into(),
        (_, Kind::Array(item_kind)) if cells == Cells::Natural => {
            array::read(text, &|item| value(item, item_kind, cells)).unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    }
}

/// Reads such as `2026-01-01 08:00:00+09`. An offset has minutes and seconds only if they are not zero.
fn in_utc(text: &str) -> Option<NaiveDateTime> {
    let (local, offset) = text.split_at(text.rfind(['+', '-'])?);
    let local = NaiveDateTime::parse_from_str(local, "%Y-%m-%d %H:%M:%S%.f").ok()?;
    let mut seconds: i64 = 0;
    for (digits, unit) in offset[1..].split(':').zip([3_600, 60, 1]) {
        seconds += i64::from(digits.parse::<u8>().ok()?) * unit;
    }
    local.checked_sub_signed(TimeDelta::seconds(if offset.starts_with('-') { -seconds } else { seconds }))
}

/// A date counts days, and a timestamp microseconds. The extreme numbers stand for infinity.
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

/// The server writes no zeros at the end of a fraction.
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
            assert_eq!(value(text, &Type::TIMESTAMPTZ, Cells::Exact), expected);
        }
    }

    #[test]
    fn binary_dates_read_as_their_text_does() {
        assert_eq!(binary_date(&(-1_i32).to_be_bytes(), &Type::DATE).unwrap(), "1999-12-31");
        assert_eq!(binary_date(&i32::MAX.to_be_bytes(), &Type::DATE).unwrap(), "infinity");
        assert_eq!(binary_date(&1_500_000_i64.to_be_bytes(), &Type::TIMESTAMP).unwrap(), "2000-01-01T00:00:01.5");
    }
}
