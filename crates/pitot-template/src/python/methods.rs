//! The methods of strings, lists and dicts that minijinja-contrib lacks, or has unlike Python.

use minijinja::value::ValueKind;
use minijinja::{ErrorKind, State, Value};
use minijinja_contrib::pycompat::unknown_method_callback;

use super::args::{bind, split, within};
use super::{Result, defined, excerpt, fail, format, items, mutable, print, reserve};

pub fn call(state: &mut State, value: &Value, method: &str, args: &[Value]) -> Result<Value> {
    let outcome = match (defined(value)?.as_str(), value.kind(), method) {
        (Some(text), ..) => on_text(state, text, method, args),
        (_, ValueKind::Seq | ValueKind::Iterable, "index") => position(value, args),
        (_, ValueKind::Seq | ValueKind::Map, "copy") => Ok(value.clone()),
        (_, ValueKind::Seq | ValueKind::Map, _) if mutable::METHODS.contains(&method) => {
            Err(fail("only a list or dict that `{% set %}` or `namespace()` named can be changed"))
        }
        _ => Err(ErrorKind::UnknownMethod.into()),
    };
    match outcome {
        Err(error) if error.kind() == ErrorKind::UnknownMethod => {
            // Only `get` has a use for an undefined argument: a default that is not needed.
            let (positional, _) = split(args);
            let required = if method == "get" { 1 } else { positional.len() };
            for arg in positional.iter().take(required) {
                defined(arg)?;
            }
            unknown_method_callback(state, value, method, args)
        }
        outcome => outcome.map_err(within(method)),
    }
}

fn position(list: &Value, args: &[Value]) -> Result<Value> {
    let [wanted] = bind(args, ["value"])?;
    let wanted = wanted.value()?;
    items(list)?
        .iter()
        .position(|item| item == wanted)
        .map(Value::from)
        .ok_or_else(|| fail("the list has no such item"))
}

fn on_text(state: &State, text: &str, method: &str, args: &[Value]) -> Result<Value> {
    Ok(match method {
        "format" => format::braces(state, text, args)?.into(),
        "zfill" | "ljust" | "rjust" | "center" => pad(state, text, method, args)?.into(),
        "split" | "rsplit" => split_text(text, method == "rsplit", args)?,
        "find" | "rfind" | "index" | "rindex" => find(text, method, args)?.into(),
        "join" => join(state, text, items(&super::iterable(state, bind(args, ["iterable"])?[0].value()?)?)?)?.into(),
        "partition" | "rpartition" => {
            let [separator] = bind(args, ["sep"])?;
            let separator = separator.text()?;
            match (method == "partition", text.split_once(separator), text.rsplit_once(separator)) {
                (true, Some((head, tail)), _) | (false, _, Some((head, tail))) => (head, separator, tail).into(),
                (true, ..) => (text, "", "").into(),
                (false, ..) => ("", "", text).into(),
            }
        }
        "removeprefix" => text.strip_prefix(bind(args, ["prefix"])?[0].text()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(bind(args, ["suffix"])?[0].text()?).unwrap_or(text).into(),
        "title" => title(text).into(),
        "istitle" => (text.chars().any(char::is_uppercase) && title(text) == text).into(),
        "casefold" => text.to_lowercase().replace('ß', "ss").into(),
        "swapcase" => text.chars().map(|letter| with_case(letter, letter.is_lowercase())).collect::<String>().into(),
        "isdecimal" => (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())).into(),
        "isidentifier" => {
            let starts_well = text.starts_with(|first: char| first.is_alphabetic() || first == '_');
            (starts_well && text.chars().all(|character| character.is_alphanumeric() || character == '_')).into()
        }
        _ => return Err(ErrorKind::UnknownMethod.into()),
    })
}

pub fn join(state: &State, separator: &str, items: Vec<Value>) -> Result<String> {
    let mut bytes = 0;
    let texts = items.iter().map(|item| {
        let text = print::text(state, item)?;
        bytes += text.len() + separator.len();
        if bytes > crate::limits::OUTPUT_BYTES + separator.len() { Err(super::too_long()) } else { Ok(text) }
    });
    Ok(texts.collect::<Result<Vec<_>>>()?.join(separator))
}

pub fn pad(state: &State, text: &str, method: &str, args: &[Value]) -> Result<String> {
    let [width, fill] = bind(args, ["width", "fillchar"])?;
    let width = width.size_or(80)?;
    let fill = fill.text_or(if method == "zfill" { "0" } else { " " })?;
    let lacking = width.saturating_sub(text.chars().count());
    reserve(state, lacking.saturating_mul(fill.len()))?;
    let before = match method {
        "ljust" => 0,
        "center" => lacking / 2 + (lacking & width & 1),
        _ => lacking,
    };
    let (sign, text) = text.split_at(usize::from(method == "zfill" && text.starts_with(['+', '-'])));
    Ok(format!("{sign}{}{text}{}", fill.repeat(before), fill.repeat(lacking - before)))
}

fn split_text(text: &str, from_right: bool, args: &[Value]) -> Result<Value> {
    let [separator, most] = bind(args, ["sep", "maxsplit"])?;
    let count = usize::try_from(most.int_or(-1)?).map_or(usize::MAX, |most| most + 1);
    let mut parts: Vec<&str> = match separator.optional(|separator| separator.text())? {
        Some("") => return Err(fail("the separator is empty")),
        Some(separator) if from_right => text.rsplitn(count, separator).collect(),
        Some(separator) => text.splitn(count, separator).collect(),
        None => words(text, from_right, count),
    };
    if from_right {
        parts.reverse();
    }
    Ok(parts.into_iter().collect())
}

fn words(mut rest: &str, from_right: bool, count: usize) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        rest = if from_right { rest.trim_end() } else { rest.trim_start() };
        let cut = match from_right {
            true => rest.rsplit_once(char::is_whitespace).map(|(rest, word)| (word, rest)),
            false => rest.split_once(char::is_whitespace),
        };
        let Some((word, remaining)) = cut.filter(|_| words.len() + 1 < count) else {
            words.extend((!rest.is_empty()).then_some(rest));
            return words;
        };
        words.push(word);
        rest = remaining;
    }
}

fn find(text: &str, method: &str, args: &[Value]) -> Result<i64> {
    let [wanted, start, end] = bind(args, ["sub", "start", "end"])?;
    let offset = |index: i64| {
        let index = if index < 0 { index.saturating_add(text.chars().count() as i64).max(0) } else { index };
        text.char_indices().nth(index as usize).map_or(text.len(), |(offset, _)| offset)
    };
    let wanted = wanted.text()?;
    let start = offset(start.int_or(0)?);
    let part = text.get(start..offset(end.int_or(i64::MAX)?)).unwrap_or_default();
    match if method.starts_with('r') { part.rfind(wanted) } else { part.find(wanted) } {
        Some(found) => Ok(text[..start + found].chars().count() as i64),
        None if method.ends_with("find") => Ok(-1),
        None => Err(fail(format!("the string does not hold {}", excerpt(wanted)))),
    }
}

fn title(text: &str) -> String {
    let previous = std::iter::once(' ').chain(text.chars());
    text.chars().zip(previous).map(|(letter, previous)| with_case(letter, !previous.is_alphabetic())).collect()
}

fn with_case(letter: char, upper: bool) -> String {
    if upper { letter.to_uppercase().collect() } else { letter.to_lowercase().collect() }
}
