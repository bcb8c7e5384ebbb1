//! Reads JSON that comes from outside.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

/// No whole number with fewer digits is beyond 64 bits.
const MANY_DIGITS: usize = 19;

/// Parses JSON. A whole number beyond 64 bits becomes text, where `serde_json` would round it.
pub fn parse<T: DeserializeOwned>(json: impl AsRef<[u8]>) -> serde_json::Result<T> {
    serde_json::from_slice(&with_huge_numbers_quoted(json.as_ref()))
}

/// Counts the values in JSON by their separators, without parsing it. An empty list or object counts twice.
pub fn count_values(json: &[u8]) -> usize {
    let mut values = 1;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => values += 1,
            _ => {}
        }
    }
    values
}

fn with_huge_numbers_quoted(json: &[u8]) -> Cow<'_, [u8]> {
    if json.split(|byte| !byte.is_ascii_digit()).all(|digits| digits.len() < MANY_DIGITS) {
        return json.into();
    }
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
    let mut quoted = Vec::with_capacity(json.len());
    let mut in_text = false;
    let mut is_escaped = false;
    for token in json.chunk_by(|left, right| is_numeric(left) && is_numeric(right)) {
        let quote: &[u8] = if !in_text && is_huge(token) { b"\"" } else { b"" };
        for part in [quote, token, quote] {
            quoted.extend_from_slice(part);
        }
        in_text ^= token == b"\"" && !is_escaped;
        is_escaped = token == b"\\" && !is_escaped;
    }
    quoted.into()
}

fn is_huge(token: &[u8]) -> bool {
    let digits = token.strip_prefix(b"-").unwrap_or(token);
    let fits = |text: &str| text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok();
    digits.len() >= MANY_DIGITS && digits.iter().all(u8::is_ascii_digit) && !str::from_utf8(token).is_ok_and(fits)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[test]
    fn only_whole_numbers_beyond_64_bits_become_text() {
        let text = r#"[18446744073709551615, 18446744073709551616, -9223372036854775808, -9223372036854775809,
            0.12345678901234567890123, 10000000000000000000000e1, "\"18446744073709551616\\", {"n":99999999999999999999}]"#;
        let expected = json!([
            u64::MAX, "18446744073709551616", i64::MIN, "-9223372036854775809",
            0.123_456_789_012_345_68, 1e23, "\"18446744073709551616\\", {"n": "99999999999999999999"}
        ]);
        assert_eq!(super::parse::<Value>(text).unwrap(), expected);
    }
}
