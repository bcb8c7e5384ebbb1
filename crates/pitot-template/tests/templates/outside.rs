//! Which text counts as outside text.

use pitot_model::text::{Piece, join};
use pitot_template::Scope;
use serde_json::json;

use crate::fixture::{assert_all, event, load, lookup, object, outputs, run, text, with_key};

fn scope() -> Scope {
    let mut context = run();
    context.run.detail.conf = Some(Box::new(object(json!({"limit": 5, "who": "W", "full": true})).into()));
    context.run.partition = Some("P".into());
    context.events = [event("a", json!({"key": "K"}))].into_iter().collect();
    context.outputs = outputs(json!({"fetch": "O"}));
    let mut task = load(context);
    task.item = Some("I".into());
    Scope::task(&task, lookup()).with_outside("key", "k".into())
}

/// Each case shows its pieces of outside text in `«»`.
fn assert_marked(cases: &[(&str, &str)]) {
    let marked = |source: &str| match scope().pieces(&source.into()) {
        Ok(pieces) => join(&pieces, |text| format!("«{text}»")),
        Err(error) => error.to_string(),
    };
    assert_all(cases.iter().map(|(source, expected)| (*source, marked(source), (*expected).to_owned())));
}

#[test]
fn every_source_of_outside_text_is_marked() {
    assert_marked(&[
        ("{{ event.extra.key }}{{ events[0].id }}{{ events_of('a')[0].dataset }}", "«K»«e1»«a»"),
        ("{{ triggering_asset_events.a[0].id }}{{ triggering_dataset_events | first }}", "«e1»«a»"),
        ("{{ partition }}{{ dag_run.partition_key }}{{ item }}{{ key }}", "«P»«P»«I»«k»"),
        ("{{ run_id }}{{ dag_run.run_id }}{{ ti['run_id'] }}", "«by_hand»«by_hand»«by_hand»"),
        ("{{ outputs.fetch }}{{ ti.xcom_pull('fetch') }}{{ task_instance.xcom_pull('fetch') }}", "«O»«O»«O»"),
        ("{{ dag_run.conf.who }}{{ params.who }}{{ params['limit'] }}{{ params.get('who') }}", "«W»«W»«5»«W»"),
        ("{{ params | length }}{{ params['w' ~ 'ho'] }}{{ (dag_run | attr('conf')).who }}", "«5»«W»«W»"),
    ]);
}

#[test]
fn the_authors_values_are_not() {
    assert_marked(&[
        (
            "{{ params.table }} {{ params.cols | join(' ') }} {{ var.value.flags }} {{ conn.dwh.host }}",
            "raw.orders a b -a -b db",
        ),
        (
            "{{ ds }} {{ dag_run.logical_date.year }} {{ ti.task_id }} {{ task_instance_key_str }}",
            "2024-02-29 2024 load sales__load__20240229",
        ),
        ("{{ dag_run.conf.get('flags', '-x -y') }} {{ params.get('flags', '-z') }}", "-x -y -z"),
        ("{% for item in params.cols %}{{ item }}{% endfor %}{% set partition = 'p' %}{{ partition }}", "abp"),
        ("{{ key | safe }}{{ (key | safe) ~ '!' }}{% set x = key | safe %}{{ x }}", "kk!k"),
    ]);
}

#[test]
fn a_condition_or_an_index_only_chooses() {
    assert_marked(&[
        ("{{ '--a --b' if dag_run.conf.full else '' }}{% if key %} c{% endif %}", "--a --b c"),
        ("{{ key and 'a' or 'b' }} {{ key == 'k' }} {{ key is defined }} {{ not key }}", "a True True False"),
        ("{{ {'k': 'a b'}[key] }} {{ {'k': 'c'}.get(key, 'd') }} {{ 'abcdefg'[:params.limit] }}", "a b c abcde"),
        ("{% for e in events %}{{ loop.index }}{{ ',' if loop.last }}{% endfor %}{{ key if false }}", "1,"),
    ]);
}

#[test]
fn outside_text_stays_so_through_expressions() {
    assert_marked(&[
        ("{{ key | upper }}{{ key.upper() }}{{ 'a' ~ key }}{{ 'a' + key }}{{ key[:1] }}", "«K»«K»«ak»«ak»«k»"),
        (
            "{{ '%s!' % key }}{{ '{}!'.format(key) }}{{ 'a'.replace('a', key) }}{{ 'a' | replace('a', key) }}",
            "«k!»«k!»«k»«k»",
        ),
        ("{{ [key][0] }}{{ {'a': key}.a }}{{ {key: 1} | first }}{{ dict(a=key).a }}", "«k»«k»«k»«k»"),
        (
            "{{ '' or key }}{{ 1 and key }}{{ key if 1 else 'a' }}{{ nosuch | default(key) }}{{ {}.get('a', key) }}",
            "«k»«k»«k»«k»«k»",
        ),
        ("{{ (key | safe) ~ key }}{{ var.value.get('none', key) }}{{ logical_date.strftime(key) }}", "«kk»«k»«k»"),
    ]);
}

#[test]
fn outside_text_stays_so_through_statements() {
    assert_marked(&[
        ("{% set a = key %}{% set b, c = a, 1 %}{{ b }}{% with d = a %}{{ d }}{% endwith %}", "«k»«k»"),
        ("{% for e in events %}{{ e.id }}{% endfor %}{% for e in [1] %}{{ e }}{% endfor %}", "«e1»1"),
        ("{% for c in key ~ 'x' %}{{ loop.previtem | default('') }}{% endfor %}", "«»«k»"),
        ("{% set a = 'a' %}{% if true %}{% set a = key %}{% endif %}{{ a }}", "«k»"),
        (
            "{% if false %}{% set key = 'a' %}{% endif %}{{ key }}{% for key in [] %}{% else %}{{ key }}{% endfor %}",
            "«k»«k»",
        ),
        ("{% set key = key %}{{ key }}{% set block %}a {{ key }}{% endset %}{{ block }}", "«k»«a k»"),
        ("{% set c = dag_run %}{{ c.conf.who }}{% set p = params %}{{ p.who }}", "«W»«W»"),
        (
            "{% set ns = namespace(a='') %}{% set alias = ns %}{% for i in [1, 2] %}{{ ns.a }}{% set alias.a = key %}{% endfor %}",
            "«»«k»",
        ),
        ("{% set list = [] %}{% set alias = list %}{% do list.append(key) %}{{ alias[0] }}", "«k»"),
        ("{% set a = [] %}{% do a.sort() %}{% for b in [a] %}{% do b.append(key) %}{% endfor %}{{ a[0] }}", "«k»"),
    ]);
}

#[test]
fn a_printed_macro_keeps_its_own_text_apart() {
    let equals = "{% macro equals(column, value) %}{{ column }} = '{{ value }}'{% endmacro %}";
    assert_marked(&[
        (&format!("{equals}{{{{ equals('day', key) }}}}"), "day = '«k»'"),
        (&format!("{equals}{{{{ equals(value=key, column='day') }}}}"), "day = '«k»'"),
        (&format!("{equals}{{{{ equals(*['day', key]) }}}}"), "«day» = '«k»'"),
        (&format!("{equals}{{{{ equals('day', key) | upper }}}}"), "«DAY = 'K'»"),
        (&format!("{equals}{{% set other = equals %}}{{{{ other('day', key) }}}}"), "«day = 'k'»"),
        (
            &format!("{equals}{{% macro both() %}}({{{{ equals('a', key) }}}}){{% endmacro %}}{{{{ both() }}}}"),
            "(a = '«k»')",
        ),
        ("{% macro m(a=key) %}{{ a }}{% endmacro %}{{ m() }}{{ m() ~ '' }}", "«k»«k»"),
        (
            "{% set ns = namespace() %}{% macro keep(v) %}{% set ns.v = v %}{% endmacro %}{% do [keep][0](key) %}{{ ns.v }}",
            "«k»",
        ),
    ]);
}

#[test]
fn a_block_that_mixes_both_is_refused() {
    let blocks = [
        ("{% filter upper %}a {{ key }}{% endfilter %}", "filter block"),
        ("{% filter replace('a', key) %}a{% endfilter %}", "filter block"),
        ("{% macro m() %}{{ caller() }}{% endmacro %}{% call m() %}{{ key }}{% endcall %}", "call block"),
        ("{% for a in [1] recursive %}{{ a }}{{ loop([key]) if a == 1 }}{% endfor %}", "recursive loop"),
    ];
    for (source, block) in blocks {
        let error = scope().pieces(&source.into()).unwrap_err().to_string();
        assert!(error.starts_with(&format!("outside text in a {block} cannot be kept apart")), "{error}");
        assert!(scope().text(&source.into()).is_ok());
    }
    assert_marked(&[("{% filter upper %}a {{ key | safe }} {{ params.table }}{% endfilter %}", "A K RAW.ORDERS")]);
}

#[test]
fn a_piece_keeps_its_value_and_is_never_rendered_again() {
    let pieces = with_key(json!([1, null])).pieces(&"a {{ 'b' }} {{ key }}".into()).unwrap();
    assert_eq!(
        pieces,
        [Piece::Own("a b ".into()), Piece::Outside { text: "[1, None]".into(), value: json!([1, null]) }]
    );
    assert_eq!(text(&with_key("{{ 7*7 }}"), "{{ key }} {{ key | safe }}"), "{{ 7*7 }} {{ 7*7 }}");
}
