//! Turns an Airflow `aws` connection into the SDK's settings.

use std::time::Duration;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_s3::config::{Credentials, ResponseChecksumValidation, SharedCredentialsProvider};
use url::Url;

use super::connector::http_client;
use super::extras;
use crate::http::Route;
use crate::{Connection, Fault};

const DEFAULT_REGION: &str = "us-east-1";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The limit of one request, which must be longer than SQS's long poll.
const OPERATION_TIMEOUT: Duration = Duration::from_secs(30);

/// Builds the settings that all services share. They hold none of the connection's endpoints, since each service has
/// its own rule for them.
pub(super) async fn load(connection: &Connection) -> Result<SdkConfig, Fault> {
    extras::check(connection)?;
    let keys = keys(connection)?;
    let anonymous = connection.flag("anonymous") == Some(true)
        || connection.text("config_kwargs.signature_version").as_deref() == Some("unsigned");
    let mut config = if keys.is_some() || anonymous {
        let region = region(connection).unwrap_or(Region::from_static(DEFAULT_REGION));
        without_environment(Some(region), keys.filter(|_| !anonymous).map(SharedCredentialsProvider::new))
    } else {
        default_chain(connection).await
    };
    if ignores_configured_endpoints(connection) {
        config = without_environment(config.region().cloned(), config.credentials_provider());
    }
    if let Some(role) = connection.text("role_arn") {
        let credentials = assume_role(connection, role, &config).await?;
        config = config.into_builder().credentials_provider(credentials).build();
    }
    with_options(config, connection, &Route::of_aws(connection, true)?)
}

fn without_environment(region: Option<Region>, credentials: Option<SharedCredentialsProvider>) -> SdkConfig {
    let mut config = SdkConfig::builder().behavior_version(BehaviorVersion::latest()).region(region);
    config.set_time_source(Some(Default::default()));
    config.set_credentials_provider(credentials);
    config.build()
}

/// Adds the timeouts, HTTP client and options that hold for every service.
fn with_options(config: SdkConfig, connection: &Connection, route: &Route) -> Result<SdkConfig, Fault> {
    // The SDK must not retry, because callers back off themselves and count their requests.
    let mut config = config.into_builder().retry_config(RetryConfig::disabled());
    config.set_timeout_config(Some(timeouts(connection, OPERATION_TIMEOUT)?));
    config.set_http_client(http_client(route, connection)?);
    if let Some(is_on) = connection.flag("config_kwargs.use_fips_endpoint") {
        config.set_use_fips(Some(is_on));
    }
    if let Some(is_on) = connection.flag("config_kwargs.use_dualstack_endpoint") {
        config.set_use_dual_stack(Some(is_on));
    }
    if connection.text("config_kwargs.response_checksum_validation").as_deref() == Some("when_required") {
        config.set_response_checksum_validation(Some(ResponseChecksumValidation::WhenRequired));
    }
    Ok(config.build())
}

fn timeouts(connection: &Connection, operation: Duration) -> Result<TimeoutConfig, Fault> {
    let connect = connection.duration("config_kwargs.connect_timeout")?.unwrap_or(CONNECT_TIMEOUT);
    Ok(TimeoutConfig::builder().connect_timeout(connect).operation_timeout(operation).build())
}

fn region(connection: &Connection) -> Option<Region> {
    connection.text("config_kwargs.region_name").or_else(|| connection.text("region_name")).map(Region::new)
}

fn ignores_configured_endpoints(connection: &Connection) -> bool {
    connection.flag("config_kwargs.ignore_configured_endpoint_urls") == Some(true)
}

fn keys(connection: &Connection) -> Result<Option<Credentials>, Fault> {
    let extra = |name: &str| connection.text(name).or_else(|| connection.text(&format!("session_kwargs.{name}")));
    // A whole pair among the extras wins over a login or password that stands alone.
    let pair = connection.login.clone().zip(connection.password.clone());
    let (id, secret) = pair.or_else(|| extra("aws_access_key_id").zip(extra("aws_secret_access_key"))).unzip();
    let id = id.or_else(|| connection.login.clone()).or_else(|| extra("aws_access_key_id"));
    let secret = secret.or_else(|| connection.password.clone()).or_else(|| extra("aws_secret_access_key"));
    match (id, secret) {
        (Some(id), Some(secret)) => {
            Ok(Some(Credentials::new(id, secret, extra("aws_session_token"), None, "connection")))
        }
        (None, None) => Ok(None),
        _ => Err(connection.fault("needs both an access key id and a secret access key, or neither")),
    }
}

async fn default_chain(connection: &Connection) -> SdkConfig {
    let mut loader = aws_config::defaults(BehaviorVersion::latest());
    let mut profile_region = ProfileFileRegionProvider::builder();
    if let Some(profile) = connection.text("profile_name") {
        // In the default chain, keys in the environment would win over the profile that was asked for.
        let credentials = ProfileFileCredentialsProvider::builder().profile_name(&profile).build();
        loader = loader.profile_name(&profile).credentials_provider(credentials);
        profile_region = profile_region.profile_name(profile);
    }
    // The instance's own region is not asked for: that stalls off EC2, and buckets are followed to their region.
    let region = RegionProviderChain::first_try(region(connection))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(profile_region.build())
        .or_else(DEFAULT_REGION);
    loader.region(region).load().await
}

/// Builds the settings for STS. As in Airflow, `endpoint_url` does not apply to STS, and `verify` does not apply to
/// AWS's own STS.
fn sts_config(connection: &Connection, config: &SdkConfig) -> Result<SdkConfig, Fault> {
    let variables = ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"].into_iter();
    let configured = variables.filter_map(|name| std::env::var(name).ok()).find(|url| !url.is_empty());
    let own = endpoint(connection, "sts_endpoint_url")?.or(service_endpoint(connection, "sts")?);
    let url = own.or(configured.filter(|_| !ignores_configured_endpoints(connection)));
    let route = Route::of_aws(connection, url.is_some())?;
    let sts = match url {
        Some(url) => {
            let sts = without_environment(config.region().cloned(), config.credentials_provider());
            sts.into_builder().endpoint_url(url).build()
        }
        None => config.clone(),
    };
    with_options(sts, connection, &route)
}

async fn assume_role(
    connection: &Connection,
    role: String,
    config: &SdkConfig,
) -> Result<SharedCredentialsProvider, Fault> {
    let sts = sts_config(connection, config)?;
    let argument = |name: &str| connection.text(&format!("assume_role_kwargs.{name}"));
    let session = argument("RoleSessionName").unwrap_or("pitot".into());
    let mut provider = AssumeRoleProvider::builder(role).configure(&sts).session_name(session);
    if let Some(id) = connection.text("external_id").or_else(|| argument("ExternalId")) {
        provider = provider.external_id(id);
    }
    if let Some(policy) = argument("Policy") {
        provider = provider.policy(policy);
    }
    if let Some(length) = connection.duration("assume_role_kwargs.DurationSeconds")? {
        provider = provider.session_length(length);
    }
    let policies = role_list(connection, "PolicyArns", "arn")?;
    if !policies.is_empty() {
        provider = provider.policy_arns(policies);
    }
    let tag_keys = role_list(connection, "Tags", "Key")?;
    if !tag_keys.is_empty() {
        provider = provider.tags(tag_keys.into_iter().zip(role_list(connection, "Tags", "Value")?));
    }
    Ok(SharedCredentialsProvider::new(provider.build().await))
}

/// Returns one field of each object in the list `name` among `assume_role_kwargs`.
fn role_list(connection: &Connection, name: &str, field: &str) -> Result<Vec<String>, Fault> {
    let list = connection.extra.get("assume_role_kwargs").and_then(|arguments| arguments.get(name));
    let Some(list) = list.filter(|list| !list.is_null()) else { return Ok(Vec::new()) };
    let fields: Option<Vec<String>> =
        list.as_array().and_then(|items| items.iter().map(|item| item[field].as_str().map(str::to_owned)).collect());
    fields
        .ok_or_else(|| connection.fault(format!("needs a list of objects with {field} for assume_role_kwargs.{name}")))
}

pub(super) fn s3_client(config: &SdkConfig, connection: &Connection) -> Result<aws_sdk_s3::Client, Fault> {
    let timeout = connection.duration("config_kwargs.read_timeout")?.unwrap_or(OPERATION_TIMEOUT);
    let mut s3 = aws_sdk_s3::config::Builder::from(config).timeout_config(timeouts(connection, timeout)?);
    let mut has_endpoint = config.endpoint_url().is_some()
        || (config.service_config().is_some() && std::env::var_os("AWS_ENDPOINT_URL_S3").is_some());
    if let Some(url) = service_endpoint(connection, "s3")?.or(endpoint(connection, "endpoint_url")?) {
        s3 = s3.endpoint_url(url);
        has_endpoint = true;
    }
    if let Some(is_on) = connection.flag("config_kwargs.s3.use_dualstack_endpoint") {
        s3.set_use_dual_stack(Some(is_on));
    }
    if let Some(is_on) = connection.flag("config_kwargs.s3.use_accelerate_endpoint") {
        s3.set_accelerate(Some(is_on));
    }
    if let Some(is_on) = connection.flag("config_kwargs.s3.use_arn_region") {
        s3.set_use_arn_region(Some(is_on));
    }
    if let Some(is_off) = connection.flag("config_kwargs.s3_disable_express_session_auth") {
        s3.set_disable_s3_express_session_auth(Some(is_off));
    }
    let path_style = match connection.text("config_kwargs.s3.addressing_style").as_deref() {
        Some("path") => true,
        Some("virtual") => false,
        _ => has_endpoint,
    };
    Ok(aws_sdk_s3::Client::from_conf(s3.force_path_style(path_style).build()))
}

pub(super) fn service_endpoint(connection: &Connection, service: &str) -> Result<Option<String>, Fault> {
    endpoint(connection, &format!("service_config.{service}.endpoint_url"))
}

pub(super) fn endpoint(connection: &Connection, extra: &str) -> Result<Option<String>, Fault> {
    let is_plain = |url: Url| url.scheme().starts_with("http") && url.password().is_none() && url.query().is_none();
    match connection.text(extra) {
        Some(url) if !Url::parse(&url).is_ok_and(is_plain) => {
            Err(connection.fault(format_args!("needs a URL such as https://host:9000 for {extra}")))
        }
        url => Ok(url.map(|url| url.trim_end_matches('/').to_owned())),
    }
}
