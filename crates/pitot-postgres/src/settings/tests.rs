//! Tests of how connection URLs are read and refused.

use super::*;

fn refusal(url: &str) -> String {
    Settings::from_url(url).err().expect("a refusal").to_string()
}

#[test]
fn a_url_is_read_as_libpq_reads_it() {
    let url = "postgres://etl:p%40ss#1@one:6432,[::1]/my%20db?options=-c%20TimeZone%3DEtc/GMT+3&ssl=true";
    let settings = Settings::from_url(url).unwrap();
    assert_eq!(settings.to_string(), "one:6432,::1:5432");
    assert_eq!(settings.user(), "etl");
    assert_eq!(settings.get("password"), Some("p@ss#1"));
    assert_eq!(settings.database(), "my db");
    assert_eq!(settings.get("options"), Some("-c TimeZone=Etc/GMT+3"));
    assert_eq!(settings.ssl_mode(), "require");
}

#[test]
fn a_parameter_that_is_not_honoured_is_refused_by_name() {
    let pairs =
        ["ssl_mode=require", "sslmode=verify", "sslcrl=revoked.pem", "gssencmode=require", "keepalives_idle=1m"];
    for pair in pairs {
        let refusal = refusal(&format!("postgres://etl@db/dwh?{pair}"));
        assert!(refusal.starts_with(pair.split('=').next().unwrap()), "{refusal}");
    }
    assert!(refusal("postgres://etl@db/dwh?sslrootcert=system&sslmode=require").contains("verify-full"));
}

#[test]
fn a_password_that_was_not_encoded_is_never_shown() {
    for password in ["marker/x", "1/marker", "marker?x", "1?marker"] {
        let refusal = refusal(&format!("postgres://etl:{password}@db/dwh?sslmode=require"));
        assert!(refusal.contains("percent-encode") && !refusal.contains("marker"), "{refusal}");
    }
}
