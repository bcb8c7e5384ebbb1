//! Reads `rollup`, which makes one run of a whole day, week or month.

use chrono_tz::Tz;
use pitot_model::definition::{AtCutoff, Condition, Cutoff};
use pitot_model::rollup::{PeriodKind, Rollup};
use serde_json::{Value, json};

use crate::read::{Field, Fields};
use crate::report::Diagnostic;
use crate::schema::{Definitions, Key, Keys, Shape, Type};

const ROLLUP: Shape = Shape::new("rollup", &[Keys::List(ROLLUP_KEYS)]);
const ROLLUP_KEYS: &[Key] = &[
    Key::new("period", PERIOD, "What one run is for: a `day`, `week` or `month` in the DAG's `timezone`.").required(),
    Key::new("cutoff", Type::Duration, "How long after a period's end to wait for what it lacks."),
    Key::new(
        "at_cutoff",
        Type::choice::<AtCutoff>("atCutoff"),
        "`fail` the run (default), `run` with what has come, or `skip` every task.",
    ),
];
const PERIOD: Type = Type::choice::<PeriodKind>("period");

pub fn schema(definitions: &mut Definitions) -> Value {
    let mapping = definitions.schema_of(Type::Mapping(&ROLLUP));
    let period = definitions.schema_of(PERIOD);
    json!({"if": {"type": "object"}, "then": mapping, "else": period})
}

/// `triggered_by` is the DAG's condition, unless that is absent or has an error.
pub fn read(field: Field, dag: &Fields, triggered_by: Option<&Condition>, timezone: Tz) -> Option<Rollup> {
    if dag.get("triggered_by").is_none() {
        dag.refuse_without("triggered_by", &["rollup"]);
    }
    if triggered_by.is_some_and(has_alternatives) {
        let help = "join the datasets with `&`, or have their producers publish to one dataset";
        field.key_error(Diagnostic::new("`rollup` cannot go with `|` in `triggered_by`").help(help));
    }
    let (period, cutoff) = if field.is_mapping() { period_and_cutoff(field)? } else { (field.choice()?, None) };
    Some(Rollup { period, timezone: timezone.into(), cutoff, airflow_keys: None })
}

fn period_and_cutoff(field: Field) -> Option<(PeriodKind, Option<Cutoff>)> {
    let fields = field.mapping(&ROLLUP);
    fields.need(&["period"]);
    let period = fields.optional("period", Field::choice);
    let then = fields.or_default("at_cutoff", Field::choice);
    let cutoff = fields.optional("cutoff", Field::duration).map(|after| Cutoff { after, then });
    if fields.get("cutoff").is_none() {
        fields.refuse_without("cutoff", &["at_cutoff"]);
    }
    Some((period?, cutoff))
}

/// With `|`, it would be unclear whether one dataset must have the whole period, or each hour may come from either.
fn has_alternatives(condition: &Condition) -> bool {
    match condition {
        Condition::Dataset(_) => false,
        Condition::All(parts) => parts.iter().any(has_alternatives),
        Condition::Any(_) => true,
    }
}
