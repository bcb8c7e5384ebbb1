//! Sends a request as Airflow's `HttpHook` does, for a sensor that needs only the status of the reply.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode_byte, utf8_percent_encode};

use super::transport::{Charset, header_map};
use super::{Http, OPTIONS, Reply, Request, Route, extra_headers};
use crate::{Connection, Fault};

/// Airflow waits for ever, which a service cannot afford.
const TIMEOUT: Duration = Duration::from_secs(3_600);
const REDIRECTS: usize = 30;
/// The characters that Python escapes in a path or a query.
const ILLEGAL: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

pub(crate) fn check_as_in_airflow(connection: &Connection) -> Result<(), Fault> {
    let host = connection.host.as_deref().unwrap_or_default();
    let schema = connection.schema.as_deref();
    for (differs, setting) in [
        (host.is_empty(), "no host"),
        (connection.login.is_none() && connection.password.is_some(), "a password without a login"),
        (schema.is_some_and(|schema| !matches!(schema, "http" | "https")), "a schema that is not http or https"),
        // Airflow would send the request without TLS.
        (connection.conn_type == "https" && schema.is_none() && !host.contains("://"), "the type https and no schema"),
    ] {
        if differs {
            return Err(connection.unlike_airflow(setting));
        }
    }
    connection.refuse_extras(|name, value| match name {
        "srv_lookup" | "check_response" => true,
        // Python takes the text "false" for true, and a text for no number.
        "allow_redirects" | "trust_env" => !value.is_boolean(),
        "timeout" | "max_redirects" => !value.is_number(),
        "verify" | "verify_ssl" => !value.is_boolean() && !value.as_str().is_some_and(|path| path.contains('/')),
        _ => !value.as_str().is_some_and(str::is_ascii) && !OPTIONS.split(' ').any(|option| option == name),
    })?;
    Route::of_http(connection).map(drop)
}

impl Http {
    /// Sends `request`, whose URL is an endpoint, through this client of `connection`.
    pub(crate) async fn send_as_in_airflow(
        self,
        connection: &Connection,
        request: &Request,
        guards_headers: bool,
    ) -> Result<Reply, Fault> {
        let has_own_limit = connection.text("max_redirects").is_some();
        let mut client = Self {
            timeout: connection.duration("timeout")?.unwrap_or(TIMEOUT),
            redirects: self.redirects.map(|limit| if has_own_limit { limit } else { REDIRECTS }),
            is_airflows_hook: true,
            guards_headers,
            ..self
        };
        if let Some(login) = &connection.login {
            let value = basic_authorization(login, connection.password.as_deref().unwrap_or_default())
                .map_err(|problem| connection.fault(format_args!("has a login or password that {problem}")))?;
            client.credentials.extend(header_map(&[("authorization".into(), value)], Charset::Ascii)?);
        }
        client.send(&Request { url: url(connection, &request.url), ..request.clone() }).await
    }
}

/// Returns the URL of an endpoint.
pub(crate) fn url(connection: &Connection, endpoint: &str) -> String {
    let host = connection.host.as_deref().unwrap_or_default();
    let scheme = connection.schema.as_deref().unwrap_or("http");
    let base = if host.contains("://") { host.to_owned() } else { format!("{scheme}://{host}") };
    let base = base + &connection.port.map(|port| format!(":{port}")).unwrap_or_default();
    let needs_a_slash = !(base.ends_with('/') || endpoint.is_empty() || endpoint.starts_with('/'));
    quote_url(&format!("{base}{}{endpoint}", if needs_a_slash { "/" } else { "" }))
}

/// Returns the names of the headers that the connection adds, in lower case and in order.
pub(crate) fn header_names(connection: &Connection) -> Vec<String> {
    let mut names = Vec::from_iter(extra_headers(connection).into_iter().map(|(name, _)| name.to_lowercase()));
    names.sort();
    names
}

fn basic_authorization(login: &str, password: &str) -> Result<String, &'static str> {
    Ok(format!("Basic {}", STANDARD.encode(Charset::Latin1.encode(&format!("{login}:{password}"))?)))
}

/// Quotes the path and the query as Python's `requests` does, and drops the fragment.
fn quote_url(url: &str) -> String {
    let url = url.split('#').next().unwrap_or_default();
    let host_start = url.find("://").map_or(0, |at| at + "://".len());
    let host_end = url[host_start..].find(['/', '?']).map_or(url.len(), |at| host_start + at);
    let (origin, target) = url.split_at(host_end);
    match target.split_once('?') {
        Some((path, query)) => format!("{origin}{}?{}", quote(path), quote(query)),
        None => format!("{origin}{}", quote(target)),
    }
}

/// Quotes a path or a query. Its escapes count as such only if every `%` in it begins one.
fn quote(text: &str) -> String {
    let is_escaped = text.split('%').skip(1).all(|piece| leading_escape(piece).is_some());
    let mut pieces = text.split('%');
    let mut quoted = utf8_percent_encode(pieces.next().unwrap_or_default(), ILLEGAL).to_string();
    for piece in pieces {
        let (escape, rest) = match leading_escape(piece) {
            Some((byte, rest)) if !is_escaped => (format!("%25{byte:02X}"), rest),
            Some((byte, rest)) if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => {
                (char::from(byte).to_string(), rest)
            }
            Some((byte, rest)) => (percent_encode_byte(byte).to_owned(), rest),
            None => ("%25".to_owned(), piece),
        };
        quoted.push_str(&escape);
        quoted.extend(utf8_percent_encode(rest, ILLEGAL));
    }
    quoted
}

/// Reads the two hexadecimal digits that follow a `%`, and returns their byte and the rest of the text.
fn leading_escape(text: &str) -> Option<(u8, &str)> {
    let (digits, rest) = text.split_at_checked(2)?;
    let byte = u8::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
    Some((byte, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are those of Python's `requests`.
    #[test]
    fn a_url_is_quoted_as_python_quotes_it() {
        for (target, expected) in [
            (r#"/q?f=a|b&g=[1]&h={"a":1}"#, "/q?f=a%7Cb&g=%5B1%5D&h=%7B%22a%22:1%7D"),
            ("/pc%zz 100%", "/pc%25zz%20100%25"),
            ("/u%7e%2f|[x]", "/u~%2F%7C%5Bx%5D"),
            ("/a%2fb%?c=%2f", "/a%252Fb%25?c=%2F"),
            ("/a\\b^`#f#%", "/a%5Cb%5E%60"),
            ("/é%+1;b=c,d@e", "/%C3%A9%25+1;b=c,d@e"),
        ] {
            assert_eq!(quote_url(&format!("http://[::1]:80{target}")), format!("http://[::1]:80{expected}"));
        }
    }

    #[test]
    fn credentials_and_headers_are_latin_1() {
        assert_eq!(basic_authorization("ué", "p:wwwww").unwrap(), "Basic dek6cDp3d3d3dw==");
        assert!(basic_authorization("u", "€").is_err());
        let headers = [("x-n".to_owned(), "é".to_owned())];
        assert_eq!(header_map(&headers, Charset::Latin1).unwrap()["x-n"].as_bytes(), b"\xE9");
        assert!(header_map(&headers, Charset::Ascii).unwrap_err().message.contains("not ASCII"));
    }
}
