//! Parses libpq's URLs. Unlike web URLs, they can have several hosts, and `+` and `#` are ordinary characters.

use percent_encoding::percent_decode_str;

/// Returns the URL's parameters. The error shows no part of the URL, since an unencoded password can end up in any
/// part.
pub(super) fn parameters(url: &str) -> Result<Vec<(String, String)>, &'static str> {
    let (_, rest) = url.trim().split_once("://").ok_or("it does not start with postgres://")?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (credentials, places) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    if database.contains('@') {
        return Err("the name of its database holds an @");
    }
    let mut hosts = Vec::new();
    let mut ports = Vec::new();
    for place in places.split(',') {
        let (host, port) = place.rsplit_once(':').filter(|_| !place.ends_with(']')).unwrap_or((place, ""));
        if !port.is_empty() && port.parse::<u16>().is_err() {
            return Err("its port is not a number up to 65535");
        }
        hosts.push(host.trim_start_matches('[').trim_end_matches(']'));
        ports.push(port);
    }
    let hosts = hosts.join(",");
    let ports = ports.join(",");
    let mut pairs = vec![
        ("user", user),
        ("password", password),
        ("host", hosts.as_str()),
        ("port", ports.as_str()),
        ("dbname", database),
    ];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=') {
            // libpq takes this from JDBC.
            Some(("ssl", "true")) => pairs.push(("sslmode", "require")),
            Some((name, value)) if !name.contains('@') => pairs.push((name, value)),
            _ => return Err("a parameter is not written as name=value"),
        }
    }
    let mut parameters = Vec::new();
    for (name, value) in pairs {
        parameters.push((decode(name)?, decode(value)?));
    }
    Ok(parameters)
}

fn decode(text: &str) -> Result<String, &'static str> {
    percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| "it is not UTF-8 once it is decoded")
}
