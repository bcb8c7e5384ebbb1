//! Which parts of a connection or variable are secret.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use pitot_model::sealed::MASK;
use regex::Regex;
use serde_json::Value;
use url::Url;

use crate::Connection;

/// Airflow's list, with cookies, delegation tokens and further kinds of key. The entries have no underscores, so that
/// `apiKey` and `X-API-Key` match too.
const SENSITIVE: &str = "accesskey accesstokens accountkey apikey apitokens authheader authkey authorization \
                         authtokens bearer connectionstring cookie delegation dsn encryptionkey fernetkey keyfiledict \
                         masterkey passphrase passwd password privatekey proxies proxy pwd secret secretkey \
                         serviceaccount servicekey sharedaccesssignature sharedkey signingkey sshkey subscriptionkey \
                         token webhookuri webhookurl";
/// A name that ends in one of these words says where a secret is, or of what kind, as `token_url` does.
const DESCRIPTIVE: &str = "arn dir directory endpoint file filename filepath folder name path type uri url";
const SLACK_HOOKS: &str = "hooks.slack.com";

/// Returns whether a value with this name is a secret. A sensitive word must end where a word of the name ends:
/// `DBPASSWORD` is sensitive, and `TOKENIZED_BUCKET` is not.
pub(super) fn is_sensitive(name: &str) -> bool {
    let lowered: Vec<String> = words(name).map(str::to_lowercase).collect();
    if let [earlier @ .., last] = lowered.as_slice() {
        let singular = last.strip_suffix('s').unwrap_or(last.as_str());
        if DESCRIPTIVE.split(' ').any(|word| word == singular) {
            // The URL of a webhook, and a URL with a shared access signature, grant access by themselves.
            let grants_access =
                earlier.last().is_some_and(|word| word == "sas") || earlier.concat().ends_with("webhook");
            return grants_access && matches!(singular, "url" | "uri");
        }
    }
    let ends_sensitively = |letters: &str| SENSITIVE.split(' ').any(|word| letters.ends_with(word));
    let mut letters = String::new();
    for word in &lowered {
        letters.push_str(word);
        // Azure's `sas` counts only as a whole word, because words such as `kansas` end in it.
        if word == "sas" || ends_sensitively(&letters) {
            return true;
        }
    }
    // `db_passwords` holds passwords, but `max_tokens` holds a count.
    letters.strip_suffix('s').is_some_and(|singular| ends_sensitively(singular) && !singular.ends_with("token"))
}

/// Splits a name into words: `APIKey2_of` has the words `API`, `Key` and `of`.
fn words(name: &str) -> impl Iterator<Item = &str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new("[A-Z]?[a-z]+|[A-Z]+").expect("the pattern is valid"));
    let mut position = 0;
    std::iter::from_fn(move || {
        let word = WORD.find_at(name, position)?;
        // The last of several capitals begins the next word.
        let ends_with_next_initial = word.len() > 1 && name[word.end()..].starts_with(|c: char| c.is_ascii_lowercase());
        position = word.end() - usize::from(ends_with_next_initial);
        Some(&name[word.start()..position])
    })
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
    for (name, value) in &connection.extra {
        in_json(value, is_sensitive(name), found);
    }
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

/// Adds the secrets in `text` to `found`: all of it if its name is `sensitive`, and under any name a URL's password, a
/// Slack webhook's path and a shared access signature of Azure.
pub(super) fn in_text(text: &str, sensitive: bool, found: &mut Vec<String>) {
    // Masking the value of a switch such as `use_proxy` would hide every `true` in the logs.
    if sensitive && !["true", "false", "null", "none"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        found.push(text.to_owned());
        found.extend(["Bearer ", "Basic ", "Token "].iter().find_map(|kind| text.strip_prefix(kind)).map(String::from));
    }
    for signature in azure_signatures(text) {
        found.extend([signature.to_owned(), percent_decode_str(signature).decode_utf8_lossy().into_owned()]);
    }
    let Ok(url) = Url::parse(text) else { return };
    if let Some(password) = url.password() {
        found.extend([password.to_owned(), percent_decode_str(password).decode_utf8_lossy().into_owned()]);
    }
    if url.host_str() == Some(SLACK_HOOKS) {
        found.extend(webhook_path(&url));
    }
}

/// Returns the secret part of each shared access signature in `text`. That part is 32 bytes in base64.
fn azure_signatures(text: &str) -> impl Iterator<Item = &str> {
    static SIGNATURE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[?&]sig=[A-Za-z0-9+/=%]{43,}").expect("the pattern is valid"));
    SIGNATURE.find_iter(text).map(|found| &found.as_str()["?sig=".len()..])
}

fn webhook_path(url: &Url) -> Option<String> {
    let path = url.path().strip_prefix("/services").unwrap_or(url.path()).trim_matches('/');
    path.contains('/').then(|| path.to_owned())
}

/// Replaces whatever has a sensitive name, and the password of a URL, however short it is.
pub(super) fn hide_sensitive(value: &mut Value) {
    match value {
        Value::String(text) => *text = hide_in_text(text),
        Value::Array(items) => items.iter_mut().for_each(hide_sensitive),
        Value::Object(map) => {
            for (name, item) in map.iter_mut().filter(|(_, item)| !item.is_null()) {
                if is_sensitive(name) { *item = MASK.into() } else { hide_sensitive(item) }
            }
        }
        _ => {}
    }
}

/// Does what [`hide_sensitive`] does for a text, which may be a URL or JSON. A text that has nothing to hide stays as
/// it is written.
pub(super) fn hide_in_text(text: &str) -> String {
    if let Ok(mut url) = Url::parse(text)
        && url.password().is_some()
        && url.set_password(Some(MASK)).is_ok()
    {
        return url.into();
    }
    let Ok(json) = serde_json::from_str::<Value>(text) else { return text.to_owned() };
    let mut hidden = json.clone();
    hide_sensitive(&mut hidden);
    if hidden == json { text.to_owned() } else { hidden.to_string() }
}
