//! What is found before any run.

use pitot_template::{OutputsRead, check, check_expression, reads_outputs};

use crate::fixture::assert_all;

#[test]
fn faults_are_found_with_their_lines() {
    let cases = [
        ("a\n{{ ds }", Some(2), "syntax error"),
        ("{% if ds %}", Some(1), "syntax error"),
        ("echo ${#list[@]}", Some(1), "{% raw %}"),
        ("\n\n{{ logical_dat }}", Some(3), "`logical_dat` is undefined; did you mean logical_date?"),
        ("{{ conf.day }}", Some(1), "did you mean dag_run.conf?"),
        ("{% set total = 1 %}{{ totl }}", Some(1), "did you mean total?"),
        ("{% for x in [1] %}{% endfor %}\n{{ x }}", Some(2), "`x` is undefined"),
        ("{{ output }}", Some(1), "`output` is undefined"),
        ("{{ ds | fromjson }}", Some(1), "unknown filter `fromjson`; did you mean from_json?"),
        ("{{ ds is empty }}", Some(1), "unknown test `empty`"),
        ("{% for x in [1] %}{% with %}{% break %}{% endwith %}{% endfor %}", Some(1), "`break` can only"),
    ];
    for (source, line, expected) in cases {
        let error = check(&source.into(), &[]).expect_err(source);
        assert!(error.to_string().contains(expected) && error.line() == line, "{source}: {error:?}");
    }
}

#[test]
fn guarded_bound_and_extra_names_pass() {
    let sources = [
        "{{ nosuch | default(1) }} {% if other is defined %}{{ other }}{% endif %}",
        "{% macro m(a) %}{{ a }}{{ later }}{{ m(a) }}{{ caller() }}{% endmacro %}{% set later = 1 %}",
        "{% if ds %}{% set a = 1 %}{% endif %}{{ a }}{% for i in range(2) %}{{ i }}{{ loop.index }}{% endfor %}",
        "{{ alert.title }} {{ item }} {{ event.id }} {{ namespace(a=1) }}",
    ];
    assert_all(sources.map(|source| (source, check(&source.into(), &["alert"]), Ok(()))));
}

#[test]
fn an_expression_is_checked_inside_and_outside_its_braces() {
    let outcome =
        |source: &str| check_expression(&source.into(), &["json", "status"]).map_err(|error| error.to_string());
    for source in [
        "json.day == ds",
        "json.day == '{{ ds }}'",
        "json.n {{ params.op }} {{ params.n }}",
        "{% if ds %}json{% endif %}",
    ] {
        assert_eq!(outcome(source), Ok(()), "{source}");
    }
    assert_eq!(outcome("jsno.day == '{{ ds }}'").unwrap_err(), "`jsno` is undefined; did you mean json?");
    assert!(outcome("{{ json.ready }}").unwrap_err().ends_with("write the expression without the braces"));
    assert!(outcome("status = 200").unwrap_err().starts_with("syntax error"));
}

#[test]
fn reading_outputs_is_noticed() {
    let cases = [
        ("{{ outputs.a }}", true),
        ("{% for a in ti.xcom_pull('a') %}{% endfor %}", true),
        ("json.id == outputs.start.id and json.day == '{{ ds }}'", true),
        ("s3://lake/outputs/{{ ds }}/_SUCCESS", false),
        ("{{ output }} {{ params.outputs }}", false),
    ];
    assert_all(cases.map(|(source, expected)| (source, reads_outputs(&source.into()), expected)));
}

#[test]
fn the_tasks_whose_outputs_are_read_are_found() {
    let cases = [
        ("cp {{ outputs.a[item].key }} outputs/{{ outputs['g.b'] | length }}", "a g.b;"),
        ("{% for row in outputs.get('a', []) if outputs.b.ok %}{{ row }}{% endfor %}", "a b;"),
        ("{{ ti.xcom_pull('a') }} {{ ti.xcom_pull(key=item, task_ids=['b', 'c']) }}", "a b c;a b c"),
        ("{{ outputs['a:rows'] }}", "a:rows;a"),
        ("{% set outputs = [1] %}{{ outputs[0] }} {{ ti.xcom_pull() }}", ";"),
        ("{{ outputs[item].a }}", "all"),
        ("{% set every = outputs %}{{ every.a }}", "all"),
        ("{{ outputs.values() | list }}", "all"),
        ("{{ ti.xcom_pull(['a', item]) }}", "all"),
        ("{{ ti.xcom_pull(**params.pull) }}", "all"),
    ];
    for (source, expected) in cases {
        let OutputsRead { is_all, outputs, xcoms } = OutputsRead::in_settings(&serde_json::json!([source]));
        let named = [outputs, xcoms].map(|tasks| Vec::from_iter(tasks).join(" ")).join(";");
        assert_eq!(if is_all { "all" } else { named.as_str() }, expected, "{source}");
    }
}
