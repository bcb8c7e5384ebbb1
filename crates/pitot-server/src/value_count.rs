//! Counts the values in a text before it is parsed. A value that is written in two bytes takes hundreds once parsed,
//! so a limit on a text's length does not limit memory.

use pitot_model::limits::EXTRA_BYTES;

use crate::problem::Problem;

/// The most values in one event. No valid event has more, since every value takes at least a byte of its `extra` or of
/// its few other fields.
pub const VALUES_PER_EVENT: usize = EXTRA_BYTES + 4_096;
/// The most values in any body other than a message of events. The largest variable fits.
const VALUES_PER_BODY: usize = 500_000;
/// The most values in a pod's request. The largest output fits, with the `extra` of its task's outlets.
const VALUES_FROM_A_POD: usize = pitot_model::limits::OUTPUT_VALUES + 100_000;

/// How many values a parser can make of `text`, at most: the number of separators, and of escapes that may stand for one.
///
/// Those within strings count too, because some strings are parsed in their turn: the message in an SNS notification,
/// and a connection's URI and extra.
pub fn at_most(text: &[u8]) -> usize {
    let may_begin_a_value = |&at: &usize| match text[at] {
        b',' | b'[' | b'{' | b'=' | b'&' | b'%' => true,
        b'\\' => matches!(text[at..], [_, b'u', b'0', b'0', b'2'..=b'7', ..]),
        _ => false,
    };
    1 + (0..text.len()).filter(may_begin_a_value).count()
}

/// Returns how many values a body may hold, or refuses it if they are too many.
pub fn check_body(body: &[u8]) -> Result<usize, Problem> {
    check(at_most(body), VALUES_PER_BODY)
}

/// Does what [`check_body`] does, for JSON whose long strings are not parsed. An XCom may be a text full of commas.
pub fn check_outside_strings(json: &[u8]) -> Result<usize, Problem> {
    check(pitot_model::json::count_values(json), VALUES_FROM_A_POD)
}

fn check(values: usize, limit: usize) -> Result<usize, Problem> {
    if values <= limit {
        return Ok(values);
    }
    Err(Problem::invalid(format!("the body is past the limit of {limit} values, as counted by their separators")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_in_strings_can_be_left_out() {
        assert_eq!(check_outside_strings(br#"["a,b\",[c", "d\\", 3]"#), Ok(4));
    }

    #[test]
    fn values_count_however_they_are_wrapped() {
        assert_eq!(at_most(b"[1,2,3]"), 4);
        assert_eq!(at_most(br#""\u005b1\u002c2\u002C3]""#), 4);
        assert_eq!(at_most(b"%5B1%2C2%2C3]"), 4);
        assert_eq!(at_most(br#""caf\u00e9\n""#), 1);
    }
}
