//! Tables recorded from Airflow, and from Jinja with pendulum.

use std::sync::Arc;

use pitot_model::definition::Dag;
use pitot_model::time::Interval;
use pitot_template::{Scope, check};
use serde_json::Value;

use crate::fixture::{self, Variables, assert_all, object, time};

fn rows(table: &str) -> Vec<Value> {
    table.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn airflow_rows() -> Vec<Value> {
    rows(include_str!("../../testdata/templates.jsonl"))
}

fn scope(context: &Value) -> Scope {
    let date = |name: &str| time(context[name].as_str().unwrap_or("2026-01-31T06:30:00Z"));
    let mut run = fixture::run();
    run.dag = Arc::new(Dag { params: object(context["params"].clone()), ..(*run.dag).clone() });
    run.run.run_id = context["run_id"].as_str().unwrap().into();
    run.run.logical_date = date("logical_date");
    run.run.interval = Interval { start: date("data_interval_start"), end: date("data_interval_end") };
    run.run.detail.conf = Some(Box::new(object(context["conf"].clone()).into()));
    Scope::task(&fixture::load(run), Arc::new(Variables(context["variables"].clone())))
}

/// Airflow 2's names work, and every run has a logical date.
fn departure(template: &str, has_date: bool) -> Option<&'static str> {
    Some(match (template, has_date) {
        ("{{ execution_date }}", true) => "2024-02-29 00:00:00+00:00",
        ("{{ yesterday_ds }}", true) => "2024-12-30",
        ("{{ prev_ds }}", true) => "2025-01-04",
        ("{{ logical_date }}" | "{{ data_interval_start }}" | "{{ dag_run.logical_date }}", false) => {
            "2026-01-31 06:30:00+00:00"
        }
        ("{{ ds | default('no date') }}", false) => "2026-01-31",
        _ => return None,
    })
}

#[test]
fn templates_render_as_in_airflow() {
    let rows = airflow_rows();
    assert_all(rows.iter().map(|row| {
        let template = row["template"].as_str().unwrap();
        let context = &row["context"];
        let expected = departure(template, !context["logical_date"].is_null()).or(row["rendered"].as_str());
        let rendered = scope(context).text(&template.into()).map_err(|error| expected.map(|_| error));
        (template, rendered, expected.map(str::to_owned).ok_or(None))
    }));
}

#[test]
fn what_airflow_renders_passes_the_check_and_splits_into_the_same_text() {
    for row in airflow_rows().iter().filter(|row| row["rendered"].is_string()) {
        let template = row["template"].as_str().unwrap().into();
        let scope = scope(&row["context"]);
        assert_eq!(check(&template, &[]), Ok(()), "{template:?}");
        assert_eq!(
            pitot_model::text::join(&scope.pieces(&template).unwrap(), str::to_owned),
            scope.text(&template).unwrap()
        );
    }
}

#[test]
fn templates_render_as_in_python() {
    let rows = rows(include_str!("../../testdata/python.jsonl"));
    let mut context = airflow_rows()[0]["context"].clone();
    let cases = rows.iter().flat_map(|row| row["rendered"].as_object().unwrap().iter().map(move |case| (row, case)));
    assert_all(cases.map(|(row, (date, expected))| {
        context["logical_date"] = date.as_str().into();
        let template = row["template"].as_str().unwrap();
        let expected = expected.as_str();
        let rendered = scope(&context).text(&template.into()).map_err(|error| expected.map(|_| error));
        (template, rendered, expected.map(str::to_owned).ok_or(None))
    }));
}
