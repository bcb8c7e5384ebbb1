//! Finds a server that suits the settings, and agrees with it on TLS.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;

use crate::settings::Host;
use crate::sign_in::sign_in;
use crate::wire::Socket;
use crate::{Connection, Error, Result, Settings, tls};

/// The SQLSTATE of a server that is starting or stopping.
const CANNOT_CONNECT_NOW: &str = "57P03";

/// Tries the hosts in order. As in libpq, a server that rejects the user ends the search.
pub(crate) async fn connect(settings: &Settings) -> Result<Connection> {
    let preferences = match settings.get("target_session_attrs").unwrap_or("any") {
        "prefer-standby" => vec!["standby", "any"],
        wanted_attrs => vec![wanted_attrs],
    };
    let mut failure = Error::closed();
    for wanted_attrs in preferences {
        for host in settings.hosts() {
            match connect_to_host(settings, host, wanted_attrs).await {
                Err(error) if is_unavailable(&error) => failure = error,
                outcome => return outcome,
            }
        }
    }
    Err(failure)
}

async fn connect_to_host(settings: &Settings, host: &Host, wanted_attrs: &str) -> Result<Connection> {
    let time_limit = settings.connect_timeout();
    let timed_out = || Error::Unavailable(format!("timed out after {}s", time_limit.as_secs()));
    let mut failure = Error::Unavailable("its name has no address".into());
    let addresses = timeout(time_limit, addresses_of(host)).await.map_err(|_| timed_out())??;
    for address in addresses {
        let route = Route { settings, host, address };
        match timeout(time_limit, route.open_if(wanted_attrs)).await {
            Err(_) => failure = timed_out(),
            Ok(Err(error)) if is_unavailable(&error) => failure = error,
            Ok(outcome) => return outcome,
        }
    }
    Err(failure)
}

fn is_unavailable(error: &Error) -> bool {
    matches!(error, Error::Unavailable(_)) || error.code() == Some(CANNOT_CONNECT_NOW)
}

/// Whether a try with TLS and one without it can end differently. A pooler rejects users with SQLSTATE class 08.
fn may_depend_on_tls(error: &Error) -> bool {
    error.code().is_none_or(|code| code.starts_with("28") || code.starts_with("08"))
}

enum Address {
    Tcp(SocketAddr),
    Unix(String),
}

async fn addresses_of(host: &Host) -> Result<Vec<Address>> {
    match host.address {
        Some(address) => Ok(vec![Address::Tcp(SocketAddr::new(address, host.port))]),
        None if host.name.starts_with('/') => Ok(vec![Address::Unix(format!("{}/.s.PGSQL.{}", host.name, host.port))]),
        None => {
            let found = tokio::net::lookup_host((host.name.clone(), host.port)).await?;
            Ok(found.map(Address::Tcp).collect())
        }
    }
}

/// One address of one host.
struct Route<'a> {
    settings: &'a Settings,
    host: &'a Host,
    address: Address,
}

impl Route<'_> {
    /// Opens a session, and keeps it only if the server meets `wanted_attrs`, a value of `target_session_attrs`.
    async fn open_if(&self, wanted_attrs: &str) -> Result<Connection> {
        let mut connection = self.open().await?;
        let query = match wanted_attrs {
            "read-write" => "SELECT current_setting('transaction_read_only') = 'off'",
            "read-only" => "SELECT current_setting('transaction_read_only') = 'on'",
            "primary" => "SELECT NOT pg_is_in_recovery()",
            "standby" => "SELECT pg_is_in_recovery()",
            _ => return Ok(connection),
        };
        if connection.value(query).await? == "t" {
            return Ok(connection);
        }
        connection.close().await?;
        Err(Error::Unavailable(format!("the server does not meet target_session_attrs={wanted_attrs}")))
    }

    async fn open(&self) -> Result<Connection> {
        let mode = if matches!(self.address, Address::Unix(_)) { "disable" } else { self.settings.ssl_mode() };
        match mode {
            "disable" => self.open_plain().await,
            "allow" => self.open_plain_first().await,
            _ => self.open_encrypted_first(mode).await,
        }
    }

    async fn open_plain(&self) -> Result<Connection> {
        let socket = self.dial().await?;
        sign_in(socket, None, self.settings, self.host).await
    }

    async fn open_plain_first(&self) -> Result<Connection> {
        let first = match self.open_plain().await {
            Err(error) if error.code().is_some() && may_depend_on_tls(&error) => error,
            outcome => return outcome,
        };
        self.open_encrypted_first("require").await.map_err(|second| second.after(first))
    }

    async fn open_encrypted_first(&self, mode: &str) -> Result<Connection> {
        let mut socket = self.dial().await?;
        let is_offered = ask_for_tls(&mut socket).await?;
        if !is_offered && mode == "prefer" {
            return sign_in(socket, None, self.settings, self.host).await;
        }
        if !is_offered {
            return Err(Error::Refused(format!("the server does not support TLS, which sslmode={mode} needs")));
        }
        let first = match self.encrypt_and_sign_in(socket).await {
            Err(error) if mode == "prefer" && may_depend_on_tls(&error) => error,
            outcome => return outcome,
        };
        self.open_plain().await.map_err(|second| second.after(first))
    }

    async fn encrypt_and_sign_in(&self, socket: Socket) -> Result<Connection> {
        let (socket, fingerprint) = tls::encrypt(socket, self.settings, self.host).await?;
        sign_in(socket, fingerprint, self.settings, self.host).await
    }

    async fn dial(&self) -> Result<Socket> {
        match &self.address {
            Address::Unix(path) => Ok(Box::new(UnixStream::connect(path).await?)),
            Address::Tcp(address) => {
                let stream = TcpStream::connect(*address).await?;
                tune(&stream, self.settings)?;
                Ok(Box::new(stream))
            }
        }
    }
}

/// Returns whether the server offers TLS. It reads exactly one byte, so that nothing sent in the clear is later taken
/// for encrypted.
async fn ask_for_tls(socket: &mut Socket) -> Result<bool> {
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    socket.write_all(&request).await?;
    match socket.read_u8().await? {
        b'S' => Ok(true),
        b'N' => Ok(false),
        b'E' => Err(Error::Unavailable("the server cannot start a session".into())),
        _ => Err(Error::not_postgres()),
    }
}

fn tune(stream: &TcpStream, settings: &Settings) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let socket = SockRef::from(stream);
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(settings.number("tcp_user_timeout").map(|span| Duration::from_millis(span.into())))?;
    if settings.get("keepalives") == Some("0") {
        return Ok(());
    }
    let mut keepalive = TcpKeepalive::new();
    if let Some(seconds) = settings.number("keepalives_idle") {
        keepalive = keepalive.with_time(Duration::from_secs(seconds.into()));
    }
    if let Some(seconds) = settings.number("keepalives_interval") {
        keepalive = keepalive.with_interval(Duration::from_secs(seconds.into()));
    }
    if let Some(count) = settings.number("keepalives_count") {
        keepalive = keepalive.with_retries(count);
    }
    socket.set_tcp_keepalive(&keepalive)
}
