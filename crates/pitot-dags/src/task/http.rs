//! Reads HTTP requests, for tasks, sensors, webhooks and watches.

use pitot_model::definition::{HttpBody, HttpRequest};
use pitot_model::text::Template;
use serde_json::{Value, json};

use crate::read::{Field, Fields};
use crate::report::Diagnostic;
use crate::schema::{Definitions, Key, Keys, Shape, Type};

pub const URL: Key = Key::new("url", Type::Text, "An absolute URL, or a path below the connection's.");
pub const CONN: Key = Key::new("conn", Type::Text, "Gives the base URL, credentials and headers.");
pub const HEADERS: Key = Key::new("headers", Type::Pairs, "Headers, by name.");
/// The keys that [`request`] reads.
pub const REQUEST: Keys = Keys::List(&[
    URL,
    CONN,
    Key::new("method", Type::Custom(method_schema), "Default: GET, or POST with a body."),
    HEADERS,
    Key::new("body", Type::Text, "The body, as text."),
    Key::new("json", Type::Any, "The body, as a value to send as JSON."),
    Key::new(
        "status",
        Type::OneOrList(&Type::integer_between(100, 599)),
        "The statuses that count as success. Default: any 2xx.",
    ),
]);
pub const CHECKED_REQUEST: Shape = Shape::new("http", &[REQUEST, Keys::List(&[CONDITION])]).or_scalar("url");
const CONDITION: Key = Key::new(
    "condition",
    Type::Text,
    "A Jinja expression, without braces, over the reply's `status`, `headers`, `body` and `json`.",
);
const METHODS: &[&str] = &["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];

fn method_schema(definitions: &mut Definitions) -> Value {
    let lower_case = "^([Gg]et|[Pp](ost|ut|atch)|[Dd]elete|[Hh]ead|[Oo]ptions)$";
    let unset = definitions.unset();
    json!({"anyOf": [{"enum": METHODS}, {"type": "string", "pattern": lower_case}, unset]})
}

/// Reads a request that may have a `condition`.
pub fn checked_request(field: Field) -> HttpRequest {
    let fields = field.mapping(&CHECKED_REQUEST);
    HttpRequest { condition: fields.optional("condition", Field::reply_expression), ..request(&fields) }
}

pub fn request(fields: &Fields) -> HttpRequest {
    let body = fields.at_most_one(&["body", "json"]).and_then(body);
    let default_method = if body.is_some() { "POST" } else { "GET" };
    HttpRequest {
        conn: fields.optional("conn", Field::fixed_name),
        url: url(fields),
        method: fields.optional("method", |method| method.word(METHODS)).unwrap_or(default_method).to_owned(),
        headers: fields.or_default("headers", headers),
        body,
        status: fields.or_default("status", |statuses| statuses.each(|status| status.integer(100..=599))),
        condition: None,
    }
}

/// Reads `url`. It is empty where the connection's URL serves as it is. Errors do not show it, since a URL may hold a
/// token.
pub fn url(fields: &Fields) -> Template {
    fields.need(&["url", "conn"]);
    fields.or_default("url", |field| {
        let url = field.template()?;
        let start = url.0.trim_start().to_ascii_lowercase();
        let may_be_absolute = ["http://", "https://", "{{", "{%"].iter().any(|opener| start.starts_with(opener));
        if !may_be_absolute && fields.get("conn").is_none() {
            let help = "start it with https:// or http://, or add the `conn` that gives the base URL";
            return field.fail(Diagnostic::new("`url` is not an absolute URL").help(help));
        }
        Some(url)
    })
}

pub fn headers(field: Field) -> Option<Vec<(String, Template)>> {
    field.pairs(|header| {
        let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        if header.key.is_empty() || !header.key.bytes().all(is_token) {
            header.key_error(format!("{} cannot name a header", header.name()));
        }
        Some((header.key.to_owned(), header.any_template()?))
    })
}

fn body(field: Field) -> Option<HttpBody> {
    match field.key {
        "json" => field.json_template().map(HttpBody::Json),
        _ if field.is_mapping() || field.is_list() => {
            field.fail(field.mismatch("text").help("use `json` to send JSON"))
        }
        _ => field.any_template().map(HttpBody::Text),
    }
}
