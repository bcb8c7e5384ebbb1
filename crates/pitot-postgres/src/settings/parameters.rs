//! The parameters that libpq knows, and the values that Pitot can honour.

use std::collections::BTreeMap;

use Values::{Any, Number, OneOf, Unsupported};

#[derive(Clone, Copy)]
enum Values {
    Any,
    Number,
    OneOf(&'static [&'static str]),
    Unsupported,
}

const SWITCH: Values = OneOf(&["0", "1"]);

/// Each parameter's name, its environment variable, and its values.
const PARAMETERS: &[(&str, Option<&str>, Values)] = &[
    ("host", Some("PGHOST"), Any),
    ("hostaddr", Some("PGHOSTADDR"), Any),
    ("port", Some("PGPORT"), Any),
    ("dbname", Some("PGDATABASE"), Any),
    ("user", Some("PGUSER"), Any),
    ("password", Some("PGPASSWORD"), Any),
    ("passfile", Some("PGPASSFILE"), Any),
    ("options", Some("PGOPTIONS"), Any),
    ("application_name", Some("PGAPPNAME"), Any),
    ("fallback_application_name", None, Any),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT"), Number),
    ("keepalives", None, SWITCH),
    ("keepalives_idle", None, Number),
    ("keepalives_interval", None, Number),
    ("keepalives_count", None, Number),
    ("tcp_user_timeout", None, Number),
    (
        "target_session_attrs",
        Some("PGTARGETSESSIONATTRS"),
        OneOf(&["any", "read-write", "read-only", "primary", "standby", "prefer-standby"]),
    ),
    ("sslmode", Some("PGSSLMODE"), OneOf(&["disable", "allow", "prefer", "require", "verify-ca", "verify-full"])),
    ("sslrootcert", Some("PGSSLROOTCERT"), Any),
    ("sslcert", Some("PGSSLCERT"), Any),
    ("sslkey", Some("PGSSLKEY"), Any),
    ("sslsni", Some("PGSSLSNI"), SWITCH),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION"), OneOf(&["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"])),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION"), OneOf(&["TLSv1.2", "TLSv1.3"])),
    ("channel_binding", Some("PGCHANNELBINDING"), OneOf(&["disable", "prefer", "require"])),
    // These change nothing. Text travels as UTF-8, which has every character, and servers no longer compress.
    ("client_encoding", None, Any),
    ("sslcompression", None, SWITCH),
    // These are allowed as far as they ask for what Pitot does anyway.
    ("gssencmode", Some("PGGSSENCMODE"), OneOf(&["disable", "prefer"])),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS"), OneOf(&["disable"])),
    ("sslcertmode", Some("PGSSLCERTMODE"), OneOf(&["allow"])),
    ("sslnegotiation", Some("PGSSLNEGOTIATION"), OneOf(&["postgres"])),
    ("gsslib", None, Unsupported),
    ("krbsrvname", None, Unsupported),
    ("replication", None, Unsupported),
    ("require_auth", Some("PGREQUIREAUTH"), Unsupported),
    ("requirepeer", Some("PGREQUIREPEER"), Unsupported),
    ("requiressl", Some("PGREQUIRESSL"), Unsupported),
    ("service", Some("PGSERVICE"), Unsupported),
    ("sslcrl", Some("PGSSLCRL"), Unsupported),
    ("sslcrldir", Some("PGSSLCRLDIR"), Unsupported),
    ("sslpassword", None, Unsupported),
];

pub(super) fn from_environment() -> BTreeMap<String, String> {
    let mut values = BTreeMap::new();
    for &(name, variable, _) in PARAMETERS {
        let value = variable.and_then(|variable| std::env::var(variable).ok()).filter(|value| !value.is_empty());
        values.extend(value.map(|value| (name.to_owned(), value)));
    }
    values
}

/// Checks one parameter. The error never shows the value, which may be a secret.
pub(super) fn check(name: &str, value: &str) -> Result<(), String> {
    let Some(&(_, variable, values)) = PARAMETERS.iter().find(|(known, ..)| *known == name) else {
        return Err(format!("{name} is not a connection parameter of PostgreSQL"));
    };
    let name = variable.map_or_else(|| name.to_owned(), |variable| format!("{name} (or {variable})"));
    match values {
        Number if value.trim().parse::<i32>().is_err() => Err(format!("{name} needs a whole number")),
        OneOf(choices) if !choices.contains(&value) => Err(format!("{name} can only be {}", choices.join(", "))),
        Unsupported => Err(format!("{name} is not supported")),
        _ => Ok(()),
    }
}
