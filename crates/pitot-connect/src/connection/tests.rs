//! Tests of reading and writing connections, and of Airflow's export files.

use serde_json::json;

use super::*;

fn parse(text: &str) -> Connection {
    Connection::parse("c", text).unwrap()
}

#[test]
fn the_uri_and_json_forms_agree() {
    let uri = parse("postgresql+psycopg2://etl:p%40ss%2F@db.example:5433/dwh?sslmode=require&pool_size=2");
    let expected = json!({
        "conn_type": "postgres", "description": null, "login": "etl", "password": "p@ss/", "host": "db.example",
        "port": 5433, "schema": "dwh", "extra": r#"{"sslmode":"require","pool_size":2}"#,
    });
    assert_eq!(uri.to_json(), expected);
    assert_eq!(parse(&expected.to_string()), uri);
    assert_eq!(parse(r#"{"conn_type": "http", "port": "80", "extra": {"a": 1}}"#), parse("http://:80?a=1"));
}

#[test]
fn extras_keep_their_text_and_structure() {
    let aws = parse("aws://KEY:SECRET@/?endpoint_url=http://127.0.0.1:9000&external_id=1e5&anonymous=False");
    assert_eq!((aws.host.as_deref(), aws.flag("anonymous")), (None, Some(false)));
    assert_eq!(aws.text("endpoint_url").unwrap(), "http://127.0.0.1:9000");
    assert_eq!(aws.text("external_id").unwrap(), "1e5");
    assert_eq!(parse("aws://?__extra__=%7B%22a%22%3A+%7B%22b%22%3A+7%7D%7D").text("a.b").unwrap(), "7");
}

#[test]
fn every_spelling_of_a_web_address_gives_its_url() {
    for text in [
        "https://u:p@api.example:8443/v1",
        "http://https://u:p@api.example:8443/v1",
        "http://u:p@https%3A%2F%2Fapi.example%3A8443%2Fv1",
        "http://u:p@api.example%2Fv1:8443/https",
        r#"{"conn_type": "http", "host": "https://api.example/v1", "port": 8443}"#,
    ] {
        let connection = parse(text);
        let url = connection.url_at(connection.required_host().unwrap(), "http").unwrap();
        assert_eq!(url.as_str(), "https://api.example:8443/v1", "{text}");
    }
    assert_eq!(parse("postgres://[::1]:5432").host.unwrap(), "::1");
}

#[test]
fn sqlite_paths_are_absolute_with_three_or_four_slashes() {
    for text in ["sqlite:///data/x.db", "sqlite:////data/x.db", "sqlite://%2Fdata%2Fx.db/?mode=ro"] {
        assert_eq!(parse(text).host.unwrap(), "/data/x.db", "{text}");
    }
}

#[test]
fn no_error_or_debug_output_shows_the_text() {
    for text in [
        "MARKER",
        "postgres://u:MARKER/x@host",
        "postgres://u:MARKER?x@host",
        "aws://?__extra__=MARKER",
        r#"{"password": "MARKER""#,
        r#"{"port": "MARKER"}"#,
        r#"{"extra": "\"MARKER\""}"#,
    ] {
        let message = Connection::parse("c", text).unwrap_err().to_string();
        assert!(message.contains("\"c\" is not valid") && !message.contains("MARKER"), "{message}");
    }
    assert!(!format!("{:?}", parse("http://u:MARKER@host?token=MARKER")).contains("MARKER"));
    assert!(!Connection::parse_export("mysql://u:MARKER@h?a=b").unwrap_err().message.contains("MARKER"));
}

#[test]
fn exports_are_read_in_each_format() {
    let expected = vec![parse("mysql://u:p@h/db?a=b")];
    let json = expected[0].to_json();
    for text in [
        format!("\u{FEFF}{:#}\r\n", json!({"c": json})),
        format!("\u{FEFF}c={json}\r\n\r\n"),
        "# note\nc=mysql://u:p@h/db?a=b\n".into(),
        "export AIRFLOW_CONN_C='mysql://u:p@h/db?a=b'".into(),
    ] {
        assert_eq!(Connection::parse_export(&text).unwrap(), expected, "{text}");
    }
    assert!(Connection::parse_export("a=http://h\nb").unwrap_err().message.starts_with("line 2:"));
}

#[test]
fn exported_variables_become_text() {
    let export = json!({"a": "x", "b": 7, "c": {"value": [1], "description": null}, "d": {"value": 1, "unit": "s"}});
    let values: Vec<_> = parse_variables(&format!("\u{FEFF}{export}")).unwrap().into_iter().map(|(_, v)| v).collect();
    assert_eq!(values, ["x", "7", "[1]", r#"{"value":1,"unit":"s"}"#]);
}

#[test]
fn a_uri_is_written_as_airflow_writes_it() {
    for uri in ["postgres://etl:p%40ss%2F@db:5432/dwh?sslmode=require", "aws://key:secret@/?region_name=eu-west-1"] {
        assert_eq!(Connection::parse("id", uri).unwrap().uri(), uri);
    }
}

#[test]
fn an_env_file_may_have_comments_and_any_line_ends() {
    let text =
        "a=http://h?x=1  # checked\rb='http://u:p #1@h' # it's b\r\nc={\"password\": \"x # y\"} # c\nd=http://u:p#1@h";
    let connections = Connection::parse_export(text).unwrap();
    assert_eq!(connections[0].text("x").unwrap(), "1");
    let passwords = Vec::from_iter(connections.iter().map(|connection| connection.password.as_deref()));
    assert_eq!(passwords, [None, Some("p #1"), Some("x # y"), Some("p#1")]);
}

#[test]
fn an_export_that_could_be_misread_is_refused() {
    for (text, cause) in [
        ("a=http://h\na=http://i", "there twice"),
        ("a='http://h", "never closed"),
        ("a='http://h' b='http://i'", "text follows"),
        ("a=http://u:${PASSWORD}@h", "only a shell"),
        ("a=http://u:p@https://h", "second ://"),
        (r#"{"a": {"password": 1.10}}"#, "its password is neither"),
        (r#"{"a": {"uri": "http://h", "password": "p"}}"#, "both a uri"),
        ("a:\n  extra: [MARKER]", "not YAML"),
    ] {
        let message = Connection::parse_export(text).unwrap_err().message;
        assert!(message.contains(cause) && !message.contains("MARKER"), "{text}: {message}");
    }
}

#[test]
fn airflows_env_and_yaml_exports_agree() {
    let env = "j=jdbc://jdbc:postgresql://etl:1e5@db%3A5432%2Fshop%3Fssl%3Dtrue\nn=//y:007@h:80\n";
    let yaml = "\
j:
  conn_type: jdbc
  extra: null
  host: jdbc:postgresql://db:5432/shop?ssl=true
  login: etl
  password: 1e5
n:
  conn_type: null
  host: h
  login: y
  password: '007'
  port: 80
";
    let connections = Connection::parse_export(env).unwrap();
    assert_eq!(connections[0].host.as_deref(), Some("jdbc:postgresql://db:5432/shop?ssl=true"));
    assert_eq!(Connection::parse_export(yaml).unwrap(), connections);
}

#[test]
fn variables_keep_pythons_constants_and_every_digit() {
    let export = r#"{
        "a": NaN,
        "b": {"description": "NaN", "value": -Infinity},
        "c": [99999999999999.99, 123456789012345678901234567890, "Zo\u00eb  NaN", Infinity]
    }"#;
    let values: Vec<_> = parse_variables(export).unwrap().into_iter().map(|(_, value)| value).collect();
    assert_eq!(
        values,
        ["NaN", "-Infinity", r#"[99999999999999.99,123456789012345678901234567890,"Zoë  NaN",Infinity]"#]
    );
}

#[test]
fn an_import_drops_the_space_around_names() {
    assert_eq!(Connection::parse_export(r#"{" c ": "http://h"}"#).unwrap(), [parse("http://h")]);
    assert_eq!(parse_variables(r#"{" v ": "x"}"#).unwrap()[0].0, "v");
    let twice = r#"{"a": "http://h", "a ": "http://i"}"#;
    assert!(Connection::parse_export(twice).unwrap_err().message.contains("there twice"));
    assert!(parse_variables(twice).unwrap_err().message.contains("there twice"));
}

#[test]
fn an_empty_connections_file_is_refused() {
    for text in ["", " \r\n", "\u{FEFF}# nothing yet\n"] {
        assert!(Connection::parse_export(text).unwrap_err().message.contains("empty"), "{text:?}");
    }
    assert!(Connection::parse_export("{}").unwrap().is_empty());
}

#[test]
fn a_comment_in_json_is_named_as_the_cause() {
    for (text, cause) in [
        ("# MARKER\n{\"a\": \"http://h\"}", "line 1 is a comment"),
        ("// MARKER\n{\"a\": \"http://h\"}", "line 1 is a comment"),
        ("{\n  # MARKER\n  \"a\": \"http://h\"\n}", "line 2 is a comment"),
    ] {
        for fault in [Connection::parse_export(text).unwrap_err(), parse_variables(text).unwrap_err()] {
            assert!(fault.message.contains(cause) && !fault.message.contains("MARKER"), "{fault}");
        }
    }
}
