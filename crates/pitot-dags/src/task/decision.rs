//! Reads `branch` and `short_circuit`.

use chrono::NaiveTime;
use pitot_model::definition::{Operator, Process, When};
use pitot_model::text::JsonTemplate;
use serde_json::{Value, json};

use super::ResolveTarget;
use super::operator::{self, OperatorKind};
use crate::read::{Field, Fields, parse_flag};
use crate::report::Diagnostic;
use crate::schema::{Definitions, Key, Keys, PLACEHOLDER, Shape, Type, merged, or_string};

pub const DECISION: Shape = Shape::new("decision", DECISION_GROUPS).overriding(decision_overrides);
const DECISION_GROUPS: &[Keys] = &[Keys::some_of::<OperatorKind>(INNER_KINDS), TIME_TESTS, OUTCOMES];
/// The operators whose output may decide.
const INNER_KINDS: &[&str] = &["bash", "exec", "python", "sql", "http"];
const TIME_TESTS: Keys = Keys::List(&[
    Key::new("weekday", Type::WEEKDAYS, "Holds on these days of the week."),
    Key::new(
        "day",
        Type::OneOrList(&Type::integer_between(-31, 31)),
        "Holds on these days of the month; -1 is the last.",
    ),
    Key::new("between", Type::Custom(between_schema), "Holds between two times of day, such as `[22:00, 06:00]`."),
    Key::new("not_before", Type::Text, "Holds from this date or instant."),
    Key::new("not_after", Type::Text, "Holds until this date or instant."),
]);
const OUTCOMES: Keys = Keys::List(&[
    Key::new("use", Type::Word(TESTED_TIMES), "The time that is tested. Default: now."),
    Key::new("then", Type::Texts, "The targets if the test holds; a flag for `short_circuit`."),
    Key::new("else", Type::Texts, "The targets if it does not; a flag for `short_circuit`."),
]);
const TESTED_TIMES: &[&str] = &["now", "logical_date"];

/// A decision may also be a target, a list of targets, a flag or a template, so any type of value passes.
fn decision_overrides() -> Value {
    json!({"type": null, "pattern": null, "patternErrorMessage": null})
}

fn between_schema(definitions: &mut Definitions) -> Value {
    let text = definitions.schema_of(Type::Text);
    merged(or_string("array", PLACEHOLDER, "Expected a list."), json!({"items": text, "minItems": 2, "maxItems": 2}))
}

pub fn branch(field: Field, process: &Process, resolve: ResolveTarget) -> Option<Operator> {
    let target = |name: Field| resolve(name).map(|id| Value::from(&*id));
    if !field.is_mapping() {
        let computed_or_target =
            |name: Field| if name.is_template() { name.json_template().map(|json| json.0) } else { target(name) };
        return one_or_list(field, computed_or_target).map(|value| Operator::Value(JsonTemplate(value)));
    }
    let fields = field.mapping(&DECISION);
    by_mapping(&fields, process, || {
        fields.need(&["then"]);
        ["then", "else"].map(|key| fields.or_default(key, |targets| one_or_list(targets, target)))
    })
}

pub fn short_circuit(field: Field, process: &Process) -> Option<Operator> {
    if field.is_mapping() {
        let fields = field.mapping(&DECISION);
        let outcome = |(key, default)| fields.optional(key, Field::flag).unwrap_or(default).into();
        return by_mapping(&fields, process, || [("then", true), ("else", false)].map(outcome));
    }
    let value = match field.node.text() {
        Some(text) if !field.is_template() => match parse_flag(text) {
            Some(flag) => JsonTemplate(flag.into()),
            None => return field.fail(field.mismatch("a template").help("put the expression in \"{{ … }}\"")),
        },
        _ => field.json_template()?,
    };
    Some(Operator::Value(value))
}

fn one_or_list(field: Field, read: impl Fn(Field) -> Option<Value>) -> Option<Value> {
    if field.is_list() { field.each(read).map(Value::Array) } else { read(field) }
}

/// Reads a decision that is a mapping: an operator, or a test of the date and time. `outcomes` reads `then` and `else`.
fn by_mapping(fields: &Fields, process: &Process, outcomes: impl FnOnce() -> [Value; 2]) -> Option<Operator> {
    if let Some(inner) = fields.at_most_one(INNER_KINDS) {
        for other in fields.iter().filter(|field| !INNER_KINDS.contains(&field.key)) {
            let message = format!("{} cannot go with {}, whose output decides", other.name(), inner.name());
            other.key_error(Diagnostic::new(message).help("it belongs to a test of the date and time"));
        }
        return operator::read(inner.key.parse().ok()?, inner, process);
    }
    let forms: Vec<&str> = INNER_KINDS.iter().copied().chain(TIME_TESTS.names()).collect();
    fields.need(&forms);
    TIME_TESTS.names().find_map(|key| fields.get(key))?;
    let [then, otherwise] = outcomes();
    Some(Operator::When(When {
        use_logical_date: fields.optional("use", |base| base.word(TESTED_TIMES)) == Some("logical_date"),
        weekdays: fields.or_default("weekday", Field::weekdays),
        days: fields.or_default("day", |days| days.at_least_one(day)),
        between: fields.optional("between", between),
        not_before: fields.optional("not_before", Field::instant_template),
        not_after: fields.optional("not_after", Field::instant_template),
        then,
        otherwise,
    }))
}

fn day(field: Field) -> Option<i8> {
    let is_day = |day: &i8| matches!(day, -31..=-1 | 1..=31);
    field.parsed("a day of the month, from 1 to 31, or -1 for the last", |text| text.parse().ok().filter(is_day))
}

fn between(field: Field) -> Option<(NaiveTime, NaiveTime)> {
    match field.each(Field::clock)?[..] {
        [from, to] => Some((from, to)),
        _ => field.fail(Diagnostic::new("`between` must be two times of day").help("write it as [09:00, 17:00]")),
    }
}
