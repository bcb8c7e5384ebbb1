//! Which parts of a connection or variable are secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use super::mask::MASK;
use crate::Connection;

/// Airflow's list, with cookies and delegation tokens. Without underscores, `apiKey` and `X-API-Key` match too.
const SENSITIVE: &str = "accesskey apikey authheader authorization bearer connectionstring cookie delegation \
                         keyfiledict passphrase passwd password privatekey proxies proxy secret serviceaccount \
                         servicekey token webhookurl";
const SLACK_HOOKS: &str = "hooks.slack.com";

pub(super) fn is_sensitive(name: &str) -> bool {
    let name = name.to_lowercase();
    let is_separator = |c: char| !c.is_alphanumeric();
    let letters = name.replace(is_separator, "");
    SENSITIVE.split(' ').any(|word| letters.contains(word))
        || name.split(is_separator).any(|word| word.ends_with("dsn"))
}

pub(super) fn of_connection(connection: &Connection, found: &mut Vec<String>) {
    if let Some(password) = &connection.password {
        in_text(password, true, found);
        found.extend(connection.login.iter().map(|login| STANDARD.encode(format!("{login}:{password}"))));
    }
    let host = connection.host.as_deref().unwrap_or_default();
    in_text(host, false, found);
    if connection.conn_type == "slackwebhook" || host.contains(SLACK_HOOKS) {
        found.extend(connection.url_at(host, "https").ok().as_ref().and_then(webhook_path));
    }
    connection.extra.iter().for_each(|(name, value)| in_json(value, is_sensitive(name), found));
}

pub(super) fn of_variable(key: &str, value: &str, found: &mut Vec<String>) {
    in_text(value, is_sensitive(key), found);
    if let Ok(json) = serde_json::from_str(value) {
        in_json(&json, is_sensitive(key), found);
    }
}

fn in_json(value: &Value, sensitive: bool, found: &mut Vec<String>) {
    match value {
        Value::String(text) => in_text(text, sensitive, found),
        Value::Number(number) if sensitive => found.push(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| in_json(item, sensitive, found)),
        Value::Object(map) => map.iter().for_each(|(name, item)| in_json(item, sensitive || is_sensitive(name), found)),
        _ => {}
    }
}

/// A URL's password and a Slack webhook's path are secret under any name.
pub(super) fn in_text(text: &str, sensitive: bool, found: &mut Vec<String>) {
    // Masking the value of a switch such as `use_proxy` would hide every `true` in the logs.
    if sensitive && !["true", "false", "null", "none"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        found.push(text.to_owned());
        found.extend(["Bearer ", "Basic ", "Token "].iter().find_map(|kind| text.strip_prefix(kind)).map(String::from));
    }
    let Ok(url) = Url::parse(text) else { return };
    if let Some(password) = url.password() {
        found.extend([password.to_owned(), percent_decode_str(password).decode_utf8_lossy().into_owned()]);
    }
    if url.host_str() == Some(SLACK_HOOKS) {
        found.extend(webhook_path(&url));
    }
}

fn webhook_path(url: &Url) -> Option<String> {
    let path = url.path().strip_prefix("/services").unwrap_or(url.path()).trim_matches('/');
    path.contains('/').then(|| path.to_owned())
}

/// Replaces whatever has a sensitive name, however short it is.
pub(super) fn hide_sensitive(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(hide_sensitive),
        Value::Object(map) => {
            for (name, item) in map.iter_mut().filter(|(_, item)| !item.is_null()) {
                if is_sensitive(name) { *item = MASK.into() } else { hide_sensitive(item) }
            }
        }
        _ => {}
    }
}
