//! Tests of which values are sent to each kind of column, and which are refused.

use super::*;
use crate::Dialect::{MySql, Postgres, Sqlite};

fn settings(dialect: Dialect) -> TargetSettings {
    TargetSettings { dialect, date_order: None, offset: fixed_offset("+09:00") }
}

fn sent_with(settings: TargetSettings, declared: &str, cell: &Cell) -> Result<String, String> {
    convert(cell, &ColumnKind::of(declared, settings.dialect), settings).map(|param| param.text().unwrap_or_default())
}

fn sent(dialect: Dialect, declared: &str, text: &str) -> Result<String, String> {
    sent_with(settings(dialect), declared, &Cell::Text(text.into()))
}

#[test]
fn values_are_sent_in_one_spelling() {
    for (dialect, declared, text, expected) in [
        (Postgres, "integer", " +0012.0 ", "12"),
        (Postgres, "bigint", "9.007199254740993e15", "9007199254740993"),
        (MySql, "bigint(20) unsigned", "18446744073709551615", "18446744073709551615"),
        (MySql, "decimal(20,2)", "99999999999999.990", "99999999999999.99"),
        (MySql, "decimal(4,4)", "-12e-4", "-0.0012"),
        (MySql, "decimal(2,2)", "0e999999", "0"),
        (MySql, "bit(8)", "00000101", "5"),
        (MySql, "enum('','it''s')", "it's", "it's"),
        (MySql, "enum('','it''s')", "", ""),
        (MySql, "set('a','b')", "a,b", "a,b"),
        (Postgres, "double precision", "0.10000000000000001", "1e-1"),
        (Postgres, "real", "0.5", "5e-1"),
        (Postgres, "numeric", "-inf", "-Infinity"),
        (Sqlite, "DECIMAL(9, 2)", "1250.50", "1.2505e3"),
        (Sqlite, "BOOLEAN", "No", "0"),
        (Sqlite, "VARCHAR(3)", "007", "007"),
        (MySql, "year(4)", "0000", "0"),
        (MySql, "tinyint(1) unsigned", "200", "200"),
        (Postgres, "daterange", "[05-JAN-2026,)", r#"["2026-01-05",)"#),
        (Postgres, "datemultirange", r#"{(,"Jan 5, 2026"], empty}"#, r#"{(,"2026-01-05"], empty}"#),
        (Postgres, "tsrange", "empty", "empty"),
        (Postgres, "interval", "-1 mons +2 days 03:00:00.5", "-1 mons +2 days +3:00:00.500000"),
        (Postgres, "interval", "@ 1.5 days ago", "+0 mons -1 days -12:00:00.000000"),
        (Postgres, "interval(0)", "P1Y2WT3M", "+12 mons +14 days +0:03:00.000000"),
        (Postgres, "interval", "1-2 3 4:05", "+14 mons +3 days +4:05:00.000000"),
        (Postgres, "interval day", "5", "+0 mons +5 days +0:00:00.000000"),
        (Postgres, "interval minute to second", "2:03", "+0 mons +0 days +0:02:03.000000"),
        (Sqlite, "date", "05-JAN-2026", "2026-01-05"),
        (MySql, "date", "January 5, 2026", "2026-01-05"),
        (MySql, "date", "2026/1/5 00:00", "2026-01-05"),
        (MySql, "date", "0000-00-00", "0000-00-00"),
        (MySql, "datetime", "Mon, 05 Jan 2026 12:30:00 GMT", "2026-01-05 12:30:00"),
        (MySql, "datetime", "2026-01-05 12:30 AM", "2026-01-05 00:30:00"),
        (MySql, "timestamp", "20260105T123000.000Z", "2026-01-05 21:30:00"),
        (MySql, "time", "-838:59:59", "-838:59:59"),
        (Postgres, "timestamp without time zone", "2026-01-05 01:00+0530", "2026-01-04 19:30:00"),
        (Postgres, "timestamp with time zone", "2026-01-05T12:30:00.50-02", "2026-01-05 14:30:00.5+00"),
        (Postgres, "timestamp with time zone", "infinity", "infinity"),
        (Postgres, "time with time zone", "6:30 pm +02", "18:30:00+02:00"),
        (Sqlite, "datetime", "2026-01-05T12:30:00+02:00", "2026-01-05T12:30:00+02:00"),
        (Sqlite, "datetime", "2026-01-05 12:30:00+02", "2026-01-05 10:30:00"),
        (Postgres, "numeric[]", "[[0.12345678901234567890, null]]", r#"{{"0.12345678901234567890",NULL}}"#),
        (Postgres, "timestamp without time zone[]", r#"{"2026-01-05 12:30+02"}"#, r#"{"2026-01-05 10:30:00"}"#),
    ] {
        assert_eq!(sent(dialect, declared, text).as_deref(), Ok(expected), "{text} for {declared}");
    }
}

#[test]
fn what_a_database_would_guess_round_or_cut_is_refused() {
    for (dialect, declared, text, cause) in [
        (Sqlite, "integer", "1,250", "not a number"),
        (Sqlite, "integer", "", "not a number"),
        (MySql, "int(11)", "1.5", "whole number"),
        (MySql, "tinyint(4)", "128", "range of -128 to 127"),
        (Postgres, "bigint", "1e999999999", "range"),
        (MySql, "year(4)", "26", "range"),
        (Postgres, "numeric(5,2)", "1.005", "2 decimal places"),
        (Postgres, "numeric(5,2)", "1000", "too large"),
        (Postgres, "money", "1,5", "not a number"),
        (Postgres, "real", "16777217", "32 bits"),
        (MySql, "double", "1e-999", "64 bits"),
        (Sqlite, "real", "NaN", "can store"),
        (Sqlite, "numeric", "99999999999999.99", "use a TEXT column"),
        (Sqlite, "string", "007", "use a TEXT column"),
        (Sqlite, "boolean", "2", "not a boolean"),
        (Postgres, "character varying(2)", "ab ", "longer"),
        (MySql, "binary(4)", "ab", "4 bytes"),
        (MySql, "enum('a','b')", "2", "not among"),
        (MySql, "json", r#"{"a": "1", "p": 1234567890.123456789012}"#, "1234567890.123456789012, which"),
        (Postgres, "jsonb", "{broken", "not JSON"),
        (MySql, "date", "31/01/26", "four digits"),
        (Postgres, "date", "05-JAN-26", "four digits"),
        (Sqlite, "date", "31/01/2026", "day or the month first"),
        (Sqlite, "date", "2026-02-30", "calendar"),
        (Postgres, "date", "today", "not a date"),
        (Postgres, "date", "2026-01-05 12:30", "would drop"),
        (MySql, "datetime", "2026-01-05 12:30:00.5", "0 decimal places"),
        (Postgres, "timestamp with time zone", "2026-01-05 12:30 IST", "time zone"),
        (Postgres, "time without time zone", "12:30+02", "would drop"),
        (MySql, "time", "1230", "time of day"),
        (Sqlite, "decimal(16, 2)", "1.005", "2 decimal places"),
        (Sqlite, "varchar(3)", "abcde", "longer"),
        (MySql, "tinyint(1)", "2", "not a boolean"),
        (MySql, "year(4)", "00", "range"),
        (MySql, "enum('a','b')", "", "not among"),
        (Postgres, "name", "é".repeat(32).as_str(), "63 bytes"),
        (Postgres, "\"char\"", "ab", "longer"),
        (Postgres, "daterange", "[01/02/26,01/03/26)", "four digits"),
        (Postgres, "daterange", "[2026-01-05 12:30,)", "would drop"),
        (Postgres, "daterange", "[2026-01-05", "not a range"),
        (Postgres, "tstzrange[]", r#"{"[05-JAN-26,)"}"#, "four digits"),
        (Postgres, "interval day", "1 day 02:00:00", "below the day"),
        (Postgres, "interval year", "14 months", "below the year"),
        (Postgres, "interval(0)", "1.5 seconds", "0 decimal places"),
        (Postgres, "interval", "-1 2:00:00", "each field a sign"),
        (Postgres, "interval", "2026-01-05", "not an interval"),
        (Postgres, "date[]", "{31/01/26}", "four digits"),
        (Postgres, "integer[]", "[[[[[[[1]]]]]]]", "dimensions"),
    ] {
        let refusal = sent(dialect, declared, text).unwrap_err();
        assert!(refusal.contains(cause), "{text} for {declared}: {refusal}");
    }
}

#[test]
fn a_chosen_order_reads_dates_that_end_with_the_year() {
    let cell = Cell::Text("01/02/2026".into());
    for (order, expected) in [(DateOrder::DayFirst, "2026-02-01"), (DateOrder::MonthFirst, "2026-01-02")] {
        let settings = TargetSettings { date_order: Some(order), ..settings(Postgres) };
        assert_eq!(sent_with(settings, "date", &cell).unwrap(), expected);
    }
}

#[test]
fn a_bit_string_is_never_read_as_a_decimal_number() {
    let bits = |text: &str| Cell::Bits(text.into());
    for declared in ["integer", "numeric", "double precision", "boolean", "jsonb"] {
        assert!(sent_with(settings(Postgres), declared, &bits("00000010")).unwrap_err().contains("bit string"));
    }
    assert!(sent_with(settings(Postgres), "integer[]", &bits("{10}")).is_err());
    assert_eq!(sent_with(settings(Postgres), "integer", &bits("1")).unwrap(), "1");
    assert_eq!(sent_with(settings(Postgres), "bit(4)", &bits("0010")).unwrap(), "0010");
    assert_eq!(sent_with(settings(MySql), "bit(8)", &bits("10")).unwrap(), "2");
}

#[test]
fn json_keeps_its_type_and_its_digits() {
    let from_json = |declared: &str, json: &str| sent_with(settings(Postgres), declared, &Cell::Json(json.into()));
    assert_eq!(from_json("jsonb", r#""123""#).unwrap(), r#""123""#);
    assert_eq!(from_json("text", r#""1\u00323""#).unwrap(), "123");
    assert_eq!(from_json("text", "1.50").unwrap(), "1.50");
    assert_eq!(from_json("boolean", "true").unwrap(), "1");
}
