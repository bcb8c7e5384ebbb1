//! Works out what a column can hold from its type, as the database names it.

use std::ops::RangeInclusive;

use super::interval;
use crate::Dialect;

/// PostgreSQL keeps times to the microsecond unless the type asks for less.
const POSTGRES_TIME_DIGITS: usize = 6;
/// PostgreSQL cuts a longer `name` without a warning.
const POSTGRES_NAME_BYTES: usize = 63;
/// SQLite keeps a time as text, of any length.
const SQLITE_TIME_DIGITS: usize = usize::MAX;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::sql) enum ColumnKind {
    /// Text of at most `length` characters.
    Text {
        length: Option<usize>,
    },
    /// Text of at most this many bytes: PostgreSQL's `name` and `"char"`.
    ShortText(usize),
    /// Bytes, of which there must be exactly `length` if that is set.
    Binary {
        length: Option<usize>,
    },
    /// MySQL's `enum` and `set`.
    Choice {
        labels: Vec<String>,
        is_set: bool,
    },
    Json {
        rounds_numbers: bool,
    },
    Array(Box<ColumnKind>),
    /// A PostgreSQL range or multirange of dates or timestamps, with the kind of its bounds.
    Range(Box<ColumnKind>),
    Boolean,
    /// MySQL's `tinyint(1) unsigned`, which is not declared as a boolean but often serves as one.
    BooleanOrByte,
    /// MySQL's `year`.
    Year,
    /// PostgreSQL's `bit(n)` and `bit varying`.
    BitString,
    /// PostgreSQL's `interval`.
    Interval(interval::Fields),
    Integer(RangeInclusive<i128>),
    /// MySQL's `bit(n)`: a number of at most this many bits.
    Bits(usize),
    Decimal(Option<Size>),
    Float {
        is_single: bool,
        size: Option<Size>,
    },
    /// PostgreSQL's `money`.
    Money,
    Date,
    /// A date with a time. `digits` is the number of decimal places of a second.
    Timestamp {
        digits: usize,
        has_zone: bool,
    },
    Time {
        digits: usize,
        has_zone: bool,
    },
    /// A SQLite column without a type, in which each value keeps its own.
    Untyped,
    /// A type that the database reads from text, such as `uuid`.
    Other,
}

/// The two numbers of a type such as `decimal(precision, scale)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sql) struct Size {
    pub precision: i64,
    pub scale: i64,
}

/// The parts of a type such as `timestamp(3) with time zone`.
struct Declared<'a> {
    /// The words outside the brackets, in lower case.
    words: Vec<String>,
    /// The text within the brackets.
    arguments: &'a str,
}

impl ColumnKind {
    pub fn of(declared: &str, dialect: Dialect) -> Self {
        if let (Some(item), Dialect::Postgres) = (declared.strip_suffix("[]"), dialect) {
            return Self::Array(Box::new(Self::of(item, dialect)));
        }
        let declared = Declared::new(declared);
        match dialect {
            Dialect::Postgres => of_postgres(&declared),
            Dialect::MySql => of_mysql(&declared),
            Dialect::Sqlite => of_sqlite(&declared),
        }
    }
}

fn of_postgres(declared: &Declared) -> ColumnKind {
    let digits = declared.length().unwrap_or(POSTGRES_TIME_DIGITS);
    let has_zone = declared.has("with");
    match declared.name() {
        "text" | "character" => ColumnKind::Text { length: declared.length() },
        "bytea" => ColumnKind::Binary { length: None },
        "json" | "jsonb" => ColumnKind::Json { rounds_numbers: false },
        "boolean" => ColumnKind::Boolean,
        "bit" if declared.length() == Some(1) => ColumnKind::Boolean,
        "bit" => ColumnKind::BitString,
        "name" => ColumnKind::ShortText(POSTGRES_NAME_BYTES),
        "\"char\"" => ColumnKind::ShortText(1),
        "smallint" => signed(16),
        "integer" => signed(32),
        "bigint" => signed(64),
        "numeric" => ColumnKind::Decimal(declared.size()),
        "real" => ColumnKind::Float { is_single: true, size: None },
        "double" => ColumnKind::Float { is_single: false, size: None },
        "money" => ColumnKind::Money,
        "date" => ColumnKind::Date,
        "timestamp" => ColumnKind::Timestamp { digits, has_zone },
        "time" => ColumnKind::Time { digits, has_zone },
        "interval" => ColumnKind::Interval(interval::Fields {
            smallest: declared.words[1..].last().map_or("second", String::as_str).to_owned(),
            digits,
            is_minute_to_second: declared.has("minute") && declared.has("second"),
        }),
        "daterange" | "datemultirange" => ColumnKind::Range(Box::new(ColumnKind::Date)),
        "tsrange" | "tsmultirange" => ColumnKind::Range(Box::new(ColumnKind::Timestamp { digits, has_zone: false })),
        "tstzrange" | "tstzmultirange" => ColumnKind::Range(Box::new(ColumnKind::Timestamp { digits, has_zone: true })),
        _ => ColumnKind::Other,
    }
}

fn of_mysql(declared: &Declared) -> ColumnKind {
    let digits = declared.length().unwrap_or(0);
    let integer =
        |bits: u32| if declared.has("unsigned") { ColumnKind::Integer(0..=(1_i128 << bits) - 1) } else { signed(bits) };
    match declared.name() {
        "char" | "varchar" => ColumnKind::Text { length: declared.length() },
        "tinytext" | "text" | "mediumtext" | "longtext" => ColumnKind::Text { length: None },
        "binary" => ColumnKind::Binary { length: declared.length() },
        "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" | "vector" => ColumnKind::Binary { length: None },
        // MySQL sends and accepts geometry as bytes.
        "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring" | "multipolygon"
        | "geometrycollection" | "geomcollection" => ColumnKind::Binary { length: None },
        name @ ("enum" | "set") => ColumnKind::Choice { labels: declared.labels(), is_set: name == "set" },
        "json" => ColumnKind::Json { rounds_numbers: true },
        "tinyint" if declared.length() == Some(1) && declared.has("unsigned") => ColumnKind::BooleanOrByte,
        "tinyint" if declared.length() == Some(1) => ColumnKind::Boolean,
        "bit" if declared.length() == Some(1) => ColumnKind::Boolean,
        "bit" => ColumnKind::Bits(declared.length().unwrap_or(64)),
        "tinyint" => integer(8),
        "smallint" => integer(16),
        "mediumint" => integer(24),
        "int" => integer(32),
        "bigint" => integer(64),
        "year" => ColumnKind::Year,
        "decimal" => ColumnKind::Decimal(declared.size()),
        name @ ("float" | "double") => ColumnKind::Float { is_single: name == "float", size: declared.size() },
        "date" => ColumnKind::Date,
        name @ ("datetime" | "timestamp") => ColumnKind::Timestamp { digits, has_zone: name == "timestamp" },
        "time" => ColumnKind::Time { digits, has_zone: false },
        _ => ColumnKind::Other,
    }
}

/// SQLite takes any words for a type, and ignores the size in its brackets. Pitot keeps to that size, as others do.
fn of_sqlite(declared: &Declared) -> ColumnKind {
    let digits = declared.length().unwrap_or(SQLITE_TIME_DIGITS);
    let mentions = |parts: &[&str]| declared.words.iter().any(|word| parts.iter().any(|part| word.contains(part)));
    match declared.name() {
        "" => ColumnKind::Untyped,
        "json" | "jsonb" => ColumnKind::Json { rounds_numbers: false },
        "bool" | "boolean" => ColumnKind::Boolean,
        "numeric" | "num" | "number" | "decimal" | "dec" | "money" => ColumnKind::Decimal(declared.size()),
        "date" => ColumnKind::Date,
        "datetime" | "timestamp" | "timestamptz" => ColumnKind::Timestamp { digits, has_zone: false },
        "time" => ColumnKind::Time { digits, has_zone: false },
        _ if mentions(&["point", "interval"]) => ColumnKind::Other,
        _ if mentions(&["int"]) => signed(64),
        _ if mentions(&["char"]) => ColumnKind::Text { length: declared.length() },
        _ if mentions(&["clob", "text"]) => ColumnKind::Text { length: None },
        _ if mentions(&["blob", "binary", "bytea"]) => ColumnKind::Binary { length: None },
        _ if mentions(&["real", "floa", "doub"]) => ColumnKind::Float { is_single: false, size: None },
        _ => ColumnKind::Other,
    }
}

fn signed(bits: u32) -> ColumnKind {
    let half = 1_i128 << (bits - 1);
    ColumnKind::Integer(-half..=half - 1)
}

impl<'a> Declared<'a> {
    fn new(declared: &'a str) -> Self {
        let (before, rest) = declared.split_once('(').unwrap_or((declared, ""));
        let (arguments, after) = rest.rsplit_once(')').unwrap_or_default();
        let words = before.split_whitespace().chain(after.split_whitespace()).map(str::to_lowercase).collect();
        Self { words, arguments }
    }

    fn name(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    fn has(&self, wanted: &str) -> bool {
        self.words.iter().any(|word| word == wanted)
    }

    fn length(&self) -> Option<usize> {
        self.arguments.trim().parse().ok()
    }

    fn size(&self) -> Option<Size> {
        let (precision, scale) = self.arguments.split_once(',').unwrap_or((self.arguments, "0"));
        Some(Size { precision: precision.trim().parse().ok()?, scale: scale.trim().parse().ok()? })
    }

    /// Reads the labels of an `enum` or a `set`, which are written as `'a','it''s'`.
    fn labels(&self) -> Vec<String> {
        let mut labels = Vec::new();
        let mut label = String::new();
        let mut is_quoted = false;
        let mut letters = self.arguments.chars().peekable();
        while let Some(letter) = letters.next() {
            match letter {
                _ if !is_quoted => is_quoted = letter == '\'',
                '\'' if letters.next_if_eq(&'\'').is_none() => {
                    labels.push(std::mem::take(&mut label));
                    is_quoted = false;
                }
                '\\' => label.extend(letters.next().map(|escaped| match escaped {
                    'n' => '\n',
                    'r' => '\r',
                    '0' => '\0',
                    other => other,
                })),
                _ => label.push(letter),
            }
        }
        labels
    }
}
