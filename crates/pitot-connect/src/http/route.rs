//! How a connection reaches its server: through which proxy, and with which certificates.

use reqwest::{Client, ClientBuilder, Identity, NoProxy, Proxy};
use serde_json::Value;

use super::authorities;
use super::transport::client_builder;
use crate::connection::scalar_text;
use crate::fault::root_cause;
use crate::stamp::FileStamp;
use crate::{Connection, Fault};

/// Which certificates a server may present.
#[derive(Clone, Default, PartialEq)]
enum Trust {
    #[default]
    System,
    /// Only certificates from the authorities in this file or folder.
    Authorities(String),
    Any,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Route {
    trust: Trust,
    /// The files that hold the client's certificate and its key.
    identity: Vec<String>,
    /// Pairs of a scheme and the URL of its proxy.
    proxies: Vec<(String, String)>,
    no_proxy: Option<String>,
    ignores_environment: bool,
}

impl Route {
    /// Reads the extras that Airflow's HTTP hook reads.
    pub fn of_http(connection: &Connection) -> Result<Self, Fault> {
        let proxies = ["proxies", "proxy"].into_iter().find_map(|name| connection.extra.get(name));
        let mut route = Self::through(connection, proxies)?;
        route.trust = trust(connection, "verify").or_else(|| trust(connection, "verify_ssl")).unwrap_or_default();
        route.identity = paths(connection.extra.get("cert"));
        route.ignores_environment = connection.flag("trust_env") == Some(false);
        Ok(route)
    }

    /// Reads the extras that Airflow's AWS hook reads. Without `uses_verify`, the extra `verify` is left out.
    pub fn of_aws(connection: &Connection, uses_verify: bool) -> Result<Self, Fault> {
        let option = |name: &str| connection.extra.get("config_kwargs").and_then(|options| options.get(name));
        let bundle = std::env::var("AWS_CA_BUNDLE").ok().filter(|path| !path.is_empty()).map(Trust::Authorities);
        let mut route = Self::through(connection, option("proxies"))?;
        route.trust = trust(connection, "verify").filter(|_| uses_verify).or(bundle).unwrap_or_default();
        route.identity = paths(option("client_cert"));
        Ok(route)
    }

    /// Lets the extra at `path` say which certificates to trust, as `verify` does, if the connection has it.
    pub fn trusting(mut self, connection: &Connection, path: &str) -> Self {
        if let Some(chosen) = trust(connection, path) {
            self.trust = chosen;
        }
        self
    }

    /// Makes a route through `proxies`, which is one URL, or an object with a URL for each scheme.
    fn through(connection: &Connection, proxies: Option<&Value>) -> Result<Self, Fault> {
        let entries: Vec<(&str, &Value)> = match proxies {
            Some(Value::Object(by_scheme)) => by_scheme.iter().map(|(scheme, url)| (scheme.as_str(), url)).collect(),
            Some(url) => vec![("all", url)],
            None => Vec::new(),
        };
        let mut route = Self::default();
        for (scheme, url) in entries {
            let Some(url) = scalar_text(url) else { continue };
            let is_http = url.starts_with("http") || !url.contains("://");
            match scheme {
                "no_proxy" => route.no_proxy = Some(url),
                "http" | "https" if is_http => route.proxies.insert(0, (scheme.to_owned(), url)),
                // The first proxy that fits is used, so this one comes last.
                "all" if is_http => route.proxies.push((scheme.to_owned(), url)),
                _ => return Err(connection.fault("may have only HTTP proxies, under http, https or all, in proxies")),
            }
        }
        Ok(route)
    }

    /// Whether the connection can share the client of those that set nothing.
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// Returns the present state of the files that [`Self::client`] reads.
    pub fn stamps(&self) -> Vec<FileStamp> {
        let mut stamps = Vec::from_iter(self.identity.iter().map(FileStamp::of));
        if let Trust::Authorities(path) = &self.trust {
            stamps.push(FileStamp::of(path));
        }
        stamps
    }

    pub fn client(&self, connection: &Connection) -> Result<Client, Fault> {
        let builder = self.add_certificates(client_builder()).and_then(|builder| self.add_proxies(builder));
        let client = builder.and_then(|builder| builder.build().map_err(|error| root_cause(&error)));
        client.map_err(|cause| connection.fault(format_args!("cannot be used: {cause}")))
    }

    fn add_certificates(&self, mut builder: ClientBuilder) -> Result<ClientBuilder, String> {
        let mut identity = Vec::new();
        for path in &self.identity {
            identity.extend(std::fs::read(path).map_err(|error| format!("cannot read its cert {path}: {error}"))?);
            identity.push(b'\n');
        }
        if !identity.is_empty() {
            let refuse = |_| "its cert must hold a certificate and an unencrypted key, in PEM".to_owned();
            builder = builder.identity(Identity::from_pem(&identity).map_err(refuse)?);
        }
        Ok(match &self.trust {
            Trust::System => builder,
            Trust::Authorities(path) => builder.tls_backend_preconfigured(authorities::tls_config(path, &identity)?),
            Trust::Any => builder.tls_danger_accept_invalid_certs(true),
        })
    }

    fn add_proxies(&self, mut builder: ClientBuilder) -> Result<ClientBuilder, String> {
        if self.ignores_environment {
            builder = builder.no_proxy();
        }
        for (scheme, url) in &self.proxies {
            let proxy = match scheme.as_str() {
                "http" => Proxy::http(url.as_str()),
                "https" => Proxy::https(url.as_str()),
                _ => Proxy::all(url.as_str()),
            };
            // The error is left out, since it can quote the proxy's password.
            let proxy = proxy.map_err(|_| format!("its entry for {scheme} in proxies is not a URL"))?;
            builder = builder.proxy(proxy.no_proxy(self.no_proxy.as_deref().and_then(NoProxy::from_string)));
        }
        Ok(builder)
    }
}

/// Reads an extra such as `verify`, which is a flag or a path.
fn trust(connection: &Connection, extra: &str) -> Option<Trust> {
    let text = connection.text(extra)?;
    Some(match text.to_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Trust::System,
        "false" | "0" | "no" | "off" => Trust::Any,
        _ => Trust::Authorities(text),
    })
}

/// Reads an extra that is one path or a list of them.
fn paths(extra: Option<&Value>) -> Vec<String> {
    match extra {
        Some(Value::Array(paths)) => paths.iter().filter_map(scalar_text).collect(),
        path => path.and_then(scalar_text).into_iter().collect(),
    }
}
