//! One session with an SMTP server. It is driven command by command, to learn which recipients the server refuses.

use std::time::Duration;

use lettre::Address;
use lettre::transport::smtp;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS, Mechanism};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{ClientId, Extension, MailBodyParameter, MailParameter};
use pitot_model::time::show_duration;

use crate::{Connection, Fault};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a server that has taken a message may take to answer `QUIT`.
const GOODBYE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq)]
pub(super) enum Security {
    Tls,
    StartTls,
    None,
}

/// Sends a message, and returns a fault for each recipient that the server refused. Fails if it refused them all.
pub(super) async fn send(connection: &Connection, message: &lettre::Message) -> Result<Vec<Fault>, Fault> {
    let mut session = in_time(connection, open(connection)).await?;
    let refusals = in_time(connection, transmit(&mut session, message)).await?;
    _ = tokio::time::timeout(GOODBYE_TIMEOUT, session.abort()).await;
    Ok(refusals)
}

pub(super) async fn test(connection: &Connection) -> Result<String, Fault> {
    let mut session = in_time(connection, open(connection)).await?;
    in_time(connection, async { session.quit().await.map_err(|error| classify(&error)) }).await?;
    Ok("the SMTP server accepted the session".into())
}

async fn in_time<T>(connection: &Connection, talk: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let timeout = connection.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT);
    let late = |_| Err(Fault::transient(format!("timed out after {}", show_duration(timeout))).unanswered());
    let outcome = tokio::time::timeout(timeout, talk).await.unwrap_or_else(late);
    outcome.map_err(|fault| fault.context(format_args!("SMTP connection {:?}", connection.id)))
}

/// Returns the encryption and the port to use. In Airflow's words, `ssl` is TLS from the first byte and `tls` is
/// STARTTLS.
pub(super) fn security(connection: &Connection) -> (Security, u16) {
    let no_ssl = connection.flag("disable_ssl");
    let no_starttls = connection.flag("disable_tls") == Some(true);
    match (connection.port, no_ssl, no_starttls) {
        (Some(465), None | Some(false), _) | (None, None, true) => (Security::Tls, 465),
        (port, Some(false), true) => (Security::Tls, port.unwrap_or(465)),
        (port, _, true) => (Security::None, port.unwrap_or(25)),
        (port, _, false) => (Security::StartTls, port.unwrap_or(587)),
    }
}

async fn open(connection: &Connection) -> Result<AsyncSmtpConnection, Fault> {
    let host = connection.required_host()?;
    let (security, port) = security(connection);
    let sign_in = sign_in(connection)?;
    let name = ClientId::default();
    let from_the_start = if security == Security::Tls { Some(tls(connection, host)?) } else { None };
    let session = AsyncSmtpConnection::connect_tokio1((host, port), None, &name, from_the_start, None).await;
    let mut session = session.map_err(|error| classify(&error))?;
    if security == Security::StartTls {
        session.starttls(tls(connection, host)?, &name).await.map_err(|error| classify(&error))?;
    }
    if let Some((mechanisms, credentials)) = sign_in {
        session.auth(mechanisms, &credentials).await.map_err(|error| classify(&error))?;
    }
    Ok(session)
}

fn tls(connection: &Connection, host: &str) -> Result<TlsParameters, Fault> {
    let is_unchecked = connection.text("ssl_context").as_deref() == Some("none");
    let builder = TlsParameters::builder(host.to_owned()).dangerous_accept_invalid_certs(is_unchecked);
    builder.build().map_err(|error| classify(&error))
}

fn sign_in(connection: &Connection) -> Result<Option<(&'static [Mechanism], Credentials)>, Fault> {
    const OAUTH: &[Mechanism] = &[Mechanism::Xoauth2];
    if connection.text("auth_type").as_deref() != Some("oauth2") {
        let pair = connection.login.clone().zip(connection.password.clone());
        return Ok(pair.map(|(login, password)| (DEFAULT_MECHANISMS, Credentials::new(login, password))));
    }
    let user = connection.login.clone().or_else(|| connection.text("from_email"));
    match user.zip(connection.text("access_token")) {
        Some((user, token)) => Ok(Some((OAUTH, Credentials::new(user, token)))),
        None => Err(connection.fault("has the auth_type oauth2, which needs a login and an access_token")),
    }
}

async fn transmit(session: &mut AsyncSmtpConnection, message: &lettre::Message) -> Result<Vec<Fault>, Fault> {
    let envelope = message.envelope();
    let content = message.formatted();
    let is_ascii = |address: &Address| address.to_string().is_ascii();
    let takes_unicode = session.server_info().supports_feature(Extension::SmtpUtfEight);
    let mut options = Vec::new();
    if takes_unicode && !envelope.to().iter().chain(envelope.from()).all(is_ascii) {
        options.push(MailParameter::SmtpUtfEight);
    }
    if !content.is_ascii() && session.server_info().supports_feature(Extension::EightBitMime) {
        options.push(MailParameter::Body(MailBodyParameter::EightBitMime));
    }
    session.command(Mail::new(envelope.from().cloned(), options)).await.map_err(|error| classify(&error))?;

    let mut refusals = Vec::new();
    for address in envelope.to() {
        if !takes_unicode && !is_ascii(address) {
            refusals.push(Fault::permanent(format!("{address}: the server takes only ASCII addresses")));
        } else if let Err(error) = session.command(Rcpt::new(address.clone(), Vec::new())).await {
            if error.status().is_none() {
                return Err(classify(&error));
            }
            refusals.push(classify(&error).context(address));
        }
    }
    if refusals.len() == envelope.to().len() {
        let causes = Vec::from_iter(refusals.iter().map(|fault| fault.message.as_str())).join("; ");
        return Err(if refusals.iter().any(Fault::is_transient) {
            Fault::transient(causes)
        } else {
            Fault::permanent(causes)
        });
    }

    session.command(Data).await.map_err(|error| classify(&error))?;
    match session.message(&content).await {
        Ok(_) => Ok(refusals),
        Err(error) if error.status().is_some() => Err(classify(&error)),
        Err(error) => Err(classify(&error).unanswered()),
    }
}

fn classify(error: &smtp::Error) -> Fault {
    let message = error.to_string();
    match error.status().map(u16::from) {
        Some(530 | 534 | 535) => Fault::denied(message),
        Some(500..) => Fault::permanent(message),
        Some(_) => Fault::transient(message),
        None if error.is_client() && message.contains("STARTTLS") => {
            Fault::permanent(format!("{message}; to send without encryption, set disable_tls and disable_ssl"))
        }
        None if error.is_client() || error.is_tls() => Fault::permanent(message),
        None => Fault::of_transport(error),
    }
}
