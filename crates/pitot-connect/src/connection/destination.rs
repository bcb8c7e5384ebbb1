//! Tells whether a connection leads to the same data as one of an outside Airflow.

use super::Connection;
use crate::Dialect;
use crate::http::cloud::{azure, gcs};
use crate::http::hook;

/// Each setting's name, as messages give it, and its value.
type Settings = Vec<(&'static str, Option<String>)>;

/// These extras can lead to another server, database or schema than the connection's fields name.
const DATABASE_EXTRAS: [&str; 8] = ["host", "hostaddr", "port", "user", "dbname", "database", "options", "unix_socket"];
/// The AWS SDK takes S3's endpoint from the first of these variables, if the connection has none.
const ENDPOINT_VARIABLES: [&str; 2] = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"];

impl Connection {
    /// Names the first setting by which this connection may lead to other data than `airflows` does.
    ///
    /// No secret is compared, so `airflows` need not have any.
    /// A bucket is the same whoever asks, so the credentials for an object store may differ.
    pub fn first_difference(&self, airflows: &Self) -> Option<&'static str> {
        let default_endpoint = ENDPOINT_VARIABLES.into_iter().find_map(|name| std::env::var(name).ok());
        let mut pairs = self.destination(default_endpoint).into_iter().zip(airflows.destination(None));
        pairs.find(|(own, other)| own != other).map(|((name, _), _)| name)
    }

    /// Returns the settings that decide which data the connection leads to. The first is always the type.
    fn destination(&self, default_endpoint: Option<String>) -> Settings {
        let of_type = |name: &str| ("type", Some(name.to_owned()));
        match self.conn_type.as_str() {
            "aws" | "s3" => {
                let own = self.text("service_config.s3.endpoint_url").or_else(|| self.text("endpoint_url"));
                let endpoint = own.or(default_endpoint).map(|url| url.trim_end_matches('/').to_owned());
                vec![of_type("aws"), ("endpoint_url", endpoint)]
            }
            // The provider always states Airflow's endpoint, so this machine's variables count only for Pitot's own.
            "google_cloud_platform" => vec![of_type("google_cloud_platform"), ("endpoint", gcs::address(self))],
            "wasb" => vec![of_type("wasb"), ("endpoint", azure::address(self))],
            "http" | "https" | "generic" => vec![
                of_type("http"),
                ("URL", Some(hook::url(self, "").trim_end_matches('/').to_owned())),
                ("login", self.login.clone()),
                ("list of headers", Some(hook::header_names(self).join(" "))),
            ],
            other => {
                let (name, usual_port) = match Dialect::of(self) {
                    Ok(Dialect::Postgres) => ("postgres", Some(5432)),
                    Ok(Dialect::MySql) => ("mysql", Some(3306)),
                    Ok(Dialect::Sqlite) | Err(_) => (other, None),
                };
                let mut settings = vec![
                    of_type(name),
                    ("host", self.host.clone()),
                    ("port", self.port.or(usual_port).map(|port| port.to_string())),
                    ("schema", self.schema.clone()),
                    ("login", self.login.clone()),
                ];
                settings.extend(DATABASE_EXTRAS.map(|extra| (extra, self.text(extra))));
                settings
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_decides_the_data_must_be_the_same() {
        for (own, airflows, difference) in [
            ("aws://key:secret@/?endpoint_url=http://s3/&region_name=eu-west-1", "aws://?endpoint_url=http://s3", None),
            ("aws://?endpoint_url=http://s3", "aws://", Some("endpoint_url")),
            ("aws://", "http://api", Some("type")),
            ("google-cloud-platform://?endpoint_url=http://a/", "google-cloud-platform://?endpoint_url=http://a", None),
            ("google-cloud-platform://", "google-cloud-platform://?endpoint_url=http://a", Some("endpoint")),
            ("wasb://?connection_string=AccountName%3Da%3BAccountKey%3Dsecret", "wasb://a.blob.core.windows.net", None),
            ("wasb://a:secret@", "wasb://b.blob.core.windows.net", Some("endpoint")),
            ("postgres://ana:secret@db/shop?sslmode=require", "postgres://ana@db:5432/shop", None),
            ("postgres://ana@db/shop", "postgres://ana@db/test", Some("schema")),
            ("postgres://ana@db/shop", "postgres://bo@db/shop", Some("login")),
            ("postgres://ana@db/shop?dbname=test", "postgres://ana@db/shop", Some("dbname")),
            ("http://ana:secret@api:81?X-Key=secret&timeout=5", "http://ana@api:81?x-key=hidden", None),
            ("http://api/https", "http://api", Some("URL")),
            ("http://api", "http://api?X-Key=hidden", Some("list of headers")),
        ] {
            let parse = |text| Connection::parse("c", text).unwrap();
            assert_eq!(parse(own).first_difference(&parse(airflows)), difference, "{own}");
        }
    }
}
