//! `'%02d' % x` and `'{:02d}'.format(x)`. Fields are picked here, so that dates, `!r` and limits work as they should.

use minijinja::formatting::{FormatStyle, format};
use minijinja::value::ValueKind;
use minijinja::{State, Value};

use super::args::split;
use super::print::{repr, text};
use super::{Result, defined, excerpt, fail, items, reserve, too_long};
use crate::dates::{self, Moment};
use crate::limits;

pub fn percent(state: &State, layout: &str, values: &Value) -> Result<String> {
    let mut positional = if values.is_tuple() { items(values)? } else { vec![values.clone()] }.into_iter();
    let mut out = String::new();
    let mut rest = layout;
    while let Some((before, field)) = rest.split_once('%') {
        out.push_str(before);
        let (key, field) = match field.strip_prefix('(').and_then(|field| field.split_once(')')) {
            Some((key, field)) => (Some(key), field),
            None => (None, field),
        };
        let kind = field.char_indices().find(|(_, character)| !"#0123456789-+ .".contains(*character));
        let (end, kind) = kind.ok_or_else(|| fail("the format ends in `%`; write `%%` for a percent sign"))?;
        rest = &field[end + kind.len_utf8()..];
        if kind == '%' {
            out.push('%');
            continue;
        }
        let value = match key {
            Some(key) => present(values.get_attr(key)?, key)?,
            None => positional.next().ok_or_else(|| fail("the format has more fields than values"))?,
        };
        let (kind, value) = match kind {
            's' => ('s', text(state, &value)?.into()),
            'r' => ('s', repr(state, &value)?.into()),
            'd' | 'i' if value.is_number() => ('d', Value::from(whole(&value)?)),
            _ => (kind, value),
        };
        append(state, &mut out, FormatStyle::Printf, &format!("%{}{kind}", &field[..end]), value)?;
    }
    match positional.next() {
        Some(_) if values.kind() != ValueKind::Map => Err(fail("the format has fewer fields than values")),
        _ => Ok(out + rest),
    }
}

fn whole(number: &Value) -> Result<i128> {
    i128::try_from(number.clone()).or_else(|_| Ok(f64::try_from(number.clone())? as i128))
}

pub fn braces(state: &State, layout: &str, args: &[Value]) -> Result<String> {
    let mut out = String::new();
    let mut rest = layout;
    let mut automatic = 0..;
    while let Some(start) = rest.find(['{', '}']) {
        out.push_str(&rest[..start]);
        rest = &rest[start..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            out.push_str(&rest[..1]);
            rest = &rest[2..];
            continue;
        }
        let field = rest.strip_prefix('{').and_then(|field| field.split_once('}'));
        let (field, after) = field.ok_or_else(|| fail("a brace has no partner; double it to print it"))?;
        rest = after;
        let (name, spec) = field.split_once(':').unwrap_or((field, ""));
        let (name, conversion) = name.split_once('!').unwrap_or((name, ""));
        let value = pick(name, args, &mut automatic)?;
        let value = match (conversion, Moment::of(&value)) {
            ("r", _) => repr(state, &value)?.into(),
            ("", Some(moment)) if !spec.is_empty() => {
                out.push_str(&dates::strftime(moment, spec));
                continue;
            }
            ("", _) if !spec.is_empty() => value,
            _ => text(state, &value)?.into(),
        };
        append(state, &mut out, FormatStyle::StrFormat, &format!("{{:{spec}}}"), value)?;
    }
    Ok(out + rest)
}

/// Returns the value of a field such as `0`, `day.year` or `[key]`.
fn pick(name: &str, args: &[Value], automatic: &mut impl Iterator<Item = usize>) -> Result<Value> {
    let (positional, keywords) = split(args);
    let mut steps = name.split(['.', '[']).map(|step| step.trim_end_matches(']'));
    let first = steps.next().unwrap_or_default();
    let value = match if first.is_empty() { automatic.next() } else { first.parse().ok() } {
        Some(index) => positional.get(index).cloned().ok_or_else(|| fail("the format has more fields than values"))?,
        None => present(keywords.map(|keywords| keywords.get_attr(first)).transpose()?.unwrap_or_default(), first)?,
    };
    steps.try_fold(value, |value, step| {
        present(value.get_item(&step.parse::<i64>().map_or_else(|_| step.into(), Value::from))?, step)
    })
}

fn present(value: Value, field: &str) -> Result<Value> {
    if value.is_undefined() {
        Err(fail(format!("the format's field {} has no value", excerpt(field))))
    } else {
        Ok(value)
    }
}

fn append(state: &State, out: &mut String, style: FormatStyle, field: &str, value: Value) -> Result<()> {
    for width in field.split(|character: char| !character.is_ascii_digit()).filter(|digits| !digits.is_empty()) {
        reserve(state, width.parse().unwrap_or(usize::MAX))?;
    }
    defined(&value)?;
    out.push_str(&format(style, field, &[value])?);
    if out.len() > limits::OUTPUT_BYTES { Err(too_long()) } else { Ok(()) }
}
