//! Prints results, for people or as JSON.

use std::io::{ErrorKind, IsTerminal, Write};

use anyhow::Result;
use console::Style;
use pitot_model::time::Time;
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` as JSON, or else the text that `describe` makes of it. A reader that has gone is no error, so
    /// that the command still exits with the code of its own outcome.
    pub fn print<T: Serialize>(self, value: &T, describe: impl FnOnce(&T) -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string_pretty(value)? } else { painted(&printable(&describe(value))) };
        match writeln!(std::io::stdout(), "{}", text.trim_end()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }

    /// Prints `items` as JSON or as a table. In place of an empty table, it prints `nothing`.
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

/// Formats a table. Empty columns are left out on a terminal, where room is short and no script counts columns.
pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = comfy_table::Table::new();
    let rows = Vec::from_iter(rows);
    let is_empty = |column: usize| !rows.is_empty() && rows.iter().all(|row| matches!(&*row[column], "" | "-"));
    let columns = Vec::from_iter((0..N).filter(|&column| !is_empty(column) || !std::io::stdout().is_terminal()));
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(Vec::from_iter(columns.iter().map(|&column| header[column])))
        .add_rows(rows.iter().map(|row| Vec::from_iter(columns.iter().map(|&column| one_line(&row[column])))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Returns the colour of a state, which shows only on a terminal that takes colour.
pub fn state_style(state: &str) -> Style {
    match state {
        "success" => Style::new().green(),
        "failed" | "upstream_failed" | "missing" => Style::new().red(),
        "running" | "queued" | "scheduled" => Style::new().cyan(),
        "deferred" | "up_for_reschedule" => Style::new().magenta(),
        "up_for_retry" | "paused" => Style::new().yellow(),
        "skipped" | "none" | "removed" => Style::new().dim(),
        _ => Style::new(),
    }
}

/// Colours the cells of tables that are states. This comes last, since [`printable`] would spell the colours out.
fn painted(text: &str) -> String {
    let paint = |cell: &str| state_style(cell.trim()).apply_to(cell).to_string();
    text.split_inclusive('\n').flat_map(|line| line.split_inclusive("  ")).map(paint).collect()
}

/// Escapes control characters other than line breaks and tabs, so that outside text cannot drive the terminal.
pub fn printable(text: &str) -> String {
    escaped(text, |character| character.is_control() && !['\n', '\t'].contains(&character))
}

pub fn one_line(text: &str) -> String {
    escaped(text, char::is_control)
}

fn escaped(text: &str, is_unsafe: impl Fn(char) -> bool) -> String {
    let mut safe = String::new();
    for character in text.chars() {
        if is_unsafe(character) {
            safe.extend(character.escape_debug());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// An error and its causes, less those that an outer message already quotes.
pub fn with_causes(error: &anyhow::Error) -> String {
    let mut text = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// Formats a time to the second, in UTC.
pub fn when(time: impl Into<Option<Time>>) -> String {
    or_dash(time.into().map(|time| time.format("%Y-%m-%dT%H:%M:%SZ")))
}

/// How long something took, or has taken so far.
pub fn took(start: Option<Time>, end: Option<Time>) -> String {
    let span = start.map(|start| pitot_model::time::between(start, end.unwrap_or_else(pitot_model::time::now)));
    let rounded =
        span.map(|span| if span.as_secs() < 10 { span } else { std::time::Duration::from_secs(span.as_secs()) });
    or_dash(rounded.map(pitot_model::time::show_duration))
}

/// Formats a number with its noun, as in `1 run` and `2 runs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
