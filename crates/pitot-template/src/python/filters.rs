//! Airflow's filters, and those of Jinja that minijinja lacks or has with other results.

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, State, Value};
use percent_encoding::utf8_percent_encode;

use super::args::{bind, split, within};
use super::operators::as_float;
use super::print::text;
use super::typed::Foreign;
use super::{Result, defined, excerpt, fail, format, items, json, methods, pairs, reserve};
use crate::dates::{DATE_FORMATS, Moment};
use crate::escape;

type Filter = fn(&State, &[Value]) -> Result<Value>;

const FILTERS: [(&str, Filter); 25] = [
    ("center", center),
    ("count", length),
    ("d", default),
    ("default", default),
    ("e", escape_html),
    ("escape", escape_html),
    ("float", float),
    ("forceescape", |state, args| Ok(Value::from_safe_string(escape::html(&only_text(state, args)?)))),
    ("format", percent_format),
    ("from_json", |_, args| json::loads(bind(args, ["value"])?[0].text()?)),
    ("int", int),
    ("join", join),
    ("length", length),
    ("lower", |state, args| Ok(keeping_safety(args, only_text(state, args)?.to_lowercase()))),
    ("need_text", need_text),
    ("random", random),
    ("replace", replace),
    ("safe", |state, args| only_text(state, args).map(Value::from_safe_string)),
    ("string", |state, args| only_text(state, args).map(Value::from)),
    ("tojson", |state, args| json::tojson(state, args).map(Value::from)),
    ("trim", trim),
    ("truncate", truncate),
    ("upper", |state, args| Ok(keeping_safety(args, only_text(state, args)?.to_uppercase()))),
    ("urlencode", urlencode),
    ("wordcount", wordcount),
];

pub fn add_to(environment: &mut Environment<'static>) {
    minijinja_contrib::add_to_environment(environment);
    for (name, filter) in FILTERS {
        environment.add_filter(name, move |state: &State, args: Rest<ValueOrKwargs>| {
            filter(state, &args.into_values()).map_err(within(name))
        });
    }
    for (name, date_format) in DATE_FORMATS {
        environment.add_filter(name, move |value: &Value| -> Result<Value> {
            let [date] = bind(std::slice::from_ref(value), ["value"])?;
            Ok(date.optional(Moment::from_arg).map_err(within(name))?.map(date_format).into())
        });
    }
}

/// Returns the names to suggest for a mistyped filter.
pub fn everyday<'a>() -> impl Iterator<Item = &'a str> {
    let builtin = ["first", "last", "list", "map", "round", "sort"];
    FILTERS.iter().map(|(name, _)| *name).chain(DATE_FORMATS.iter().map(|(name, _)| *name)).chain(builtin)
}

/// Returns the filtered value, which may be undefined, and the filter's own arguments.
fn subject(args: &[Value]) -> Result<(&Value, &[Value])> {
    args.split_first().ok_or_else(|| fail("needs a value"))
}

fn only_text(state: &State, args: &[Value]) -> Result<String> {
    let (value, args) = subject(args)?;
    bind(args, []).and_then(|[]| text(state, value))
}

/// Passes on another task's output as an argument that Airflow's operator can take only as a `str`.
fn need_text(state: &State, args: &[Value]) -> Result<Value> {
    let (value, _) = subject(args)?;
    if value.kind() == ValueKind::String {
        return Ok(value.clone());
    }
    let shown = excerpt(&text(state, value)?);
    Err(fail(format!("this argument must be a text, but the other task's output has another type: {shown}")))
}

/// Returns `result` as a value that is marked safe if the filtered value was.
fn keeping_safety(args: &[Value], result: String) -> Value {
    if args.first().is_some_and(Value::is_safe) { Value::from_safe_string(result) } else { result.into() }
}

fn trim(state: &State, args: &[Value]) -> Result<Value> {
    let (value, own) = subject(args)?;
    let [chars] = bind(own, ["chars"])?;
    let whole = text(state, value)?;
    let trimmed = match chars.optional(|chars| chars.text())? {
        Some(chars) => whole.trim_matches(|character: char| chars.contains(character)),
        None => whole.trim(),
    };
    Ok(keeping_safety(args, trimmed.to_owned()))
}

fn replace(state: &State, args: &[Value]) -> Result<Value> {
    let (value, own) = subject(args)?;
    let [old, new, count] = bind(own, ["old", "new", "count"])?;
    let whole = text(state, value)?;
    let old = text(state, old.value()?)?;
    let new = text(state, new.value()?)?;
    let count = usize::try_from(count.int_or(-1)?).unwrap_or(usize::MAX);
    let found = whole.matches(old.as_str()).take(count).count();
    reserve(state, (whole.len() - found * old.len()).saturating_add(found.saturating_mul(new.len())))?;
    Ok(whole.replacen(old.as_str(), &new, count).into())
}

fn center(state: &State, args: &[Value]) -> Result<Value> {
    let (value, args) = subject(args)?;
    methods::pad(state, &text(state, value)?, "center", args).map(Value::from)
}

fn default(_: &State, args: &[Value]) -> Result<Value> {
    let (value, args) = subject(args)?;
    let (positional, keywords) = split(args);
    let arg = |index: usize, name: &str| {
        positional.get(index).cloned().or_else(|| keywords?.as_object()?.get_value_by_str(name))
    };
    let replaced = value.is_undefined() || (arg(1, "boolean").is_some_and(|flag| flag.is_true()) && !value.is_true());
    Ok(if replaced { arg(0, "default_value").unwrap_or_else(|| "".into()) } else { value.clone() })
}

fn escape_html(state: &State, args: &[Value]) -> Result<Value> {
    match args {
        [value] if value.is_safe() => Ok(value.clone()),
        _ => Ok(Value::from_safe_string(escape::html(&only_text(state, args)?))),
    }
}

fn length(state: &State, args: &[Value]) -> Result<Value> {
    match subject(args)? {
        (value, _) if value.is_undefined() => text(state, value).map(|_| 0.into()),
        (value, _) => minijinja::filters::length(value).map(Value::from),
    }
}

fn read_float(value: &Value) -> Option<f64> {
    if let Some(foreign) = Foreign::of(value) {
        return foreign.text().ok()?.parse().ok();
    }
    as_float(value).or_else(|| value.as_str()?.trim().replace('_', "").parse().ok())
}

fn float(_: &State, args: &[Value]) -> Result<Value> {
    let [value, default] = bind(args, ["value", "default"])?;
    Ok(read_float(value.value()?).map(Value::from).or(default.passed().cloned()).unwrap_or_else(|| 0.0.into()))
}

fn int(_: &State, args: &[Value]) -> Result<Value> {
    let [value, default, base] = bind(args, ["value", "default", "base"])?;
    let value = value.value()?;
    let base = base.int_or(10)?.clamp(2, 36) as u32;
    let exact = value.as_str().and_then(|digits| {
        let digits = digits.trim().replace('_', "").to_lowercase();
        let prefix = [(2, "0b"), (8, "0o"), (16, "0x")].into_iter().find(|(of, _)| *of == base);
        i128::from_str_radix(prefix.and_then(|(_, prefix)| digits.strip_prefix(prefix)).unwrap_or(&digits), base).ok()
    });
    let whole = exact.or_else(|| i128::try_from(value.clone()).ok());
    let whole = whole.or_else(|| read_float(value).filter(|float| float.is_finite()).map(|float| float as i128));
    let whole = whole.map(|whole| i64::try_from(whole).map_or_else(|_| whole.into(), Value::from));
    Ok(whole.or(default.passed().cloned()).unwrap_or_else(|| 0.into()))
}

fn percent_format(state: &State, args: &[Value]) -> Result<Value> {
    let (layout, args) = subject(args)?;
    let values = match split(args) {
        (_, Some(keywords)) => keywords.clone(),
        (positional, None) => minijinja::value::Tuple::from(positional).into(),
    };
    format::percent(state, &text(state, layout)?, &values).map(Value::from)
}

fn join(state: &State, args: &[Value]) -> Result<Value> {
    let [list, separator, attribute] = bind(args, ["value", "d", "attribute"])?;
    let mut items = items(list.value()?)?;
    state.consume_fuel(items.len() as u64)?;
    for step in attribute.given().map(Value::to_string).iter().flat_map(|path| path.split('.')) {
        let key = step.parse::<i64>().map_or_else(|_| step.into(), Value::from);
        items = items.iter().map(|item| item.get_item(&key)).collect::<Result<_>>()?;
    }
    let separator = separator.given().map(|separator| text(state, separator)).transpose()?;
    methods::join(state, &separator.unwrap_or_default(), items).map(Value::from)
}

fn random(_: &State, args: &[Value]) -> Result<Value> {
    Ok(fastrand::choice(items(subject(args)?.0)?).unwrap_or_default())
}

fn truncate(state: &State, args: &[Value]) -> Result<Value> {
    let [value, length, killwords, end, leeway] = bind(args, ["s", "length", "killwords", "end", "leeway"])?;
    let whole = text(state, value.value()?)?;
    let length = length.size_or(255)?;
    let end = end.text_or("...")?;
    if whole.chars().count() <= length.saturating_add(leeway.size_or(5)?) {
        return Ok(whole.into());
    }
    let kept: String = whole.chars().take(length.saturating_sub(end.chars().count())).collect();
    let words = kept.rsplit_once(' ').filter(|_| !killwords.flag_or(false)).map_or(kept.as_str(), |(words, _)| words);
    Ok(format!("{words}{end}").into())
}

fn urlencode(state: &State, args: &[Value]) -> Result<Value> {
    let value = defined(subject(args)?.0)?;
    let entries: Vec<(Value, Value)> = match value.kind() {
        ValueKind::Map => pairs(value).collect(),
        ValueKind::Seq | ValueKind::Iterable => {
            let entry = |pair: &Value| Ok((pair.get_item_by_index(0)?, pair.get_item_by_index(1)?));
            items(value)?.iter().map(entry).collect::<Result<_>>()?
        }
        _ => return Ok(utf8_percent_encode(&text(state, value)?, escape::IN_PATH).to_string().into()),
    };
    let encode = |part: &Value| -> Result<String> {
        Ok(utf8_percent_encode(&text(state, part)?, escape::IN_QUERY).to_string().replace("%20", "+"))
    };
    let fields = entries.iter().map(|(key, item)| Ok(Value::from(format!("{}={}", encode(key)?, encode(item)?))));
    methods::join(state, "&", fields.collect::<Result<_>>()?).map(Value::from)
}

fn wordcount(state: &State, args: &[Value]) -> Result<Value> {
    let text = only_text(state, args)?;
    let words = text.split(|character: char| !character.is_alphanumeric() && character != '_');
    Ok(words.filter(|word| !word.is_empty()).count().into())
}
