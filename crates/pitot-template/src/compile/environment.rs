//! The filters, methods and limits that every template shares.

use std::sync::LazyLock;

use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, State, UndefinedBehavior, Value};

use crate::limits;
use crate::python::{self, Result, methods, mutable, operators, print};

/// The name under which a scope tells that the value of the template's one expression is wanted, and not its text.
pub const KEEPS_VALUE: &str = "__keeps_value";

pub static STRICT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    // Only in debug mode does an error name the undefined value.
    environment.set_debug(true);
    environment.remove_global("debug");
    environment.set_fuel(Some(limits::FUEL));
    environment.set_recursion_limit(limits::RECURSION);
    environment.set_unknown_method_callback(methods::call);
    python::filters::add_to(&mut environment);
    environment.add_filter("__compute", operators::compute);
    environment.add_filter("__compare", operators::compare);
    environment.add_filter("__chain", operators::chain);
    environment.add_filter("__negate", operators::negate);
    environment.add_filter("__iterable", python::iterable);
    environment.add_filter("__looped", python::looped);
    environment.add_filter("__mutable", mutable::mutable);
    environment.add_filter("__defined", |state: &State, value: &Value| match value.is_undefined() {
        true => print::text(state, value).map(|_| value.clone()),
        false => Ok(value.clone()),
    });
    environment.add_filter("__print", record);
    environment
});

/// The environment for conditions on a reply, in which a missing key is false.
pub static LENIENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = STRICT.clone();
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment.set_unknown_method_callback(|state, value, method, args| {
        match value.is_undefined() || value.is_none() {
            true => Ok(Value::UNDEFINED),
            false => methods::call(state, value, method, args),
        }
    });
    environment
});

#[derive(Default)]
pub struct Recorder {
    pub records: Vec<Printed>,
    bytes: usize,
}

pub struct Printed {
    pub text: String,
    /// The index of the site that printed the text, or `None` for the template's literal text.
    pub site: Option<usize>,
    pub value: Value,
}

/// Prints a value: into the final output if `direct`, or else into the block or macro result that is being gathered.
fn record(state: &mut State, value: &Value, site: Option<usize>, direct: bool) -> Result<Value> {
    let may_be_large =
        matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map | ValueKind::String);
    // A value that is handed on as it is may be as large as an output, which is more than a text may be.
    let text = if may_be_large && site.is_some() && state.lookup(KEEPS_VALUE).is_some_and(|flag| flag.is_true()) {
        python::json::check_size(value)?;
        String::new()
    } else {
        print::text(state, value)?
    };
    if !direct {
        return Ok(text.into());
    }
    let recorder = state.get_or_insert_extension_with(Recorder::default);
    recorder.bytes += text.len();
    recorder.records.push(Printed { text, site, value: value.clone() });
    if recorder.bytes > limits::OUTPUT_BYTES { Err(python::too_long()) } else { Ok("".into()) }
}
