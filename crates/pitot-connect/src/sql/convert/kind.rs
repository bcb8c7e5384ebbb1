//! What a column can hold, from its type as the database names it.

use std::ops::RangeInclusive;

use crate::Dialect;

/// PostgreSQL keeps times to the microsecond unless the type asks for less.
const POSTGRES_TIME_DIGITS: usize = 6;
/// SQLite keeps a time as text, of any length.
const SQLITE_TIME_DIGITS: usize = usize::MAX;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::sql) enum Kind {
    /// Of at most `length` characters.
    Text {
        length: Option<usize>,
    },
    /// Of exactly `length` bytes.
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
    Array(Box<Kind>),
    Boolean,
    Integer(RangeInclusive<i128>),
    /// A number of so many bits: MySQL's `bit(n)`.
    Bits(usize),
    Decimal(Option<Size>),
    Float {
        is_single: bool,
        size: Option<Size>,
    },
    /// PostgreSQL's `money`.
    Money,
    Date,
    /// `digits` counts those of the fraction of a second.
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

/// As in `decimal(precision, scale)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sql) struct Size {
    pub precision: i64,
    pub scale: i64,
}

/// The parts of a type such as `timestamp(3) with time zone`.
struct Declared<'a> {
    /// In lower case, without the brackets.
    words: Vec<String>,
    /// What is within the brackets.
    arguments: &'a str,
}

impl Kind {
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

fn of_postgres(declared: &Declared) -> Kind {
    let digits = declared.length().unwrap_or(POSTGRES_TIME_DIGITS);
    let has_zone = declared.has("with");
    match declared.name() {
        "text" | "character" => Kind::Text { length: declared.length() },
        "bytea" => Kind::Binary { length: None },
        "json" | "jsonb" => Kind::Json { rounds_numbers: false },
        "boolean" => Kind::Boolean,
        "bit" if declared.length() == Some(1) => Kind::Boolean,
        "smallint" => signed(16),
        "integer" => signed(32),
        "bigint" => signed(64),
        "numeric" => Kind::Decimal(declared.size()),
        "real" => Kind::Float { is_single: true, size: None },
        "double" => Kind::Float { is_single: false, size: None },
        "money" => Kind::Money,
        "date" => Kind::Date,
        "timestamp" => Kind::Timestamp { digits, has_zone },
        "time" => Kind::Time { digits, has_zone },
        _ => Kind::Other,
    }
}

fn of_mysql(declared: &Declared) -> Kind {
    let digits = declared.length().unwrap_or(0);
    let integer =
        |bits: u32| if declared.has("unsigned") { Kind::Integer(0..=(1_i128 << bits) - 1) } else { signed(bits) };
    match declared.name() {
        "char" | "varchar" => Kind::Text { length: declared.length() },
        "tinytext" | "text" | "mediumtext" | "longtext" => Kind::Text { length: None },
        "binary" => Kind::Binary { length: declared.length() },
        "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" | "vector" => Kind::Binary { length: None },
        // MySQL gives and takes a shape as bytes.
        "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring" | "multipolygon"
        | "geometrycollection" | "geomcollection" => Kind::Binary { length: None },
        name @ ("enum" | "set") => Kind::Choice { labels: declared.labels(), is_set: name == "set" },
        "json" => Kind::Json { rounds_numbers: true },
        "tinyint" if declared.length() == Some(1) => Kind::Boolean,
        "bit" if declared.length() == Some(1) => Kind::Boolean,
        "bit" => Kind::Bits(declared.length().unwrap_or(64)),
        "tinyint" => integer(8),
        "smallint" => integer(16),
        "mediumint" => integer(24),
        "int" => integer(32),
        "bigint" => integer(64),
        "year" => Kind::Integer(1901..=2155),
        "decimal" => Kind::Decimal(declared.size()),
        name @ ("float" | "double") => Kind::Float { is_single: name == "float", size: declared.size() },
        "date" => Kind::Date,
        name @ ("datetime" | "timestamp") => Kind::Timestamp { digits, has_zone: name == "timestamp" },
        "time" => Kind::Time { digits, has_zone: false },
        _ => Kind::Other,
    }
}

/// SQLite takes any words for a type, and neither cuts nor rounds a value to the size in its brackets.
fn of_sqlite(declared: &Declared) -> Kind {
    let mentions = |parts: &[&str]| declared.words.iter().any(|word| parts.iter().any(|part| word.contains(part)));
    match declared.name() {
        "" => Kind::Untyped,
        "json" | "jsonb" => Kind::Json { rounds_numbers: false },
        "bool" | "boolean" => Kind::Boolean,
        "numeric" | "num" | "number" | "decimal" | "dec" | "money" => Kind::Decimal(None),
        "date" => Kind::Date,
        "datetime" | "timestamp" | "timestamptz" => Kind::Timestamp { digits: SQLITE_TIME_DIGITS, has_zone: false },
        "time" => Kind::Time { digits: SQLITE_TIME_DIGITS, has_zone: false },
        _ if mentions(&["point", "interval"]) => Kind::Other,
        _ if mentions(&["int"]) => signed(64),
        _ if mentions(&["char", "clob", "text"]) => Kind::Text { length: None },
        _ if mentions(&["blob", "binary", "bytea"]) => Kind::Binary { length: None },
        _ if mentions(&["real", "floa", "doub"]) => Kind::Float { is_single: false, size: None },
        _ => Kind::Other,
    }
}

fn signed(bits: u32) -> Kind {
    let half = 1_i128 << (bits - 1);
    Kind::Integer(-half..=half - 1)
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
        self.arguments.parse().ok()
    }

    fn size(&self) -> Option<Size> {
        let (precision, scale) = self.arguments.split_once(',')?;
        Some(Size { precision: precision.parse().ok()?, scale: scale.parse().ok()? })
    }

    /// Reads `'a','it''s'`.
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
