//! Templates and values at and past the limits.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::fixture::{error, event, run, scope, scope_of, text, with_key};

#[test]
fn what_is_past_a_limit_is_refused() {
    let long = "longer than the limit of 1048576 bytes";
    let steps = "limit of 2000000 steps";
    let cases = [
        ("{{ 'a' * 10 ** 12 }}", long),
        ("{% for i in range(1100) %}{{ 'a' * 1000 }}{% endfor %}", long),
        ("{{ '%9999999999d' % 1 }}", long),
        ("{{ '{:9999999999}'.format(1) }}", long),
        ("{{ 'a'.zfill(10 ** 12) }}", long),
        ("{{ [1] | tojson(10 ** 12) }}", long),
        ("{{ [0] * 10 ** 12 }}", steps),
        ("{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}", steps),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recursion limit"),
        (
            "{% set ns = namespace(a=1) %}{% for i in range(999) %}{% set ns.a = [ns.a] %}{% endfor %}",
            "nested deeper than 128",
        ),
        (&format!("{{{{ 1{} }}}}", " + 1".repeat(100_000)), "more than 500 names and operators"),
        (&format!("{{% if 0 %}}{}{{% endif %}}", "{% elif 0 %}".repeat(10_000)), "more than 100 `elif`s"),
        (&format!("{{{{ 1 }}}}{}", " ".repeat(1 << 20)), "the limit is 1048576"),
    ];
    for (source, expected) in cases {
        let error = error(&scope(), source);
        assert!(error.contains(expected), "{source:.80}: {error}");
    }
}

#[test]
fn what_is_within_the_limits_renders() {
    assert_eq!(text(&scope(), &format!("{{{{ 1{} }}}}", " + 1".repeat(490))), "491");
    assert_eq!(text(&scope(), &format!("{{% if 0 %}}{}{{% else %}}a{{% endif %}}", "{% elif 0 %}".repeat(100))), "a");
    assert_eq!(text(&scope(), "{% set ns = namespace(a=1) %}{% set ns.a = ns %}{{ ns }}"), "{'a': {'a': 1}}");
}

#[test]
fn a_value_may_be_as_large_as_an_output_though_a_text_may_not() {
    let json = |source: &str| scope().json(&pitot_model::text::JsonTemplate(source.into()));
    let keys = "{{ ['x' * 100] * 20000 }}";
    assert_eq!(json(keys).unwrap().as_array().unwrap().len(), 20_000);
    assert!(error(&scope(), keys).contains("limit of 1048576 bytes"));
    assert!(json("{{ ['x' * 10000] * 2000 }}").unwrap_err().to_string().contains("limit of 16777216 bytes"));
    assert!(json("{{ [[0] * 1000] * 1000 }}").unwrap_err().to_string().contains("limit of 1000000 values"));
}

#[test]
fn a_script_can_name_every_event_of_a_full_run() {
    let mut context = run();
    context.events = (0..10_000).map(|number| event("a", json!({"key": format!("in/{number} a.csv")}))).collect();
    let source = "{% for e in events %}keys=\"$keys {{ e.extra.key }}\"; cp {{ e.extra.key | trim }} out/{{ loop.index }}\n{% endfor %}";
    assert_eq!(scope_of(context).shell(&source.into(), &Default::default()).unwrap().data.len(), 10_000);
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_outside_value_makes_rendering_panic(text in "[-+%{}\\[\\]:.!\\\\é09aSdfZ ]{0,8}", number in prop_oneof![any::<i64>(), -99..99i64, Just(i64::MIN), Just(i64::MAX)]) {
        let uses = [
            "logical_date.strftime(T)", "logical_date.format(T)", "logical_date.in_tz(T)", "logical_date.in_tz(N)",
            "macros.datetime.strptime(T, T)", "macros.dateutil.parser.parse('2024-01-01' ~ T)", "T % N", "T.format(N)",
            "T.find('a', N, N)", "T.split(T, N)", "T.center(N)", "T | truncate(N)", "T | int(base=N)", "T[N:]", "T * N",
            "N // -1 * N * N", "logical_date.add(months=N)", "logical_date.subtract(days=N)", "logical_date.replace(year=N)",
            "logical_date.nth_of('year', N, 1)", "logical_date.next(N)", "macros.ds_add(ds, N)", "macros.datetime.fromtimestamp(N)",
            "logical_date + macros.dateutil.relativedelta.relativedelta(years=N, day=N, weekday=macros.dateutil.relativedelta.MO(N))",
            "logical_date + macros.dateutil.relativedelta.relativedelta(weekday=macros.dateutil.relativedelta.MO(N))",
        ];
        let scope = with_key(json!([text, number]));
        for usage in uses {
            let source = format!("{{% set T, N = key %}}{{{{ {usage} }}}}");
            let error = scope.text(&source.as_str().into()).err().map(|error| error.to_string()).unwrap_or_default();
            prop_assert!(!error.contains('\n') && !error.contains("syntax error"), "{}", error);
        }
    }
}
