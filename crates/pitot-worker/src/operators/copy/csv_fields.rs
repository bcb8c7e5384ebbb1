//! Splits a CSV record into its fields.
//!
//! The `csv` crates read `"a"b` as `ab` and cannot report that they dropped the quotes, so they are not used.

use std::fmt;

const COMMON_DELIMITERS: [char; 4] = [';', '\t', '|', ','];

/// Collects the fields of one record from its lines.
pub struct Splitter {
    delimiter: u8,
    state: State,
    finished: Vec<Vec<u8>>,
    field: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    FieldStart,
    /// A quote in a field that did not start with one is an ordinary character.
    Unquoted,
    Quoted,
    /// The last byte was a quote that either closed the field or was the first of a doubled pair.
    AfterQuote,
}

/// A quote within a quoted field that is neither doubled nor the field's end.
pub struct StrayQuote {
    /// The position of the field in its record, from 1.
    field: usize,
    /// The byte after the quote.
    follower: u8,
}

impl Splitter {
    pub fn new(delimiter: u8) -> Self {
        Self { delimiter, state: State::FieldStart, finished: Vec::new(), field: Vec::new() }
    }

    /// Adds one line of the file, with its line break.
    pub fn push_line(&mut self, line: &[u8]) -> Result<(), StrayQuote> {
        let content = line.strip_suffix(b"\n").unwrap_or(line);
        let content = content.strip_suffix(b"\r").unwrap_or(content);
        for &byte in content {
            self.state = match (self.state, byte) {
                (State::Quoted, b'"') => State::AfterQuote,
                (State::Quoted, _) | (State::AfterQuote, b'"') => {
                    self.field.push(byte);
                    State::Quoted
                }
                (State::FieldStart, b'"') => State::Quoted,
                _ if byte == self.delimiter => {
                    self.finished.push(std::mem::take(&mut self.field));
                    State::FieldStart
                }
                (State::AfterQuote, _) => return Err(StrayQuote { field: self.finished.len() + 1, follower: byte }),
                (State::FieldStart | State::Unquoted, _) => {
                    self.field.push(byte);
                    State::Unquoted
                }
            };
        }
        if self.is_in_quotes() {
            self.field.extend_from_slice(&line[content.len()..]);
        }
        Ok(())
    }

    /// Whether the record goes on in the next line.
    pub fn is_in_quotes(&self) -> bool {
        self.state == State::Quoted
    }

    pub fn into_fields(mut self) -> Vec<Vec<u8>> {
        self.finished.push(self.field);
        self.finished
    }
}

impl fmt::Display for StrayQuote {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let advice = delimiter_advice(|delimiter| delimiter == char::from(self.follower));
        let advice = advice.as_deref().unwrap_or("within quotes, write a quote twice");
        write!(out, "field {} has text after its closing quote; {advice}", self.field)
    }
}

/// Names the setting to try, if `is_likely` holds for one of the common delimiters.
pub fn delimiter_advice(is_likely: impl Fn(char) -> bool) -> Option<String> {
    let other = COMMON_DELIMITERS.into_iter().find(|&other| is_likely(other))?.to_string();
    Some(format!("if {other:?} separates the fields, set `delimiter: {other:?}` in `from`"))
}
