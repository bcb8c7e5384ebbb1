//! URLs, HTML, JSON and outlets.

use pitot_model::JsonMap;
use pitot_model::definition::{Outlet, Task};
use pitot_model::record::Emission;
use pitot_model::text::JsonTemplate;
use serde_json::{Value, json};

use crate::fixture::{assert_all, object, scope, with_key};

#[test]
fn outside_text_in_a_url_is_encoded() {
    let cases = [
        (
            "https://h/{{ key }}?q={{ key }}#{{ key }}",
            "a b/é?#&",
            "https://h/a%20b/%C3%A9%3F%23%26?q=a%20b%2F%C3%A9%3F%23%26#a%20b%2F%C3%A9%3F%23%26",
        ),
        ("https://h/{{ key | urlencode }}?{{ {'q': key} | urlencode }}", "a b", "https://h/a%20b?q=a+b"),
        ("https://h/../{{ key }}?up={{ '..' }}", "a..b/.c", "https://h/../a..b/.c?up=.."),
        ("https://h/{{ key }}", "%2e%2e\\", "https://h/%252e%252e%5C"),
        ("https://h?q={{ key }}", "..", "https://h?q=.."),
        ("orders/{{ key }}", "a:b", "orders/a%3Ab"),
        ("{{ key | safe }}/x", "https://h", "https://h/x"),
        ("https://{{ conn.dwh.host }}/{{ ts }}", "", "https://db/2024-02-29T00:00:00+00:00"),
    ];
    assert_all(cases.map(|(source, key, url)| (source, with_key(key).url(&source.into()), Ok(url.to_owned()))));
}

#[test]
fn outside_text_cannot_redirect_a_url() {
    let hosts = ["{{ key }}", " {{ key }}/x", "https://{{ key }}/", "https://h{{ key }}", "https://h:{{ key }}/"];
    let more = ["https://{{ key }}@h/", "https:{{ key }}", "https:///{{ key }}", "//{{ key }}/", "/{{ key }}"];
    let hosts = hosts.into_iter().chain(more).map(|source| (source, "/a")).chain([("http{{ key }}://h/", "s")]);
    let hosts = hosts.map(|(source, key)| (source, key, "scheme or host"));
    let dots = [
        ("https://h/a/{{ key }}", "../b"),
        ("https://h/a/.{{ key }}/b", "."),
        ("https://h/{{ key }}./b", ""),
        ("/a/%2{{ key }}", "e"),
    ];
    for (source, key, reason) in hosts.chain(dots.map(|(source, key)| (source, key, "`..` segment"))) {
        let error = with_key(key).url(&source.into()).expect_err(source).to_string();
        assert!(error.contains(reason) && error.contains("| safe"), "{source}: {error}");
    }
}

#[test]
fn outside_text_in_html_is_escaped_once() {
    let page = with_key("<'a'&\"").html(&"<b>{{ key }}{{ '<i>' }}{{ key | e }}{{ key | safe }}".into());
    assert_eq!(page.unwrap(), "<b>&lt;&#39;a&#39;&amp;&#34;<i>&lt;&#39;a&#39;&amp;&#34;<'a'&\"");
}

#[test]
fn a_lone_expression_in_json_keeps_its_type() {
    let template = json!({
        "{{ ds }}": ["{{ params.limit }}", " {{ params.limit }}", "{{ params.cols }}\n", 1.5, "plain"],
        "dates": "{{ {'at': logical_date, 'on': (logical_date.date(),)} }}",
        "key": "{{ key }}",
        "nothing": ["{{ partition }}", "{{ 1 if false }}"],
    });
    let expected = json!({
        "2024-02-29": [100, " 100", ["a", "b"], 1.5, "plain"],
        "dates": {"at": "2024-02-29T00:00:00+00:00", "on": ["2024-02-29"]},
        "key": {"a": "{{ 7*7 }}"},
        "nothing": [null, null],
    });
    assert_eq!(with_key(json!({"a": "{{ 7*7 }}"})).json(&JsonTemplate(template)), Ok(expected));
    assert!(scope().json(&JsonTemplate(json!("{{ [nosuch] }}"))).is_err());
}

#[test]
fn outlets_see_the_output() {
    let outlet = |partition: Option<&str>, extra: Option<Value>| Outlet {
        dataset: "dwh".into(),
        partition: partition.map(Into::into),
        extra: extra.map(JsonTemplate),
    };
    let success = |outlets, extra| scope().success(&Task { outlets, ..Task::default() }, json!({"rows": 3}), extra);
    let emission = |partition: Option<&str>, extra| Emission {
        partition: partition.map(Into::into),
        extra: object(extra),
        through: None,
    };

    let outlets = vec![
        outlet(Some("{{ ds }}"), Some(json!({"rows": "{{ output.rows }}", "by": "dag"}))),
        outlet(Some("{{ partition }}"), None),
    ];
    let rendered = success(outlets, object(json!({"by": "task"}))).unwrap();
    assert_eq!(rendered.output, json!({"rows": 3}));
    assert_eq!(
        rendered.outlets,
        [emission(Some("2024-02-29"), json!({"rows": 3, "by": "task"})), emission(None, json!({"by": "task"}))]
    );

    assert_eq!(success(vec![outlet(None, None)], JsonMap::new()).unwrap().outlets, []);
    let error = success(vec![outlet(None, Some(json!("{{ output.rows }}")))], JsonMap::new()).unwrap_err();
    assert_eq!(error.to_string(), "`extra` must give an object, in the outlet dwh");
}
