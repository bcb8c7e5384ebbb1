//! Lists and dicts that a template changes, as in `{% do columns.append(name) %}`.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{ErrorKind, State, Value};

use super::args::{bind, within};
use super::operators::like;
use super::{Result, deeper, defined, fail, items, pairs};

/// The methods that change their list or dict.
pub const METHODS: [&str; 10] =
    ["append", "extend", "insert", "pop", "remove", "sort", "reverse", "clear", "update", "setdefault"];

/// Returns a changeable copy of a list or dict, and any other value as it is.
pub fn mutable(state: &State, value: &Value) -> Result<Value> {
    let value = snapshot(state, value, 0)?;
    Ok(match value.kind() {
        ValueKind::Seq if !value.is_tuple() => Value::from_object(List(Mutex::new(items(&value)?))),
        ValueKind::Map => Value::from_object(Dict(Mutex::new(value))),
        _ => value,
    })
}

/// Whatever is stored is copied first, so that nothing can come to hold itself or grow deeper without end.
pub fn snapshot(state: &State, value: &Value, depth: usize) -> Result<Value> {
    state.consume_fuel(1)?;
    let copy = |item: &Value| snapshot(state, item, deeper(depth)?);
    Ok(match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => like(value, items(value)?.iter().map(copy).collect::<Result<_>>()?),
        ValueKind::Map => {
            let entries = pairs(value).map(|(key, item)| Ok((copy(&key)?, copy(&item)?)));
            Value::from_pairs(entries.collect::<Result<Vec<_>>>()?)
        }
        _ => value.clone(),
    })
}

fn snapshots(state: &State, args: &[Value]) -> Result<Vec<Value>> {
    args.iter().map(|arg| if arg.is_kwargs() { Ok(arg.clone()) } else { snapshot(state, defined(arg)?, 0) }).collect()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug)]
struct List(Mutex<Vec<Value>>);

impl Object for List {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let index = key.as_usize()?;
        lock(&self.0).get(index).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(lock(&self.0).len())
    }

    fn call_method(self: &Arc<Self>, state: &mut State, method: &str, args: &[Value]) -> Result<Value> {
        if !METHODS.contains(&method) {
            return Err(ErrorKind::UnknownMethod.into());
        }
        let args = snapshots(state, args)?;
        change_list(state, &mut lock(&self.0), method, &args).map_err(within(method))
    }
}

fn change_list(state: &State, list: &mut Vec<Value>, method: &str, args: &[Value]) -> Result<Value> {
    let length = list.len() as i64;
    let place = |index: i64| if index < 0 { index + length } else { index };
    state.consume_fuel(if matches!(method, "append" | "extend") { 0 } else { length as u64 })?;
    match (method, args) {
        ("append", [item]) if !item.is_kwargs() => list.push(item.clone()),
        ("extend", [more]) if !more.is_kwargs() => list.extend(items(more)?),
        ("insert", [_, item]) if !item.is_kwargs() => {
            list.insert(place(bind(args, ["index", "item"])?[0].int()?).clamp(0, length) as usize, item.clone());
        }
        ("pop", _) => {
            let index = Some(place(bind(args, ["index"])?[0].int_or(-1)?)).filter(|index| (0..length).contains(index));
            return Ok(list.remove(index.ok_or_else(|| fail("the list has no such index"))? as usize));
        }
        ("remove", [item]) if !item.is_kwargs() => {
            list.remove(list.iter().position(|held| held == item).ok_or_else(|| fail("the list has no such item"))?);
        }
        ("sort", _) if bind(args, ["reverse"])?[0].flag_or(false) => list.sort_by(|left, right| right.cmp(left)),
        ("sort", _) => list.sort(),
        ("reverse", []) => list.reverse(),
        ("clear", []) => list.clear(),
        _ => return Err(fail("a list has no such method with these arguments")),
    }
    Ok(().into())
}

#[derive(Debug)]
struct Dict(Mutex<Value>);

impl Dict {
    fn current(&self) -> Value {
        lock(&self.0).clone()
    }

    fn change(&self, state: &State, method: &str, args: &[Value]) -> Result<Value> {
        let mut entries: Vec<_> = pairs(&self.current()).collect();
        state.consume_fuel(entries.len() as u64)?;
        let args = args.iter().map(|arg| snapshot(state, defined(arg)?, 0)).collect::<Result<Vec<_>>>()?;
        let held = entries.iter().position(|(key, _)| Some(key) == args.first());
        let fallback = args.get(1).cloned().unwrap_or_else(|| ().into());
        let mut outcome = Value::from(());
        match (method, args.as_slice(), held) {
            ("update", ..) if args.iter().all(|arg| arg.kind() == ValueKind::Map) => {
                entries.extend(args.iter().flat_map(pairs));
            }
            ("pop", _, Some(index)) => outcome = entries.remove(index).1,
            ("pop", [_, _], None) => outcome = fallback,
            ("pop", ..) => return Err(fail("the dict has no such key")),
            ("setdefault", _, Some(index)) => outcome = entries[index].1.clone(),
            ("setdefault", [key, ..], None) => {
                entries.push((key.clone(), fallback.clone()));
                outcome = fallback;
            }
            ("clear", [], _) => entries.clear(),
            _ => return Err(fail("a dict has no such method with these arguments")),
        }
        *lock(&self.0) = Value::from_pairs(entries);
        Ok(outcome)
    }
}

impl Object for Dict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.current().as_object()?.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.current().as_object().map_or(Enumerator::Empty, |object| object.enumerate())
    }

    fn call_method(self: &Arc<Self>, state: &mut State, method: &str, args: &[Value]) -> Result<Value> {
        match METHODS.contains(&method) {
            true => self.change(state, method, args).map_err(within(method)),
            false => Err(ErrorKind::UnknownMethod.into()),
        }
    }
}
