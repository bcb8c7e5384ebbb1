//! Finds known secrets in text, in one pass.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex, RegexBuilder};
use serde_json::Value;

use crate::http::UNRESERVED;

/// Escaping twice gives a secret dozens of spellings, which would take too much memory for long ones.
const LONGEST_ESCAPED_TWICE: usize = 128;

/// A secret of fewer characters is not searched for, because it would match all over ordinary text.
const MIN_CHARS: usize = 4;
/// From this length, a secret that mixes letters with other characters is no word or number.
const MIXED_CHARS: usize = 8;
/// From this length, no secret is likely to be in a text by chance.
const LONG_CHARS: usize = 11;

/// Returns whether ordinary text may hold the secret by chance, as it may `airflow` or `4096`. Masking such a secret
/// everywhere would spoil that text, and tell its readers what the secret is.
pub(super) fn is_short(secret: &str) -> bool {
    let chars = secret.chars().take(LONG_CHARS).count();
    let is_mixed = || secret.contains(char::is_alphabetic) && !secret.chars().all(char::is_alphabetic);
    chars < MIXED_CHARS || (chars < LONG_CHARS && !is_mixed())
}

/// Returns the parts of a secret to search for: the whole, and each line by itself.
pub(super) fn searched_parts(secret: &str) -> impl Iterator<Item = &str> {
    secret.lines().map(str::trim).chain([secret]).filter(|part| part.chars().count() >= MIN_CHARS)
}

pub(super) struct Masker(Regex);

/// Finds the tokens, sessions and sign-in codes that the API makes. Pitot keeps only their digests, so it knows them
/// by their form.
pub(super) static MADE_TOKENS: LazyLock<Arc<Masker>> =
    LazyLock::new(|| Arc::new(Masker(Regex::new("pitot_[0-9a-f]{64}").expect("the pattern is valid"))));

impl Masker {
    /// Returns `None` when there is nothing to mask.
    pub fn new<'a>(secrets: impl Iterator<Item = &'a str>) -> Option<Self> {
        // Text is often escaped twice, as when Python logs a command that holds JSON.
        let escaped_once: BTreeSet<_> = secrets.flat_map(spellings).collect();
        let short = escaped_once.iter().filter(|spelling| spelling.len() <= LONGEST_ESCAPED_TWICE);
        let mut distinct: BTreeSet<_> = short.flat_map(|spelling| spellings(spelling)).collect();
        distinct.extend(escaped_once);
        // The first alternative that matches wins, so a secret must come before its own prefixes.
        let mut literals = Vec::from_iter(distinct);
        literals.sort_by_key(|literal| Reverse(literal.len()));
        let pattern = literals.iter().map(|literal| regex::escape(literal)).collect::<Vec<_>>().join("|");
        let build = || RegexBuilder::new(&pattern).size_limit(usize::MAX).build().expect("escaped literals are valid");
        (!literals.is_empty()).then(|| Self(build()))
    }

    pub fn finds_any(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    /// Returns a number that is equal for maskers of the same secrets.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.0.as_str().hash(&mut hasher);
        hasher.finish()
    }

    /// Whether the whole text is one secret.
    pub fn is_secret(&self, text: &str) -> bool {
        self.0.find(text).is_some_and(|found| found.len() == text.len())
    }

    pub fn replace<'a>(&self, text: &'a str, replacement: impl Fn(&str) -> String) -> Cow<'a, str> {
        self.0.replace_all(text, |found: &Captures<'_>| replacement(&found[0]))
    }
}

/// Returns the forms in which a secret may be printed: as it is, and escaped for a URL, JSON, HTML, SQL or a shell.
/// Many of them are equal for most secrets.
fn spellings(secret: &str) -> Vec<String> {
    let encoded = utf8_percent_encode(secret, UNRESERVED).to_string();
    let quoted = Value::from(secret).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let ascii = |unit: u16| if unit < 128 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    let python_json: String = json.encode_utf16().map(ascii).collect();
    let html = secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    vec![
        secret.to_owned(),
        // In a SQL string.
        secret.replace('\'', "''"),
        // In the message of a `Fault`.
        secret.replace(char::is_control, " "),
        // As bash's `set -x` prints it, alone and within JSON, and as Python's `shlex.quote` writes it.
        secret.replace('\'', r"'\''"),
        json.replace('\'', r"'\''"),
        python_json.replace('\'', r"'\''"),
        secret.replace('\'', r#"'"'"'"#),
        // In JSON, also as Jinja's `tojson` and Go write it.
        json.to_owned(),
        escape_markup_in_json(&python_json).replace('\'', "\\u0027"),
        escape_markup_in_json(json),
        python_json,
        // In HTML, as Jinja's `escape` and Python's `html.escape` write it, and with its quotes left alone.
        html.replace('"', "&#34;").replace('\'', "&#39;"),
        html.replace('"', "&quot;").replace('\'', "&#x27;"),
        html,
        // In a URL.
        utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string(),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        encoded.replace("%2F", "/"),
        encoded.replace("%20", "+"),
        encoded,
    ]
}

fn escape_markup_in_json(json: &str) -> String {
    json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e")
}
