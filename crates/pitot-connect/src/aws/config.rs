//! From an Airflow `aws` connection to the SDK's settings.

use std::time::Duration;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_s3::config::{Credentials, SharedCredentialsProvider};
use url::Url;

use crate::{Connection, Fault};

const DEFAULT_REGION: &str = "us-east-1";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than SQS's long poll.
const OPERATION_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) async fn load(connection: &Connection) -> Result<SdkConfig, Fault> {
    let keys = keys(connection)?;
    let anonymous = connection.flag("anonymous") == Some(true)
        || connection.text("config_kwargs.signature_version").as_deref() == Some("unsigned");
    let mut config = if keys.is_some() || anonymous {
        let region = connection.text("region_name").unwrap_or(DEFAULT_REGION.into());
        let mut config = SdkConfig::builder().behavior_version(BehaviorVersion::latest()).region(Region::new(region));
        config.set_time_source(Some(Default::default()));
        config.set_credentials_provider(keys.filter(|_| !anonymous).map(SharedCredentialsProvider::new));
        config
    } else {
        default_chain(connection).await?.into_builder()
    };
    if let Some(url) = endpoint(connection, "endpoint_url")? {
        config.set_endpoint_url(Some(url));
    }
    let timeouts = TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).operation_timeout(OPERATION_TIMEOUT);
    // Callers back off, and count their requests.
    let config = config.retry_config(RetryConfig::disabled()).timeout_config(timeouts.build()).build();
    match connection.text("role_arn") {
        Some(role) => assume_role(connection, role, config).await,
        None => Ok(config),
    }
}

fn keys(connection: &Connection) -> Result<Option<Credentials>, Fault> {
    let id = connection.login.clone().or_else(|| connection.text("aws_access_key_id"));
    let secret = connection.password.clone().or_else(|| connection.text("aws_secret_access_key"));
    match (id, secret) {
        (Some(id), Some(secret)) => {
            Ok(Some(Credentials::new(id, secret, connection.text("aws_session_token"), None, "connection")))
        }
        (None, None) => Ok(None),
        _ => Err(connection.fault("needs both an access key id and a secret access key, or neither")),
    }
}

async fn default_chain(connection: &Connection) -> Result<SdkConfig, Fault> {
    let mut loader = aws_config::defaults(BehaviorVersion::latest());
    let mut profile_region = ProfileFileRegionProvider::builder();
    if let Some(profile) = connection.text("profile_name") {
        // In the default chain, keys in the environment would win over the profile that was asked for.
        let credentials = ProfileFileCredentialsProvider::builder().profile_name(&profile).build();
        loader = loader.profile_name(&profile).credentials_provider(credentials);
        profile_region = profile_region.profile_name(profile);
    }
    // Given to the loader, this also wins over the environment's endpoints for single services.
    if let Some(url) = endpoint(connection, "endpoint_url")? {
        loader = loader.endpoint_url(url);
    }
    // The instance's own region is not asked for: that stalls off EC2, and buckets are followed to their region.
    let region = RegionProviderChain::first_try(connection.text("region_name").map(Region::new))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(profile_region.build())
        .or_else(DEFAULT_REGION);
    Ok(loader.region(region).load().await)
}

async fn assume_role(connection: &Connection, role: String, config: SdkConfig) -> Result<SdkConfig, Fault> {
    let mut sts = config.to_builder();
    if let Some(url) = endpoint(connection, "sts_endpoint_url")?.or(service_endpoint(connection, "sts")?) {
        sts.set_endpoint_url(Some(url));
    }
    let argument = |name: &str| connection.text(&format!("assume_role_kwargs.{name}"));
    let session = argument("RoleSessionName").unwrap_or("pitot".into());
    let mut provider = AssumeRoleProvider::builder(role).configure(&sts.build()).session_name(session);
    if let Some(id) = connection.text("external_id").or_else(|| argument("ExternalId")) {
        provider = provider.external_id(id);
    }
    if let Some(policy) = argument("Policy") {
        provider = provider.policy(policy);
    }
    if let Some(length) = connection.duration("assume_role_kwargs.DurationSeconds")? {
        provider = provider.session_length(length);
    }
    let credentials = SharedCredentialsProvider::new(provider.build().await);
    Ok(config.into_builder().credentials_provider(credentials).build())
}

pub(super) fn s3_client(config: &SdkConfig, connection: &Connection) -> Result<aws_sdk_s3::Client, Fault> {
    let mut s3 = aws_sdk_s3::config::Builder::from(config);
    let mut has_endpoint = config.endpoint_url().is_some()
        || (config.service_config().is_some() && std::env::var_os("AWS_ENDPOINT_URL_S3").is_some());
    if let Some(url) = service_endpoint(connection, "s3")? {
        s3 = s3.endpoint_url(url);
        has_endpoint = true;
    }
    let style = connection.text("config_kwargs.s3.addressing_style");
    let path_style = style.map_or(has_endpoint, |style| style != "virtual");
    Ok(aws_sdk_s3::Client::from_conf(s3.force_path_style(path_style).build()))
}

pub(super) fn service_endpoint(connection: &Connection, service: &str) -> Result<Option<String>, Fault> {
    endpoint(connection, &format!("service_config.{service}.endpoint_url"))
}

fn endpoint(connection: &Connection, extra: &str) -> Result<Option<String>, Fault> {
    let is_plain = |url: Url| url.scheme().starts_with("http") && url.password().is_none() && url.query().is_none();
    match connection.text(extra) {
        Some(url) if !Url::parse(&url).is_ok_and(is_plain) => {
            Err(connection.fault(format_args!("needs a URL such as https://host:9000 for {extra}")))
        }
        url => Ok(url.map(|url| url.trim_end_matches('/').to_owned())),
    }
}
