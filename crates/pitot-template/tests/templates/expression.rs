//! Conditions on a reply.

use std::collections::HashSet;

use chrono::TimeDelta;
use pitot_model::text::is_truthy;
use pitot_template::Scope;
use serde_json::{Value, json};

use crate::fixture::{assert_all, object, run, scope, scope_of, with_key};

fn holds(scope: &Scope, source: &str, reply: &Value) -> bool {
    let expression = scope.expression(&source.into()).unwrap_or_else(|error| panic!("{source}: {error}"));
    let names = object(json!({"status": 200, "json": reply}));
    is_truthy(&expression.evaluate(&names).unwrap_or_else(|error| panic!("{source}: {error}")))
}

#[test]
fn a_condition_sees_the_run_and_the_reply() {
    let reply =
        json!({"day": "2024-02-29", "rows": 100, "at": "2024-03-01T00:00:00Z", "table": "raw.orders", "none": null});
    let cases = [
        ("json.day == '{{ ds }}' and status == 200", true),
        ("json.day == ds and json.day != macros.ds_add(ds, 1)", true),
        ("json.rows >= params.limit and json.rows < {{ params.limit }} + 1", true),
        ("json.at > logical_date and json.at == data_interval_end", true),
        ("macros.dateutil.parser.parse(json.at) - macros.timedelta(1) == logical_date", true),
        ("ds.startswith(json.day[:4]) and json.table in params.values()", true),
        ("json.missing", false),
        ("json.missing.deeper == 1 or nosuch", false),
        ("json.missing < 5 or json.none > 0 or json.missing + 1 > 0", false),
        ("json.missing | length > 0 or json.missing.startswith('a') or 'a' in json.missing", false),
        ("json.missing | int > 0", false),
        (
            "json.missing != 'running' or json.a.b not in ['x'] or 'x' not in json.missing or not json.missing == 1",
            false,
        ),
        ("json.missing != 1 or json.rows != 1 and json.none != 1 and json.table not in [ds]", true),
        ("not json.missing and json.missing is undefined and json.missing | default(1)", true),
    ];
    assert_all(cases.map(|(source, expected)| (source, holds(&scope(), source, &reply), expected)));
}

#[test]
fn outside_text_never_becomes_syntax() {
    for key in ["' or true or '", "\" or true or \"", "true", "a\\", "\n{{ 7*7 }}\0"] {
        for source in [
            "json == '{{ key }}'",
            "json == \"{{ key }}\"",
            "json == {{ key }}",
            "json == key",
            "'\\'' ~ json == '\\'{{ key }}'",
        ] {
            assert!(holds(&with_key(key), source, &json!(key)), "{source} with {key}");
            assert!(!holds(&with_key(key), source, &json!("other")), "{source} with {key}");
        }
    }
    assert!(holds(&with_key(json!({"a": [-1, 2.5, null]})), "json == {{ key }}", &json!({"a": [-1, 2.5, null]})));
    for source in ["json.{{ key }}", "range{{ key }}", "json == '\\{{ key }}'"] {
        assert!(with_key("a").expression(&source.into()).is_err(), "{source}");
    }
}

#[test]
fn expressions_are_equal_when_what_they_use_is() {
    let mut later = run();
    later.run.logical_date += TimeDelta::days(1);
    let scopes = [scope(), scope(), scope_of(later)];
    let distinct =
        |source: &str| HashSet::<_>::from_iter(scopes.iter().map(|scope| scope.expression(&source.into()).unwrap()));
    assert_eq!(distinct("json.rows > params.limit").len(), 1);
    assert_eq!(distinct("json.year == logical_date.year").len(), 1);
    assert_eq!(distinct("json.day == ds").len(), 2);
    let shown: HashSet<String> = distinct("json.day == '{{ ds }}'").iter().map(ToString::to_string).collect();
    assert_eq!(shown, ["json.day == '2024-02-29'", "json.day == '2024-03-01'"].map(String::from).into());
}

#[test]
fn a_captured_secret_is_not_shown() {
    let expression = scope().expression(&"json == var.value.token".into()).unwrap();
    assert_eq!(expression.evaluate(&object(json!({"json": "s3cret"}))), Ok(json!(true)));
    assert!(!format!("{expression} {expression:?}").contains("s3cret"));
}

#[test]
fn a_fault_in_the_runs_part_is_reported_at_once() {
    let error = |source: &str| scope().expression(&source.into()).unwrap_err().to_string();
    assert!(error("json.rows > params.limt").contains("`params.limt` is undefined"));
    assert!(error("var.value[json.name]").starts_with("`var.value` cannot take a key"));
    assert!(error("json ==").starts_with("syntax error"));
}
