//! Tests of looking up, masking and sealing secrets.

use pitot_model::record::{DefinedIn, Lookup};
use serde_json::json;

use super::*;

fn vault(environment: &[(&str, &str)]) -> Vault {
    let environment = environment.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    Vault::new(SecretKey::generate(), environment, vec!["own-token".into()])
}

fn sealed(vault: &Vault, id: &str, uri: &str) -> Sealed {
    vault.seal_connection(&Connection::parse(id, uri).unwrap())
}

#[test]
fn the_environment_wins_over_the_store_and_pitot_over_airflow() {
    let vault = vault(&[("PITOT_CONN_MY_DB", "http://pitot"), ("AIRFLOW_CONN_MY_DB", "http://airflow")]);
    let records = vec![sealed(&vault, "my-db", "http://store"), sealed(&vault, "other", "http://store")];
    vault.load(records).unwrap();
    assert_eq!(vault.connection("my-db").unwrap().unwrap()["host"], "pitot");
    let listed: Vec<_> = vault.connections().into_iter().map(|listed| (listed.id, listed.source)).collect();
    assert_eq!(listed, [("my_db".into(), DefinedIn::Environment), ("other".into(), DefinedIn::Store)]);
    let unknown = Prefetch::new(Arc::new(vault)).resolve("no.such").unwrap_err();
    assert!(unknown.message.contains("PITOT_CONN_NO_SUCH"));
}

#[test]
fn a_sealed_value_opens_only_with_its_key_kind_and_name() {
    let stranger = vault(&[]);
    let vault = vault(&[]);
    let record = vault.seal_variable("region", "europe");
    assert_ne!(record.sealed, vault.seal_variable("region", "europe").sealed);
    assert!(stranger.load(vec![record.clone()]).unwrap_err().message.contains("PITOT_SECRET_KEY"));
    for changed in [
        Sealed { key: "other".into(), ..record.clone() },
        Sealed { kind: SecretKind::Connection, ..record.clone() },
        Sealed { key: "short".into(), sealed: "AAAA".into(), ..record.clone() },
    ] {
        assert!(vault.load(vec![changed, record.clone()]).unwrap_err().message.contains("PITOT_SECRET_KEY"));
        assert_eq!(vault.variable("region").unwrap().unwrap(), "europe");
    }
}

#[test]
fn a_shared_access_signature_is_secret_under_any_name() {
    let host = format!("https://sales.blob.core.windows.net/?sp=rl&sig={}%2Bb%3D&sv=1", "a".repeat(41));
    let connection = json!({"conn_type": "wasb", "host": host}).to_string();
    let listed = vault(&[("PITOT_CONN_SALES", connection.as_str())]).connections();
    assert_eq!(listed[0].host.as_deref(), Some("https://sales.blob.core.windows.net/?sp=rl&sig=***&sv=1"));
}

#[test]
fn a_key_is_read_back_and_never_shown() {
    let key = SecretKey::generate();
    assert_eq!(SecretKey::parse(&format!("{}\n", key.encode())).unwrap().encode(), key.encode());
    assert!(SecretKey::parse("c2hvcnQ=").unwrap_err().message.contains("32 bytes"));
    assert!(format!("{key:?}").contains("REDACTED"));
}

#[test]
fn every_spelling_of_every_secret_is_masked() {
    let vault = vault(&[
        ("PITOT_CONN_DB", "postgres://user:p%40%20%22%C3%A9%2F'@host?apiKey=extra-key&sslmode=require"),
        ("PITOT_CONN_SLACK", "slackwebhook://hooks.slack.com/services/T0/B0/XYZ"),
        ("PITOT_VAR_PRIVATE_KEY", "first line\r\n  second line"),
        ("PITOT_VAR_SETTINGS", r#"{"db": {"password": "nested"}, "url": "amqp://u:in-url@h", "zone": "paris"}"#),
        ("PITOT_VAR_USE_PROXY", "true"),
        ("PITOT_VAR_TOKEN", "abc"),
        ("PITOT_VAR_LONGER_TOKEN", "own-token-2"),
        ("AWS_SECRET_ACCESS_KEY", "aws-secret"),
    ]);
    let vault = vault.noting();
    assert!(vault.connection("db").is_some() && vault.variable("settings").is_some());
    let password = ["p@ \"é/'", "p%40%20%22%C3%A9%2F%27", "p%40+%22%C3%A9%2F%27", r#"p@ \"é/'"#, r#"p@ \"\u00e9/'"#];
    let others =
        ["extra-key", "T0/B0/XYZ", "second line", "nested", "in-url", "own-token", "own-token-2", "aws-secret"];
    for secret in password.into_iter().chain(others) {
        assert_eq!(vault.mask(&format!("<{secret}>")), "<***>", "{secret}");
    }
    assert!(matches!(vault.mask("user host require paris true abc"), Cow::Borrowed(_)));
    let mut value = json!({"nested": ["a nested b", 1]});
    vault.mask_json(&mut value);
    assert_eq!(value, json!({"***": ["a *** b", 1]}));
}

#[test]
fn a_replaced_password_stays_masked() {
    let vault = vault(&[]);
    for password in ["first-password", "second-password"] {
        vault.load(vec![sealed(&vault, "db", &format!("mysql://u:{password}@h"))]).unwrap();
    }
    assert_eq!(vault.mask("first-password second-password"), "*** ***");
}

#[test]
fn a_name_is_sensitive_by_whole_words() {
    for name in ["apiKey", "X-API-Key", "APIKey", "db_password", "DBPASSWORD", "password2", "github_token", "passwords"]
    {
        assert!(secrets::is_sensitive(name), "{name}");
    }
    for name in ["max_tokens", "maxTokens", "TOKENIZED_BUCKET", "tokenizer", "secretary", "secrets_bucket", "é"] {
        assert!(!secrets::is_sensitive(name), "{name}");
    }
}

#[test]
fn a_short_secret_is_masked_only_for_its_users() {
    let vault = vault(&[("PITOT_CONN_DB", "postgres://airflow:airflow@host"), ("PITOT_VAR_TOKEN", "elevenchars")]);
    let user = vault.noting();
    assert_eq!(user.mask("airflow elevenchars"), "airflow ***");
    user.note_connection("db");
    assert_eq!(user.mask("airflow elevenchars"), "*** ***");
    assert_eq!(vault.for_run(&user.used_secrets()).mask("airflow"), "***");
    assert_eq!(vault.mask("airflow"), "airflow");
    assert_eq!(vault.connections()[0].login.as_deref(), Some("airflow"));
}

#[test]
fn sealed_data_opens_to_what_it_was() {
    let known = vault(&[("PITOT_VAR_TOKEN", "a\"long\"secret"), ("PITOT_VAR_PIN_SECRET", "12345678901")]);
    let mut token = json!("a\"long\"secret");
    known.seal(&mut token);
    let given = json!({
        "a\"long\"secret": [r#"{"in": "a\"long\"secret"}"#, 12345678901u64, "12345678901"],
        "copied": [token, "<sealed:>", "<sealed:<sealed:12345678901>"],
        "crowded": "12345678901 ".repeat(2_000),
    });
    let mut stored = given.clone();
    known.seal(&mut stored);
    let text = stored.to_string();
    assert!(!text.contains("long\\") && !text.contains("12345678901") && text.len() < 2 * given.to_string().len());

    assert!(vault(&[]).open(&mut stored.clone()).unwrap_err().message.contains("PITOT_SECRET_KEY"));
    let forgetful = Vault::new(known.key.clone(), std::iter::empty(), Vec::new()).noting();
    forgetful.open(&mut stored).unwrap();
    assert_eq!(stored, given);
    assert_eq!(forgetful.mask("12345678901"), "***");
}

#[test]
fn listings_show_no_secret_however_short() {
    let vault = vault(&[
        ("PITOT_CONN_API", "http://u:zq@host?X-Api-Key=zq&region=eu"),
        ("PITOT_CONN_BROKEN", "postgres://u:zq/x@host"),
        ("PITOT_VAR_DB_PASSWORD", "zq"),
        ("AIRFLOW_VAR_REGION", "eu"),
        ("PITOT_VAR_SETTINGS", r#"{"password": "zq", "url": "amqp://u:zq@host"}"#),
    ]);
    let connections = vault.connections();
    let variables = vault.variables();
    assert!(!json!([connections, variables]).to_string().contains("zq"));
    assert_eq!((&connections[0].extra["region"], variables[1].value.as_str()), (&json!("eu"), "eu"));
    assert!(connections[1].error.as_ref().unwrap().contains("port"));
}

#[test]
fn tasks_inherit_neither_settings_nor_connections() {
    let own = ["PITOT_TOKEN", "AIRFLOW_CONN_A", "AIRFLOW_VAR_A", "AIRFLOW_HOME", "PATH"].map(is_own_variable);
    assert_eq!(own, [true, true, true, false, false]);
}

#[test]
fn a_secret_escaped_for_markup_or_a_shell_is_masked_and_sealed() {
    let vault = vault(&[("PITOT_VAR_PASSWORD", "Tr0ub4dor&three"), ("PITOT_VAR_TOKEN", "it's <a> \"clé\"")]);
    for spelling in [
        r"Tr0ub4dor\u0026three",
        "Tr0ub4dor&amp;three",
        r"Tr0ub4dor\\u0026three",
        "Tr0ub4dor%5Cu0026three",
        r"Tr0ub4dor\u0026amp;three",
        r#"it\u0027s \u003ca\u003e \"cl\u00e9\""#,
        "it&#39;s &lt;a&gt; &#34;clé&#34;",
        "it&#x27;s &lt;a&gt; &quot;clé&quot;",
        r#"it'\''s <a> "clé""#,
        r#"it'"'"'s <a> "clé""#,
    ] {
        let text = format!("+ echo '{spelling}'");
        assert_eq!(vault.mask(&text), "+ echo '***'", "{spelling}");
        let mut value = json!(text);
        vault.seal(&mut value);
        assert!(!value.as_str().unwrap().contains(spelling), "{spelling}");
        vault.open(&mut value).unwrap();
        assert_eq!(value, json!(text));
    }
}

#[test]
fn a_name_that_only_describes_a_secret_is_not_sensitive() {
    let keys = ["account_key", "AccountKey", "pwd", "DB_PWD", "sas", "blob_sas", "shared_access_key", "secret_profile"];
    for name in keys.into_iter().chain(["webhook_url", "slackWebhookURL", "webhook_urls", "sas_url", "url_token"]) {
        assert!(secrets::is_sensitive(name), "{name}");
    }
    let places = ["token_url", "tokenURI", "private_key_file", "PASSWORD_PATH", "secret_name", "secret_names"];
    for name in places.into_iter().chain(["token_type", "shared_access_key_name", "webhook_name", "kansas", "url"]) {
        assert!(!secrets::is_sensitive(name), "{name}");
    }
}

#[test]
fn space_around_a_name_is_dropped() {
    let vault = vault(&[]);
    assert_eq!(vault.seal_variable(" vv ", "x").key, "vv");
    assert_eq!(sealed(&vault, " cc ", "http://h").key, "cc");

    let padded = vault.key.seal(SecretKind::Connection, "cc ", "http://u:earlier-password@padded");
    vault.load(vec![padded.clone(), vault.key.seal(SecretKind::Variable, " vv", "x")]).unwrap();
    assert_eq!(vault.connection("cc").unwrap().unwrap()["host"], "padded");
    assert_eq!(vault.connections()[0].id, "cc");
    assert_eq!(vault.variable("vv ").unwrap().unwrap(), "x");

    vault.load(vec![sealed(&vault, "cc", "http://exact"), padded]).unwrap();
    assert_eq!(vault.connection("cc ").unwrap().unwrap()["host"], "exact");
    assert_eq!(vault.mask("earlier-password"), "***");
}
