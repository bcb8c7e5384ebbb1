//! The templates of Airflow's files, which give the text that Airflow gives, or fail.

use std::sync::Arc;

use pitot_model::definition::{AirflowFile, Process};
use pitot_model::record::RunContext;
use pitot_template::{RenderedScript, Scope};
use serde_json::{Value, json};

use crate::fixture::{Variables, load, object, outputs, run, scope_of};

const PULL: &str = "{{ ti.xcom_pull(task_ids='fetch') }}";

fn airflow_run() -> RunContext {
    let mut context = run();
    let file = AirflowFile { path: "d.py".into(), source: None, assume_airflow_2: false };
    Arc::make_mut(&mut context.dag).airflow = Some(file);
    context
}

/// Returns a scope in a run with this `conf`, in which the task `fetch` has returned `xcom`.
fn scope(conf: Value, xcom: Value) -> Scope {
    let mut context = airflow_run();
    context.run.detail.conf = Some(Box::new(object(conf).into()));
    context.outputs = outputs(json!({"fetch": xcom}));
    scope_of(context)
}

fn script(scope: &Scope, source: &str) -> Result<String, String> {
    scope.shell(&source.into(), &Process::default()).map(|script| script.source).map_err(|error| error.to_string())
}

#[test]
fn a_variables_number_beyond_64_bits_is_refused_where_yaml_makes_it_text() {
    let render = |context: RunContext, source: &str| {
        let variables = json!({"huge": "[12345678901234567890123]", "large": "[18446744073709551615, 0.1]"});
        let scope = Scope::task(&load(context), Arc::new(Variables(variables)));
        scope.text(&source.into()).map_err(|error| error.to_string())
    };
    assert!(render(airflow_run(), "{{ var.json.huge }}").unwrap_err().contains("beyond 64 bits"));
    assert_eq!(render(airflow_run(), "{{ var.json.large[0] }}").unwrap(), "18446744073709551615");
    assert_eq!(render(run(), "{{ var.json.huge[0] }}").unwrap(), "12345678901234567890123");
}

#[test]
fn what_the_authors_tasks_made_is_spliced_as_it_is() {
    let scope = scope(json!({"env": "e", "table": "raw.orders", "separator": " "}), json!("echo a b; ls *.csv"));
    assert_eq!(script(&scope, PULL).unwrap(), "echo a b; ls *.csv");
    assert_eq!(script(&scope, "./{{ params.table }} {{ var.value.flags }}").unwrap(), "./raw.orders -a -b");
}

#[test]
fn outside_text_is_spliced_only_where_bash_leaves_it_alone() {
    for (source, value, expected) in [
        ("ls X", "in/a.csv", Some("ls in/a.csv")),
        ("ls X .", "", Some("ls  .")),
        ("echo X", "Hello there!", Some("echo Hello there!")),
        ("ls \"X\"", "it's *; a", Some("ls \"it's *; a\"")),
        ("ls 'X'", "$(id) \"a\"", Some("ls '$(id) \"a\"'")),
        ("for t in X; do :; done", "a b", None),
        ("ls X", "*.csv", None),
        ("echo X", "a; id", None),
        ("echo \"X\"", "$HOME", None),
        ("echo 'X'", "it's", None),
        ("echo `echo 'X'`", "`id`", None),
        ("echo $X", "HOME", None),
        ("true # X", "a\nid", None),
        ("cat <<END\nX\nid\nEND", "END", None),
        ("X", "id", None),
        ("bash -c 'echo X'", "a; id", None),
    ] {
        let scope = scope(json!({"table": value}), json!(value));
        for template in ["{{ dag_run.conf.table }}", "{{ params.table }}", PULL] {
            let rendered = script(&scope, &source.replace('X', template));
            assert_eq!(rendered.as_deref().ok(), expected, "{source} with {template}: {rendered:?}");
        }
    }
}

#[test]
fn outside_text_is_found_within_an_xcom() {
    let conf = json!({"key": "in/a;id", "mixed": "'\" $(id)"});
    for xcom in [json!("cp in/a;id out"), json!("cp a;id out"), json!([conf["mixed"]])] {
        let scope = scope(conf.clone(), xcom);
        assert!(script(&scope, &format!("echo {PULL}")).unwrap_err().contains("outside text"));
        assert!(script(&scope, "echo {{ ti.xcom_pull('fetch') | safe }}").is_ok());
    }
}

#[test]
fn a_script_that_python_has_rendered_has_the_same_guard() {
    let outside = json!({"name": "a; id", "tool": "python"});
    let env = [("NAME".to_owned(), "a; id".to_owned())];
    let trusted = ["python load.py".to_owned()];
    let passes = |source| RenderedScript { source, env: &env, outside: &outside, trusted: &trusted }.check().is_ok();
    assert!(passes("python load.py 'a; id' \"$NAME\""));
    assert!(!passes("python load.py a; id") && !passes("eval \"$NAME\""));
}

#[test]
fn an_endpoint_is_not_encoded_and_stays_in_its_folder() {
    let url = |value: &str| scope(json!({"x": value}), Value::Null).url(&"{{ dag_run.conf.x }}/done".into());
    assert_eq!(url("jobs?day=1&a=%20").unwrap(), "jobs?day=1&a=%20/done");
    assert!(url("jobs/../admin").is_err());
}

#[test]
fn a_returned_dict_is_neither_text_nor_several_xcoms() {
    let scope = scope(json!({}), json!({"rows": 3}));
    assert_eq!(scope.text(&"{{ ti.xcom_pull('fetch', key='rows') }}".into()).unwrap(), "None");
    let error = scope.text(&"{{ ti.xcom_pull('fetch') | need_text }}".into()).unwrap_err();
    assert!(error.to_string().contains("must be a text"), "{error}");
}

#[test]
fn an_xcom_that_is_more_than_json_prints_as_in_python_or_fails() {
    let marked = |class: &str, data: Value| json!({"__classname__": class, "__version__": 1, "__data__": data});
    let row = marked("builtins.tuple", json!([marked("decimal.Decimal", json!(1.5)), "a"]));
    let typed = json!({"rows": [row], "day": marked("datetime.date", json!("2026-01-02")), "ids": marked("builtins.set", json!([1]))});
    let plain = json!({"rows": [["1.5", "a"]], "day": "2026-01-02", "ids": [1]});
    let mut context = run();
    context.outputs = outputs(json!({"fetch:return_value": {"__plain__": plain, "__typed__": typed}}));
    let scope = scope_of(context);
    let print = |part: &str| scope.text(&format!("{{{{ ti.xcom_pull('fetch'){part} }}}}").as_str().into()).ok();

    assert_eq!(print(".rows").as_deref(), Some("[(Decimal('1.5'), 'a')]"));
    assert_eq!(print(".rows[0][0] | int").as_deref(), Some("1"));
    assert_eq!(print(".day").as_deref(), Some("2026-01-02"));
    assert_eq!(
        [print(""), print(".ids"), print(".rows[0][0] * 2"), print(".rows[0][0] == 1.5")],
        [None, None, None, None]
    );
}

#[test]
fn a_generated_run_id_may_be_part_of_a_command() {
    for (run_id, passes) in [("manual__2024-02-29T00:00:00+00:00", true), ("../../bin__", false)] {
        let mut context = airflow_run();
        context.run.run_id = run_id.into();
        assert_eq!(script(&scope_of(context), "/jobs/{{ run_id }}/start").is_ok(), passes, "{run_id}");
    }
}

#[test]
fn a_missing_xcom_is_no_empty_list() {
    let scope = scope(json!({}), Value::Null);
    for source in ["{% for x in X %}{% endfor %}", "{{ X | join }}", "{{ '-'.join(X) }}", "{{ X[:3] }}"] {
        let error = scope.text(&source.replace('X', "ti.xcom_pull('fetch')").as_str().into()).unwrap_err();
        assert!(error.to_string().contains("None is used as a list"), "{source}: {error}");
    }
    let letters = "{% for letter in 'ab' %}{{ letter }}{{ '.' if loop.last else ',' }}{% endfor %}";
    assert_eq!(scope.text(&letters.into()).unwrap(), "a,b.");
}
