//! Refuses the extras of an `aws` connection that change what Airflow does and that Pitot cannot follow.

use serde_json::Value;

use crate::{Connection, Fault};

/// Options of botocore's `Config` that Pitot follows.
const FOLLOWED: &str = "client_cert connect_timeout ignore_configured_endpoint_urls proxies read_timeout region_name \
                        response_checksum_validation s3 s3_disable_express_session_auth signature_version \
                        use_dualstack_endpoint use_fips_endpoint";
/// Options that tune botocore itself or its uploads, and change no answer.
const TUNING: &str = "account_id_endpoint_mode defaults_mode disable_request_compression endpoint_discovery_enabled \
                      inject_host_prefix max_pool_connections parameter_validation request_checksum_calculation \
                      request_min_compression_size_bytes retries tcp_keepalive user_agent user_agent_appid \
                      user_agent_extra";
const S3_OPTIONS: &str = "addressing_style payload_signing_enabled us_east_1_regional_endpoint \
                          use_accelerate_endpoint use_arn_region use_dualstack_endpoint";
const ROLE_ARGUMENTS: &str = "DurationSeconds ExternalId Policy PolicyArns RoleArn RoleSessionName Tags";
/// The extras that Pitot reads just as Airflow does.
const EXTRAS: &str = "assume_role_kwargs assume_role_method aws_access_key_id aws_secret_access_key aws_session_token \
                      config_kwargs endpoint_url profile_name region_name role_arn service_config verify";

/// Also refuses the extras that only one of Pitot and Airflow knows.
pub(crate) fn check_as_in_airflow(connection: &Connection) -> Result<(), Fault> {
    connection.only_extras(EXTRAS)?;
    only_keys(connection, "service_config.s3", &["endpoint_url bucket_name"])?;
    check(connection)
}

pub(super) fn check(connection: &Connection) -> Result<(), Fault> {
    only_keys(connection, "config_kwargs", &[FOLLOWED, TUNING])?;
    only_keys(connection, "config_kwargs.s3", &[S3_OPTIONS])?;
    only_values(connection, "config_kwargs.signature_version", &["s3v4", "v4", "unsigned"])?;
    only_values(connection, "config_kwargs.s3.addressing_style", &["auto", "path", "virtual"])?;
    object(connection, "service_config")?;
    if connection.text("role_arn").is_some() {
        only_values(connection, "assume_role_method", &["assume_role"])?;
        only_keys(connection, "assume_role_kwargs", &[ROLE_ARGUMENTS])?;
    }
    Ok(())
}

/// Returns the keys of the object at `path` whose values are not null. The steps of `path` are separated by dots.
fn object<'a>(connection: &'a Connection, path: &str) -> Result<Vec<&'a str>, Fault> {
    let mut steps = path.split('.');
    let first = steps.next().and_then(|name| connection.extra.get(name));
    match steps.fold(first, |value, step| value?.get(step)) {
        None | Some(Value::Null) => Ok(Vec::new()),
        Some(Value::Object(entries)) => {
            Ok(entries.iter().filter(|(_, value)| !value.is_null()).map(|(name, _)| name.as_str()).collect())
        }
        Some(_) => Err(connection.fault(format_args!("needs a JSON object for {path}"))),
    }
}

fn only_keys(connection: &Connection, path: &str, known: &[&str]) -> Result<(), Fault> {
    let is_known = |name: &str| known.iter().flat_map(|names| names.split(' ')).any(|known| known == name);
    match object(connection, path)?.into_iter().find(|name| !is_known(name)) {
        Some(name) => Err(connection.fault(format_args!("sets {path}.{name}, which Pitot does not support"))),
        None => Ok(()),
    }
}

fn only_values(connection: &Connection, path: &str, known: &[&str]) -> Result<(), Fault> {
    match connection.text(path).filter(|value| !known.contains(&value.as_str())) {
        Some(value) => {
            Err(connection.fault(format_args!("sets {path} to {value}, but Pitot supports only {}", known.join(", "))))
        }
        None => Ok(()),
    }
}
