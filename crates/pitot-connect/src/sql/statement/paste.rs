//! Where a database takes no parameter, outside text is pasted, and only if it cannot mean anything but itself.

use super::token::{Literal, Segment};

const SHOWN_CHARS: usize = 60;

/// Checks text that is to be pasted outside any quotes.
pub(super) fn check_word(text: &str, place: &str) -> Result<(), String> {
    let is_word = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word { Ok(()) } else { Err(refusal(text, place, "letters, digits and _")) }
}

/// Checks text that is to be pasted inside a string.
pub(super) fn check_text(text: &str, place: &str) -> Result<(), String> {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || " _.,:+-/=@".contains(c));
    if is_plain { Ok(()) } else { Err(refusal(text, place, "letters, digits, spaces and _ . , : + - / = @")) }
}

/// Checks text for a string that holds code, where the text may or may not be inside further quotes.
fn check_in_code(text: &str) -> Result<(), String> {
    let is_date_or_number = text.starts_with(|c: char| c.is_ascii_digit())
        && text.ends_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_digit() || "-+:. TZ".contains(c))
        && !text.contains("--");
    let place = "in a body of code";
    if is_date_or_number {
        Ok(())
    } else {
        check_word(text, place).map_err(|_| refusal(text, place, "a word, number or date"))
    }
}

/// Returns the string as its author wrote it, with its outside text checked and pasted in.
pub(super) fn literal(literal: &Literal, holds_code: bool, place: &str) -> Result<String, String> {
    let mut sql = String::new();
    for segment in &literal.segments {
        match segment {
            Segment::Own { written, .. } => sql += written,
            Segment::Outside(text) => {
                if holds_code {
                    check_in_code(text)?
                } else {
                    check_text(text, place)?
                }
                sql += text;
            }
        }
    }
    Ok(sql)
}

/// Words the refusal. A long text is left out and not shortened, since part of a secret could not be masked.
fn refusal(text: &str, place: &str, allowed: &str) -> String {
    let shown = if text.chars().count() <= SHOWN_CHARS { format!(" {text:?}") } else { String::new() };
    format!("the outside text{shown} cannot be bound {place}, and only {allowed} can be pasted there safely")
}
