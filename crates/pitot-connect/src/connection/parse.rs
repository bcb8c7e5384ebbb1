//! Airflow's URI and JSON forms. A problem is described and never quoted, since any part may be a password.

use percent_encoding::percent_decode_str;
use pitot_model::{JsonMap, limits, text};
use serde_json::Value;

use super::{Connection, scalar_text};
use crate::Fault;

const FIELDS: [&str; 10] =
    ["conn_id", "conn_type", "description", "host", "port", "login", "password", "schema", "extra", "uri"];

impl Connection {
    /// Reads a URI, or a JSON object.
    pub fn parse(id: &str, text: &str) -> Result<Self, Fault> {
        let text = text.trim();
        if !text.starts_with('{') {
            return named(id, from_uri(text));
        }
        let fields: Result<JsonMap, String> = pitot_model::json::parse(text).map_err(|error| bad_json(&error));
        named(id, fields.and_then(|fields| from_fields(&fields)))
    }

    /// Reads an object with Airflow's fields, or a string that [`Connection::parse`] takes.
    pub fn from_json(id: &str, value: &Value) -> Result<Self, Fault> {
        match value {
            Value::String(text) => Self::parse(id, text),
            Value::Object(fields) => named(id, from_fields(fields)),
            _ => named(id, Err("it is neither a URI nor a JSON object".into())),
        }
    }
}

fn named(id: &str, parsed: Result<Connection, String>) -> Result<Connection, Fault> {
    let id = id.trim();
    text::check_name("a connection's id", id, limits::NAME_BYTES).map_err(Fault::permanent)?;
    let connection =
        parsed.map_err(|problem| Fault::permanent(format!("connection {id:?} is not valid: {problem}")))?;
    Ok(Connection { id: id.to_owned(), ..connection })
}

/// Describes a JSON error by its position alone, because serde_json's own messages can quote the input.
pub(super) fn bad_json(error: &serde_json::Error) -> String {
    format!(
        "it is not a well-formed JSON object of at most 128 levels (line {}, column {})",
        error.line(),
        error.column()
    )
}

fn from_fields(fields: &JsonMap) -> Result<Connection, String> {
    if let Some(unknown) = fields.keys().find(|name| !FIELDS.contains(&name.as_str())) {
        return Err(format!("it has the unknown field {unknown:?}; the fields are {}", FIELDS.join(", ")));
    }
    // A list or a mapping has no text, and a fraction such as 1.10 would lose its spelling.
    let is_unfit = |value: &Value| value.is_array() || value.is_object() || value.is_f64();
    if let Some((name, _)) = fields.iter().find(|(name, value)| name.as_str() != "extra" && is_unfit(value)) {
        return Err(format!("its {name} is neither text nor a whole number"));
    }
    let field = |name: &str| fields.get(name).and_then(scalar_text);
    if let Some(uri) = field("uri") {
        let may_go_with_uri = |name: &str| matches!(name, "uri" | "conn_id" | "description");
        if let Some((name, _)) = fields.iter().find(|(name, value)| !may_go_with_uri(name) && !value.is_null()) {
            return Err(format!("it has both a uri and the field {name}; put that into the uri"));
        }
        return Ok(Connection { description: field("description"), ..from_uri(&uri)? });
    }
    Ok(Connection {
        id: String::new(),
        conn_type: field("conn_type").map_or("generic".into(), |name| normal_type(&name)),
        description: field("description"),
        host: field("host").map(|host| host.trim().to_owned()),
        port: field("port")
            .map(|port| port.trim().parse().map_err(|_| "its port is not a number up to 65535"))
            .transpose()?,
        login: field("login"),
        password: field("password"),
        schema: field("schema"),
        extra: extra_object(fields.get("extra").unwrap_or(&Value::Null))?,
    })
}

fn extra_object(extra: &Value) -> Result<JsonMap, String> {
    let object = match extra {
        Value::Null => Some(JsonMap::new()),
        Value::String(text) if text.trim().is_empty() => Some(JsonMap::new()),
        Value::String(text) => pitot_model::json::parse(text).ok(),
        other => other.as_object().cloned(),
    };
    object.ok_or_else(|| "its extra is not a JSON object".into())
}

/// Normalizes a connection type, and drops the driver of a SQLAlchemy URL, as in `postgresql+psycopg2`.
fn normal_type(name: &str) -> String {
    match name.split('+').next().unwrap_or(name).trim().to_lowercase().as_str() {
        "postgresql" => "postgres".into(),
        other => other.replace('-', "_"),
    }
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let is_scheme = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "+-_.".contains(c));
    text.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

/// Splits off a host's own protocol, which Airflow writes before the login, as in
/// `jdbc://jdbc:postgresql://login@host`.
fn split_protocol(rest: &str) -> Result<(Option<&str>, &str), String> {
    let Some((protocol, after)) = rest.split_once("://") else { return Ok((None, rest)) };
    if split_scheme(rest).is_some() || protocol.starts_with("jdbc:") {
        Ok((Some(protocol), after))
    } else if protocol.contains('/') {
        // The `://` is a part of the schema.
        Ok((None, rest))
    } else {
        Err("it has a second :// in its login, password or host; percent-encode that, or use JSON".into())
    }
}

fn from_uri(uri: &str) -> Result<Connection, String> {
    // Airflow leaves the scheme out for a connection without a type.
    let parts = split_scheme(uri).or_else(|| Some(("generic", uri.strip_prefix("//")?)));
    let (scheme, rest) = parts.ok_or("write it as type://login:password@host:port/schema, or as JSON")?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut connection = Connection { conn_type: normal_type(scheme), extra: extras(query)?, ..Connection::default() };
    if connection.conn_type == "sqlite" {
        connection.host = decode(rest)?.map(|path| sqlite_path(&path));
        return Ok(connection);
    }
    let (protocol, rest) = split_protocol(rest)?;
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (user, address) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (login, password) = user.split_once(':').unwrap_or((user, ""));
    let (host, port) = address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, ""));
    if !port.is_empty() {
        let problem = "its port is not a number up to 65535; percent-encode any / or ? in the login and password";
        connection.port = Some(port.parse().map_err(|_| problem)?);
    }
    connection.host = match protocol {
        Some(protocol) => decode(host)?.map(|host| format!("{protocol}://{host}")),
        None => decode(host.trim_matches(['[', ']']))?,
    };
    Ok(Connection { login: decode(login)?, password: decode(password)?, schema: decode(path)?, ..connection })
}

/// Returns the file that a SQLite URI names. Three slashes and four both begin an absolute path.
fn sqlite_path(path: &str) -> String {
    match path.trim_matches('/') {
        ":memory:" => ":memory:".into(),
        trimmed if path.starts_with('/') => format!("/{trimmed}"),
        trimmed => trimmed.into(),
    }
}

fn decode(part: &str) -> Result<Option<String>, String> {
    let text = percent_decode_str(part).decode_utf8().map_err(|_| "it has a %-escape that is not UTF-8")?;
    Ok(Some(text.into_owned()).filter(|text| !text.is_empty()))
}

fn extras(query: &str) -> Result<JsonMap, String> {
    let mut extra = JsonMap::new();
    for (name, text) in url::form_urlencoded::parse(query.as_bytes()) {
        if name == "__extra__" {
            extra.extend(extra_object(&Value::from(text))?);
            continue;
        }
        // Airflow reads each value as JSON if it can. A secret such as `1e5` must not turn into another number.
        let keeps_its_text = |value: &Value| value.as_number().is_none_or(|number| number.to_string() == text);
        let value = serde_json::from_str(&text).ok().filter(keeps_its_text);
        extra.insert(name.into_owned(), value.unwrap_or_else(|| text.into()));
    }
    Ok(extra)
}
