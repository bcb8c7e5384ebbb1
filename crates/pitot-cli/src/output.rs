//! Prints results, for people or as JSON.

use std::io::Write;

use anyhow::Result;
use pitot_core::time::Time;
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` as JSON, or else the text that `describe` makes of it.
    pub fn print<T: Serialize>(self, value: &T, describe: impl FnOnce(&T) -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string_pretty(value)? } else { printable(&describe(value)) };
        Ok(writeln!(std::io::stdout(), "{}", text.trim_end())?)
    }

    /// `nothing` is said in place of an empty table.
    pub fn table<T: Serialize, const N: usize>(
        self,
        items: &[T],
        nothing: &str,
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        self.print(
            &items,
            |items| if items.is_empty() { nothing.to_owned() } else { table(header, items.iter().map(row)) },
        )
    }
}

pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(header)
        .add_rows(rows.map(|row| row.map(|cell| one_line(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Outside text must not drive the terminal, so control characters other than line breaks and tabs are spelt out.
pub fn printable(text: &str) -> String {
    escaped(text, |character| character.is_control() && !['\n', '\t'].contains(&character))
}

pub fn one_line(text: &str) -> String {
    escaped(text, char::is_control)
}

fn escaped(text: &str, is_unsafe: impl Fn(char) -> bool) -> String {
    text.chars().fold(String::new(), |mut safe, character| {
        if is_unsafe(character) {
            safe.extend(character.escape_debug())
        } else {
            safe.push(character)
        }
        safe
    })
}

/// An error and its causes, less those that an outer message already quotes.
pub fn with_causes(error: &anyhow::Error) -> String {
    error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |text, cause| match text.contains(&cause) {
        true => text,
        false => format!("{text}: {cause}"),
    })
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// To the second, in UTC.
pub fn when(time: impl Into<Option<Time>>) -> String {
    or_dash(time.into().map(|time| time.format("%Y-%m-%dT%H:%M:%SZ")))
}

/// How long something took, or has taken so far.
pub fn took(start: Option<Time>, end: Option<Time>) -> String {
    let span = start.map(|start| pitot_core::time::between(start, end.unwrap_or_else(pitot_core::time::now)));
    let rounded =
        span.map(|span| if span.as_secs() < 10 { span } else { std::time::Duration::from_secs(span.as_secs()) });
    or_dash(rounded.map(pitot_core::time::show_duration))
}

/// `1 run`, `2 runs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
