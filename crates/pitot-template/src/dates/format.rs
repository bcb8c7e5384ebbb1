//! Python's `strftime` and pendulum's `format`, in English.

use std::fmt::Write;

use chrono::Datelike;

use super::{Moment, SECOND, Zone};

pub fn strftime(moment: Moment, format: &str) -> String {
    let mut out = String::new();
    let mut rest = format;
    while let Some((before, directive)) = rest.split_once('%') {
        out.push_str(before);
        let (flag, after) = directive.split_at(usize::from(directive.starts_with(['-', '_', '0', '^', ':'])));
        let (letter, after) = after.split_at(after.chars().next().map_or(0, char::len_utf8));
        match convert(moment, flag, letter) {
            Some(text) => out.push_str(&text),
            None => out.extend(["%", flag, letter]),
        }
        rest = after;
    }
    out + rest
}

fn convert(moment: Moment, flag: &str, letter: &str) -> Option<String> {
    Some(match (flag, letter) {
        ("^", _) => convert(moment, "", letter)?.to_uppercase(),
        (_, "f") => format!("{:06}", moment.microsecond()),
        (_, "z") => moment.offset_text(if flag == ":" { ":" } else { "" }),
        (_, "Z") => moment.zone_abbreviation().unwrap_or_default(),
        (_, "s") => moment.micros().div_euclid(SECOND).to_string(),
        // chrono knows `%q` and `%v`, but Python does not.
        (_, "q" | "v") => return None,
        _ => {
            let mut text = String::new();
            write!(text, "{}", moment.local.format(&format!("%{flag}{letter}"))).ok()?;
            text
        }
    })
}

/// Each of pendulum's tokens that has a directive in `strftime`. A token comes before any that it starts with.
const TOKENS: [(&str, &str); 33] = [
    ("YYYY", "%-Y"),
    ("YY", "%y"),
    ("Y", "%-Y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("M", "%-m"),
    ("DDDD", "%j"),
    ("DDD", "%-j"),
    ("DD", "%d"),
    ("D", "%-d"),
    ("dddd", "%A"),
    ("ddd", "%a"),
    ("d", "%w"),
    ("E", "%u"),
    ("HH", "%H"),
    ("H", "%-H"),
    ("hh", "%I"),
    ("h", "%-I"),
    ("mm", "%M"),
    ("m", "%-M"),
    ("ss", "%S"),
    ("s", "%-S"),
    ("A", "%p"),
    ("X", "%s"),
    ("ZZ", "%z"),
    ("Z", "%:z"),
    ("LTS", "%-I:%M:%S %p"),
    ("LT", "%-I:%M %p"),
    ("LLLL", "%A, %B %-d, %-Y %-I:%M %p"),
    ("LLL", "%B %-d, %-Y %-I:%M %p"),
    ("LL", "%B %-d, %-Y"),
    ("L", "%m/%d/%-Y"),
];

pub fn pendulum(moment: Moment, format: &str) -> String {
    let mut out = String::new();
    let mut rest = format;
    while let Some(first) = rest.chars().next() {
        let (length, text) = escaped(rest)
            .or_else(|| computed(moment, rest))
            .or_else(|| {
                let (token, directive) = TOKENS.iter().find(|(token, _)| rest.starts_with(token))?;
                Some((token.len(), strftime(moment, directive)))
            })
            .unwrap_or_else(|| (first.len_utf8(), first.into()));
        out.push_str(&text);
        rest = &rest[length..];
    }
    out
}

/// Returns the length and content of `[text]` or `\c` at the start of `rest`.
fn escaped(rest: &str) -> Option<(usize, String)> {
    if let Some(character) = rest.strip_prefix('\\').and_then(|rest| rest.chars().next()) {
        return Some((1 + character.len_utf8(), character.into()));
    }
    let (text, _) = rest.strip_prefix('[')?.split('[').next()?.rsplit_once(']')?;
    Some((text.len() + 2, text.to_owned()))
}

/// Returns the length and value of a token at the start of `rest` that `strftime` has no directive for.
fn computed(moment: Moment, rest: &str) -> Option<(usize, String)> {
    let local = moment.local;
    let weekday = moment.local.weekday().num_days_from_sunday();
    let ordinals = [
        ("DDDo", local.ordinal()),
        ("Do", local.day()),
        ("do", weekday),
        ("eo", weekday + 1),
        ("Mo", local.month()),
        ("Qo", local.quarter()),
        ("wo", local.iso_week().week()),
    ];
    if let Some((token, number)) = ordinals.into_iter().find(|(token, _)| rest.starts_with(token)) {
        let suffix = ["th", "st", "nd", "rd"].get(number as usize % 10).filter(|_| number / 10 % 10 != 1);
        return Some((token.len(), format!("{number}{}", suffix.unwrap_or(&"th"))));
    }
    let digits = rest.bytes().take(6).take_while(|byte| *byte == b'S').count();
    Some(match rest.as_bytes() {
        [b'S', ..] => (digits, format!("{:06}", moment.microsecond())[..digits].to_owned()),
        [b'd', b'd', rest @ ..] if rest.first() != Some(&b'd') => (2, strftime(moment, "%a")[..2].to_owned()),
        [b'z', b'z', ..] => (2, moment.zone_abbreviation().unwrap_or_default()),
        [b'z', ..] => (1, moment.zone.map(Zone::name).unwrap_or_default()),
        [b'x', ..] => (1, moment.micros().div_euclid(1000).to_string()),
        [b'Q', ..] => (1, local.quarter().to_string()),
        [b'e', ..] => (1, weekday.to_string()),
        _ => return None,
    })
}

/// Pendulum's `to_<name>_string()`.
pub fn named(moment: Moment, name: &str) -> Option<String> {
    let format = match name {
        "iso8601" if moment.zone == Some(Zone::UTC) => return Some(moment.isoformat().replace("+00:00", "Z")),
        "iso8601" | "rfc3339" => return Some(moment.isoformat()),
        "date" => "%Y-%m-%d",
        "time" => "%H:%M:%S",
        "datetime" => "%Y-%m-%d %H:%M:%S",
        "formatted_date" => "%b %d, %Y",
        "day_datetime" => "%a, %b %-d, %Y %-I:%M %p",
        "atom" | "w3c" => "%Y-%m-%dT%H:%M:%S%:z",
        "cookie" => "%A, %d-%b-%Y %H:%M:%S %Z",
        "rfc850" => "%A, %d-%b-%y %H:%M:%S %Z",
        "rfc822" | "rfc1036" => "%a, %d %b %y %H:%M:%S %z",
        "rfc1123" | "rfc2822" | "rss" => "%a, %d %b %Y %H:%M:%S %z",
        _ => return None,
    };
    Some(strftime(moment, format))
}
