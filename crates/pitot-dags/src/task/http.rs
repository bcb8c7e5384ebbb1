//! HTTP requests, for tasks, sensors, webhooks and watches.

use pitot_model::definition::{HttpBody, HttpRequest};
use pitot_model::text::Template;

use crate::read::{Field, Fields};
use crate::report::Diagnostic;

pub const REQUEST: &[&str] = &["url", "conn", "method", "headers", "body", "json", "status"];
const METHODS: &[&str] = &["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];

/// A request that may have a `condition`.
pub fn checked_request(field: Field) -> HttpRequest {
    let fields = field.mapping_or("url", &[REQUEST, &["condition"]]);
    HttpRequest { condition: fields.optional("condition", Field::reply_expression), ..request(&fields) }
}

pub fn request(fields: &Fields) -> HttpRequest {
    let body = fields.at_most_one(&["body", "json"]).and_then(body);
    let usual_method = if body.is_some() { "POST" } else { "GET" };
    HttpRequest {
        conn: fields.optional("conn", Field::fixed_text),
        url: url(fields),
        method: fields.optional("method", |method| method.word(METHODS)).unwrap_or(usual_method).to_owned(),
        headers: fields.or_default("headers", headers),
        body,
        status: fields.or_default("status", |statuses| statuses.each(|status| status.integer(100..=599))),
        condition: None,
    }
}

/// Empty where the connection's URL serves as it is. Faults do not show it, since a URL may hold a token.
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
