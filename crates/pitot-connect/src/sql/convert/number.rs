//! Reads numbers exactly, digit for digit, and checks that a column can hold them.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use super::Fitted;
use super::kind::Size;
use crate::Dialect;
use crate::sql::statement::Param;

/// No integer column holds a number of more digits.
const INTEGER_DIGITS: i64 = 20;
/// A double that is written out in full has at most this many digits.
const DOUBLE_DIGITS: usize = 767;
const CENTS: Size = Size { precision: 19, scale: 2 };

static JSON_STRING_OR_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("a valid pattern"));

/// The number `digits` × 10 ^ `exponent`. Equal numbers have equal fields.
#[derive(Default, PartialEq)]
struct Decimal {
    is_negative: bool,
    /// The digits have no zeros at either end, so they are empty for zero.
    digits: String,
    exponent: i64,
}

impl Decimal {
    /// Reads a sign, digits, a point and an exponent, and nothing else.
    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let exponent = i64::from(exponent.parse::<i32>().ok()?);
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let written = [whole, fraction].concat();
        if written.is_empty() || !written.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let digits = written.trim_matches('0');
        if digits.is_empty() {
            return Some(Self::default());
        }
        let last_zeros = written.len() - written.trim_end_matches('0').len();
        let exponent = exponent - fraction.len() as i64 + last_zeros as i64;
        Some(Self { is_negative: text.starts_with('-'), digits: digits.to_owned(), exponent })
    }

    fn read(text: &str) -> Result<Self, String> {
        Self::parse(text).ok_or_else(|| {
            "is not a number; write one as -1250.5, with a point and without separators or units".to_owned()
        })
    }

    /// Returns the number of digits before the point.
    fn magnitude(&self) -> i64 {
        self.digits.len() as i64 + self.exponent
    }

    fn check_fits(&self, size: Size) -> Result<(), String> {
        let Size { precision, scale } = size;
        if self.digits.is_empty() {
            Ok(())
        } else if -self.exponent > scale {
            Err(format!("would be rounded to the column's {scale} decimal places"))
        } else if self.magnitude() > precision - scale {
            Err(format!("is too large for the column's {precision} digits, of which {scale} follow the point"))
        } else {
            Ok(())
        }
    }

    /// Writes the number without an exponent. The caller must have checked that the result is of a sensible length.
    fn plain(&self) -> String {
        let sign = if self.is_negative { "-" } else { "" };
        let zeros = |count: i64| "0".repeat(count.unsigned_abs() as usize);
        match self.magnitude() {
            _ if self.digits.is_empty() => "0".to_owned(),
            _ if self.exponent >= 0 => format!("{sign}{}{}", self.digits, zeros(self.exponent)),
            whole @ 1.. => format!("{sign}{}.{}", &self.digits[..whole as usize], &self.digits[whole as usize..]),
            leading => format!("{sign}0.{}{}", zeros(leading), self.digits),
        }
    }

    fn whole(&self) -> Option<i128> {
        if self.exponent >= 0 && self.magnitude() <= INTEGER_DIGITS { self.plain().parse().ok() } else { None }
    }

    fn is(&self, text: &str) -> bool {
        Self::parse(text).as_ref() == Some(self)
    }

    /// Returns the float that reads back as this number, if there is one. `text` is this number as it was written.
    fn float(&self, text: &str, is_single: bool) -> Option<f64> {
        let (float, shortest) = if is_single {
            text.parse::<f32>().map(|float| (f64::from(float), format!("{float:e}"))).ok()?
        } else {
            text.parse::<f64>().map(|float| (float, format!("{float:e}"))).ok()?
        };
        // Some programs write more of a float's digits than it takes to tell the float from its neighbours.
        let places = self.digits.len().clamp(1, DOUBLE_DIGITS) - 1;
        (self.is(&shortest) || self.is(&format!("{float:.places$e}"))).then_some(float)
    }
}

pub(super) fn integer(text: &str, range: &RangeInclusive<i128>) -> Fitted {
    let text = match text {
        _ if text.eq_ignore_ascii_case("true") => "1",
        _ if text.eq_ignore_ascii_case("false") => "0",
        _ => text,
    };
    let number = Decimal::read(text)?;
    if number.exponent < 0 {
        return Err("would be rounded to a whole number".into());
    }
    let whole = number.whole().filter(|whole| range.contains(whole));
    let whole =
        whole.ok_or_else(|| format!("is outside the column's range of {} to {}", range.start(), range.end()))?;
    Ok(i64::try_from(whole).map_or_else(|_| Param::Number(whole.to_string()), Param::Integer))
}

/// MySQL's `year` also has the value 0000. The text `0` or `00` is refused, since MySQL would read it as 2000.
pub(super) fn year(text: &str, is_number: bool) -> Fitted {
    if text == "0000" || (is_number && text == "0") { Ok(Param::Integer(0)) } else { integer(text, &(1901..=2155)) }
}

/// Fits a PostgreSQL bit string of any length to MySQL's `bit(width)`.
pub(super) fn bit_string(text: &str, width: usize) -> Fitted {
    match u64::from_str_radix(text, 2) {
        Ok(number) if text.len() <= width => integer(&number.to_string(), &(0..=i128::from(u64::MAX))),
        _ => Err(format!("is not a string of at most {width} bits")),
    }
}

/// Reads a value for MySQL's `bit(width)`: a number, or exactly `width` binary digits, as PostgreSQL writes them.
pub(super) fn bits(text: &str, width: usize) -> Fitted {
    let written_out = u64::from_str_radix(text, 2).ok().filter(|_| text.len() == width);
    let range = 0..=(1_i128 << width) - 1;
    integer(&written_out.map_or_else(|| text.to_owned(), |bits| bits.to_string()), &range)
}

pub(super) fn decimal(text: &str, size: Option<Size>, dialect: Dialect) -> Fitted {
    if let Some(fitted) = not_finite(text, dialect) {
        return fitted;
    }
    let number = Decimal::read(text)?;
    if let Some(size) = size {
        number.check_fits(size)?;
    }
    match size {
        _ if dialect == Dialect::Sqlite => for_sqlite(text),
        Some(_) => Ok(Param::Text(number.plain())),
        None => Ok(Param::Text(text.to_owned())),
    }
}

pub(super) fn float(text: &str, is_single: bool, size: Option<Size>, dialect: Dialect) -> Fitted {
    if let Some(fitted) = not_finite(text, dialect) {
        return fitted;
    }
    let number = Decimal::read(text)?;
    if let Some(size) = size {
        number.check_fits(size)?;
    }
    let bits = if is_single { 32 } else { 64 };
    let float = number.float(text, is_single);
    let float = float.ok_or_else(|| format!("would be rounded, since the column is a float of {bits} bits"))?;
    Ok(Param::Number(format!("{float:e}")))
}

/// PostgreSQL writes money with the symbol and separators of its locale, and reads that back.
pub(super) fn money(text: &str) -> Fitted {
    let has_symbol = text.contains(|letter: char| !letter.is_ascii_digit() && !"+-.,eE ".contains(letter));
    if has_symbol { Ok(Param::Text(text.to_owned())) } else { decimal(text, Some(CENTS), Dialect::Postgres) }
}

/// Converts NaN or an infinity. Returns `None` for any other text.
fn not_finite(text: &str, dialect: Dialect) -> Option<Fitted> {
    let is_word = text.ends_with(char::is_alphabetic);
    let float = if is_word { text.parse::<f64>().ok()? } else { return None };
    let sign = if float < 0.0 { "-" } else { "" };
    Some(match dialect {
        Dialect::Postgres if float.is_nan() => Ok(Param::Text("NaN".into())),
        Dialect::Postgres => Ok(Param::Text(format!("{sign}Infinity"))),
        Dialect::Sqlite if float.is_infinite() => Ok(Param::Number(format!("{sign}1e999"))),
        Dialect::MySql | Dialect::Sqlite => Err("is not a number that this database can store".into()),
    })
}

/// SQLite has no decimals: each number is an integer or a float, of 64 bits.
pub(super) fn for_sqlite(text: &str) -> Fitted {
    let number = Decimal::read(text)?;
    let integer = number.whole().and_then(|whole| i64::try_from(whole).ok());
    let float = text.parse::<f64>().ok().map(|float| format!("{float:e}")).filter(|float| number.is(float));
    match (integer, float) {
        // Beyond 15 digits, the float that prints as a whole number need not equal it.
        (Some(_), Some(float)) if text.contains('.') && number.magnitude() <= 15 => Ok(Param::Number(float)),
        (Some(integer), _) => Ok(Param::Integer(integer)),
        (None, Some(float)) => Ok(Param::Number(float)),
        (None, None) => Err("would be rounded, since SQLite keeps a number in 64 bits; use a TEXT column".into()),
    }
}

/// In a column of a type that it does not know, SQLite turns text that looks like a number into that number.
pub(super) fn text_despite_affinity(text: &str) -> Fitted {
    if Decimal::parse(text.trim()).is_none() {
        return Ok(Param::Text(text.to_owned()));
    }
    let reads_back = text.parse::<i64>().is_ok_and(|integer| integer.to_string() == text)
        || text.parse::<f64>().is_ok_and(|float| text.contains('.') && float.to_string() == text);
    if reads_back { for_sqlite(text) } else { Err("would be turned into a number by SQLite; use a TEXT column".into()) }
}

/// Returns the first number in a JSON text that neither an integer nor a float of 64 bits can hold.
pub(super) fn first_rounded_in_json(json: &str) -> Option<&str> {
    let is_integer = |token: &str| token.parse::<i64>().is_ok() || token.parse::<u64>().is_ok();
    let is_float = |token: &str| Decimal::parse(token).and_then(|number| number.float(token, false)).is_some();
    let mut tokens = JSON_STRING_OR_NUMBER.find_iter(json).map(|token| token.as_str());
    tokens.find(|&token| !token.starts_with('"') && !is_integer(token) && !is_float(token))
}
