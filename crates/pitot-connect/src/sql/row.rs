//! Rows, with every database's values as JSON.

use std::sync::Arc;

use pitot_model::JsonMap;
use serde_json::{Number, Value};

/// A double holds every whole number of up to this many digits exactly.
const EXACT_WHOLE_DIGITS: usize = 15;
pub(super) const NUMBER_TAG: &str = "number";
pub(super) const BYTES_TAG: &str = "bytes";
pub(super) const BITS_TAG: &str = "bits";
pub(super) const EMPTY_ENUM_TAG: &str = "empty_enum";
pub(super) const TINYINT_TAG: &str = "tinyint";

/// One row of a result. Dates and times are ISO 8601 text, and bytes are `\x` and hex. A number that a JSON number
/// cannot hold is text.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// The names of the result's columns, which all its rows share.
    pub columns: Arc<[String]>,
    /// One value for each column, in order.
    pub values: Vec<Value>,
}

impl Row {
    /// Returns the row as a JSON object. If several columns have one name, the last of them wins.
    pub fn to_object(&self) -> JsonMap {
        self.columns.iter().cloned().zip(self.values.iter().cloned()).collect()
    }
}

/// How a driver converts values to JSON, which depends on what the rows are for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CellFormat {
    /// For templates and tests: fractions are rounded to doubles, and JSON and arrays are parsed.
    Natural,
    /// For comparing: whatever parsing could change stays the database's own text.
    Exact,
    /// For copying: as `Exact`, but a tag tells types such as decimals and bytes from text, as in `{"number": "1.50"}`.
    Typed,
    /// For Airflow's `SqlSensor`: a value is true just if the one that Python's driver makes of the cell is.
    Truth,
}

/// Converts an integer or a decimal from the database's text.
pub(super) fn decimal(text: &str, cells: CellFormat) -> Value {
    if cells == CellFormat::Typed {
        return tagged(NUMBER_TAG, text);
    }
    let digits = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
    let whole = || digits.parse::<i64>().map(Number::from).or_else(|_| digits.parse::<u64>().map(Number::from)).ok();
    let whole_digits = digits.trim_start_matches('-').split('.').next().unwrap_or_default().len();
    let may_round = cells == CellFormat::Natural && whole_digits <= EXACT_WHOLE_DIGITS;
    let fits = |float: &f64| float.to_string() == digits || (may_round && *float != 0.0);
    let float = || text.parse().ok().filter(fits).and_then(Number::from_f64);
    let number = if text.contains('.') { float().or_else(whole) } else { whole() };
    number.map_or_else(|| text.into(), Value::Number)
}

/// JSON has no infinity and no NaN, so those are text, as PostgreSQL spells them.
pub(super) fn float(number: f64) -> Value {
    Number::from_f64(number).map_or_else(|| number.to_string().replace("inf", "Infinity").into(), Value::Number)
}

pub(super) fn json(text: &str, cells: CellFormat) -> Value {
    let parsed = if cells == CellFormat::Natural { pitot_model::json::parse(text).ok() } else { None };
    parsed.unwrap_or_else(|| text.into())
}

/// Converts bytes that are written as `\x` and hex.
pub(super) fn binary(hex: &str, cells: CellFormat) -> Value {
    match hex {
        _ if cells == CellFormat::Typed => tagged(BYTES_TAG, hex),
        "\\x" => "".into(),
        _ => hex.into(),
    }
}

/// Marks text with its type in the source, for [`CellFormat::Typed`].
pub(super) fn tagged(tag: &str, text: &str) -> Value {
    Value::Object(JsonMap::from_iter([(tag.to_owned(), Value::from(text))]))
}

/// Writes bytes as `\x` and hex. No bytes become empty text, which a template finds false, as Python finds `b""`.
pub(super) fn hex(bytes: &[u8]) -> String {
    let digits =
        bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).filter_map(|half| char::from_digit(half.into(), 16));
    if bytes.is_empty() { String::new() } else { "\\x".chars().chain(digits).collect() }
}

pub(super) fn from_hex(text: &str) -> Option<Vec<u8>> {
    let byte =
        |pair: &[u8]| Some((char::from(pair[0]).to_digit(16)? * 16 + char::from(*pair.get(1)?).to_digit(16)?) as u8);
    text.strip_prefix("\\x")?.as_bytes().chunks(2).map(byte).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn decimals_keep_their_digits() {
        let third = "0.33333333333333333333";
        let huge = "123456789012345678901234567890";
        let texts = ["0.00", "100", "-12.50", "9007199254740993.00", "18446744073709551615", huge, "NaN", third];
        let exact = json!([0.0, 100, -12.5, 9007199254740993_u64, u64::MAX, huge, "NaN", third]);
        assert_eq!(json!(texts.map(|text| decimal(text, CellFormat::Exact))), exact);
        assert_eq!(decimal(third, CellFormat::Natural), json!(1.0 / 3.0));
        assert_eq!(decimal(&format!("{huge}.5"), CellFormat::Natural), json!(format!("{huge}.5")));
    }

    #[test]
    fn bytes_survive_hex() {
        assert_eq!(hex(&[0, 15, 255]), "\\x000fff");
        assert_eq!(from_hex("\\x000fff"), Some(vec![0, 15, 255]));
        assert_eq!([from_hex("\\x0"), from_hex("\\xé"), from_hex("00")], [None, None, None]);
    }
}
