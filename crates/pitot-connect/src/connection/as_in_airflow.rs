//! Tells whether Pitot would use a connection just as Airflow's hook does, which a task of an Airflow file needs.

use serde_json::Value;

use super::Connection;
use crate::{Fault, aws, http, sql};

impl Connection {
    /// Fails if the connection has a type or a setting that Pitot would ignore, or would read in another way.
    pub fn check_as_in_airflow(&self) -> Result<(), Fault> {
        match self.conn_type.as_str() {
            "aws" | "s3" => aws::extras::check_as_in_airflow(self),
            "google_cloud_platform" => http::cloud::gcs::check_as_in_airflow(self),
            "wasb" => http::cloud::azure::check_as_in_airflow(self),
            "http" | "https" | "generic" => http::hook::check_as_in_airflow(self),
            _ => sql::check_as_in_airflow(self),
        }
    }

    /// Refuses each extra that is set, unless it is in `known`, whose items are separated by spaces.
    pub(crate) fn only_extras(&self, known: &str) -> Result<(), Fault> {
        self.refuse_extras(|name, _| !known.split(' ').any(|known| known == name))
    }

    /// Refuses each extra that is set, and for whose name and value `differs` holds.
    pub(crate) fn refuse_extras(&self, differs: impl Fn(&str, &Value) -> bool) -> Result<(), Fault> {
        match self.extra.iter().find(|(name, value)| !value.is_null() && differs(name, value)) {
            Some((name, _)) => Err(self.unlike_airflow(&format!("the extra {name}"))),
            None => Ok(()),
        }
    }

    pub(crate) fn unlike_airflow(&self, setting: &str) -> Fault {
        self.fault(format_args!("has {setting}, which only Airflow's own hook follows as Airflow does"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_setting_is_ignored() {
        let check = |text| Connection::parse("c", text).unwrap().check_as_in_airflow().map_err(|fault| fault.message);
        for text in [
            "aws://key:secret@/?region_name=eu-west-1&verify=/ca.pem",
            "postgres://ana:secret@db/shop?sslmode=require&pool_size=2",
            "mysql://ana@db/shop?charset=utf8mb4",
            "http://ana:secret@api:8080?X-Team=data",
            "google-cloud-platform://?extra__google_cloud_platform__key_path=/key.json&key_secret_name=",
            "wasb://sales:key@sales.blob.core.windows.net",
        ] {
            assert_eq!(check(text), Ok(()), "{text}");
        }
        for (text, named) in [
            ("aws://?role_arn=arn&assume_role_method=assume_role_with_saml", "assume_role_method"),
            ("aws://?anonymous=true", "anonymous"),
            ("postgres://db/shop?iam=true", "iam"),
            ("postgres://db/shop?cursor=realdictcursor", "cursor"),
            ("postgres://db/shop?unheard_of=1", "unheard_of"),
            ("mysql://db/shop?iam=true", "iam"),
            ("google-cloud-platform://?endpoint_url=http://gcs", "endpoint_url"),
            ("wasb://sales@?managed_identity_client_id=id", "managed_identity_client_id"),
            ("wasb://sales:key@azurite:10000", "host"),
            ("http://:token@api", "password"),
            ("http://api/v1", "schema"),
            (r#"{"conn_type": "http", "host": "api", "extra": {"headers": {"a": "b"}}}"#, "headers"),
        ] {
            assert!(check(text).is_err_and(|message| message.contains(named)), "{text}");
        }
    }
}
