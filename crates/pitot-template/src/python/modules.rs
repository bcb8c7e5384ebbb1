//! Airflow's `macros`, and the Python modules below it.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Object, ObjectRepr};
use minijinja::{State, Value};
use uuid::Uuid;

use super::args::{bind, within};
use super::{Result, fail, json, print};
use crate::dates::{self, Moment, Relative, Span, Weekday, Zone};

type Function = fn(&State, &[Value]) -> Result<Value>;

/// Each function by its path below `macros`.
const FUNCTIONS: [(&str, Function); 27] = [
    ("ds_add", ds_add),
    ("ds_format", ds_format),
    ("datetime_diff_for_humans", diff_for_humans),
    ("datetime", |_, args| Moment::construct(args).map(Value::from)),
    ("datetime.now", now),
    ("datetime.utcnow", now),
    ("datetime.today", now),
    ("datetime.strptime", strptime),
    ("datetime.strftime", strftime),
    ("datetime.fromisoformat", parse),
    ("datetime.fromtimestamp", from_timestamp),
    ("datetime.utcfromtimestamp", from_timestamp),
    ("datetime.combine", combine),
    ("timedelta", |_, args| Span::construct(args).map(Value::from_object)),
    ("dateutil.relativedelta.relativedelta", |_, args| Relative::construct(args).map(Value::from_object)),
    ("dateutil.parser.parse", parse),
    ("dateutil.parser.isoparse", parse),
    ("dateutil.tz.gettz", |_, args| Zone::from_arg(&bind(args, ["name"])?[0]).map(Value::from_object)),
    ("dateutil.tz.tzutc", |_, _| Ok(Value::from_object(Zone::UTC))),
    ("json.dumps", |state, args| json::dumps(state, args).map(Value::from)),
    ("json.loads", |_, args| json::loads(bind(args, ["s"])?[0].text()?)),
    ("uuid.uuid1", |_, _| Ok(Value::from_object(Id(Uuid::new_v4())))),
    ("uuid.uuid4", |_, _| Ok(Value::from_object(Id(Uuid::new_v4())))),
    ("time.time", |state, _| Ok(dates::now(state).timestamp().into())),
    ("time.time_ns", |state, _| Ok((i128::from(dates::now(state).micros()) * 1000).into())),
    ("time.strftime", |state, args| Ok(dates::strftime(dates::now(state), bind(args, ["format"])?[0].text()?).into())),
    ("random", |_, _| Ok(fastrand::f64().into())),
];

/// A module, class or function, by its path below `macros`.
#[derive(Debug)]
pub struct Module(&'static str);

impl Module {
    pub fn root() -> Value {
        Value::from_object(Self(""))
    }
}

impl Object for Module {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let key = key.as_str()?;
        let member = FUNCTIONS.iter().find_map(|(path, _)| {
            let below = if self.0.is_empty() { path } else { path.strip_prefix(self.0)?.strip_prefix('.')? };
            let rest = below.strip_prefix(key).filter(|rest| rest.is_empty() || rest.starts_with('.'))?;
            Some(Value::from_object(Self(&path[..path.len() - rest.len()])))
        });
        member.or_else(|| match (self.0, key) {
            ("dateutil.relativedelta", _) => Weekday::named(key).map(Value::from_object),
            ("dateutil.tz", "UTC") => Some(Value::from_object(Zone::UTC)),
            ("datetime", "min") => Moment::construct(&[1.into(), 1.into(), 1.into()]).ok().map(Value::from),
            _ => None,
        })
    }

    fn call(self: &Arc<Self>, state: &mut State, args: &[Value]) -> Result<Value> {
        match FUNCTIONS.iter().find(|(path, _)| *path == self.0) {
            Some((path, function)) => function(state, args).map_err(within(path)),
            None => Err(fail(format!("`macros.{}` is a module, not a function", self.0))),
        }
    }

    fn call_method(self: &Arc<Self>, state: &mut State, method: &str, args: &[Value]) -> Result<Value> {
        let dot = if self.0.is_empty() { "" } else { "." };
        let member = self.get_value_by_str(method);
        member.ok_or_else(|| fail(format!("`macros{dot}{}.{method}` is undefined", self.0)))?.call(state, args)
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<macros.{}>", self.0)
    }
}

fn ds_add(state: &State, args: &[Value]) -> Result<Value> {
    let [day, days] = bind(args, ["ds", "days"])?;
    let day = print::text(state, day.value()?)?;
    if !days.value()?.is_true() {
        return Ok(day.into());
    }
    let days = days.number()?;
    let moved = dates::strptime(&day, "%Y-%m-%d")?.after(Span::from_seconds(days * 86_400.0)?.micros)?;
    Ok(moved.ds().into())
}

fn ds_format(state: &State, args: &[Value]) -> Result<Value> {
    let [day, input, output] = bind(args, ["ds", "input_format", "output_format"])?;
    Ok(dates::strftime(dates::strptime(&print::text(state, day.value()?)?, input.text()?)?, output.text()?).into())
}

fn diff_for_humans(state: &State, args: &[Value]) -> Result<Value> {
    let [moment, since] = bind(args, ["dt", "since"])?;
    dates::for_humans(state, Moment::from_arg(&moment)?, since.optional(Moment::from_arg)?, false).map(Value::from)
}

/// Without a zone, Python gives a naive time. Pitot's local time is UTC.
fn seen_from(moment: Moment, zone: Option<Zone>) -> Result<Value> {
    Ok(zone.map_or(Ok(moment.naive()), |zone| moment.in_zone(zone))?.into())
}

fn now(state: &State, args: &[Value]) -> Result<Value> {
    seen_from(dates::now(state), bind(args, ["tz"])?[0].optional(Zone::from_arg)?)
}

fn from_timestamp(_: &State, args: &[Value]) -> Result<Value> {
    let [seconds, zone] = bind(args, ["timestamp", "tz"])?;
    let moment = Moment::utc(chrono::DateTime::UNIX_EPOCH).after(Span::from_seconds(seconds.number()?)?.micros)?;
    seen_from(moment, zone.optional(Zone::from_arg)?)
}

fn strptime(_: &State, args: &[Value]) -> Result<Value> {
    let [text, format] = bind(args, ["date_string", "format"])?;
    dates::strptime(text.text()?, format.text()?).map(Value::from)
}

fn strftime(_: &State, args: &[Value]) -> Result<Value> {
    let [moment, format] = bind(args, ["date", "format"])?;
    Ok(dates::strftime(Moment::from_arg(&moment)?, format.text()?).into())
}

fn parse(_: &State, args: &[Value]) -> Result<Value> {
    let [text, day_first] = bind(args, ["timestr", "dayfirst"])?;
    dates::parse(text.text()?, day_first.flag_or(false)).map(Value::from)
}

fn combine(_: &State, args: &[Value]) -> Result<Value> {
    let [date, time, zone] = bind(args, ["date", "time", "tzinfo"])?;
    let local = Moment::from_arg(&date)?.local.date().and_time(Moment::from_arg(&time)?.local.time());
    Moment::new(local, zone.optional(Zone::from_arg)?, false).map(Value::from)
}

#[derive(Debug)]
struct Id(Uuid);

impl Object for Id {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        (key.as_str()? == "hex").then(|| self.0.simple().to_string().into())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}
