//! Where the broker is, and how to authenticate to it.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use async_nats::ConnectOptions;
use percent_encoding::percent_decode_str;

use crate::Error;

/// How often the broker is pinged. A connection that drops packets is given up after three intervals.
const PING_INTERVAL: Duration = Duration::from_secs(2);

/// The settings for connecting to NATS, from the `--nats` options.
pub struct Broker {
    /// The URL of one server, or several separated by commas. A URL may hold a token, or a user and password.
    pub url: String,
    /// What every subject starts with.
    pub prefix: String,
    /// A `.creds` file, with a user's JWT and seed.
    pub credentials: Option<PathBuf>,
    /// The authorities to trust, in place of the system's.
    pub authority: Option<PathBuf>,
    /// A client certificate, and its key.
    pub certificate: Option<(PathBuf, PathBuf)>,
    /// How many copies each stream has. With `None`, a stream keeps what it has, and a new one gets three on a cluster.
    pub replicas: Option<NonZeroUsize>,
}

impl Broker {
    /// Returns the servers' URLs without their credentials, and options that hold them, because the client would not
    /// take them from a URL.
    pub(super) async fn options(&self) -> Result<(Vec<String>, ConnectOptions), Error> {
        let mut options = ConnectOptions::new()
            .name("pitot")
            .ping_interval(PING_INTERVAL)
            .reconnect_delay_callback(|tries| Duration::from_millis(100 * tries.min(10) as u64));
        let mut servers = Vec::new();
        for server in self.url.split(',').map(str::trim) {
            let with_scheme = if server.contains("://") { server.to_owned() } else { format!("nats://{server}") };
            let mut url = url::Url::parse(&with_scheme).map_err(|error| {
                Error::Nats(format!("the NATS URL is faulty ({error}); percent-encode any / # , or @ in its password"))
            })?;
            let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
            options = match (decode(url.username()), url.password().map(decode)) {
                (user, Some(password)) => options.user_and_password(user, password),
                (token, None) if !token.is_empty() => options.token(token),
                _ => options,
            };
            // The servers that a cluster tells of have no scheme, and must not be reached in the clear either.
            if url.scheme() == "tls" {
                options = options.require_tls(true);
            }
            _ = url.set_password(None);
            _ = url.set_username("");
            servers.push(url.into());
        }
        if let Some(path) = &self.credentials {
            options = options.credentials_file(path).await.map_err(|error| unreadable(path, error))?;
        }
        if let Some(path) = &self.authority {
            options = options.add_root_certificates(readable(path)?).require_tls(true);
        }
        if let Some((certificate, key)) = &self.certificate {
            options = options.add_client_certificate(readable(certificate)?, readable(key)?).require_tls(true);
        }
        Ok((servers, options))
    }
}

/// Checks that a file can be opened, because the NATS client would not say which file it lacks.
fn readable(path: &std::path::Path) -> Result<PathBuf, Error> {
    std::fs::File::open(path).map(|_| path.to_owned()).map_err(|error| unreadable(path, error))
}

fn unreadable(path: &std::path::Path, error: std::io::Error) -> Error {
    Error::Nats(format!("cannot read {} for NATS: {error}", path.display()))
}

/// Returns what to do about a failure to connect, where the TLS library's own words do not say.
pub(super) fn advice(failure: &str) -> &'static str {
    let hints = [
        ("UnknownIssuer", "; --nats-ca must hold, in PEM, the certificate of the authority that signed the server's"),
        ("CaUsedAsEndEntity", "; the server's certificate is an authority's own, and needs to be one that it signed"),
        ("received fatal alert", "; the server may want a client certificate: --nats-cert and --nats-key"),
        ("could not add certificate", "; --nats-key must be the key of --nats-cert, both in PEM"),
    ];
    hints.into_iter().find(|(sign, _)| failure.contains(sign)).map_or("", |(_, advice)| advice)
}
