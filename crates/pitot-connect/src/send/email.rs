//! Email, through SMTP.

use std::time::Duration;

use lettre::message::{Mailbox, Mailboxes, MultiPart, SinglePart};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::{self, AsyncSmtpTransport};
use lettre::{AsyncTransport, Tokio1Executor};
use pitot_core::time::show_duration;

use crate::{Connection, Fault};

type Smtp = AsyncSmtpTransport<Tokio1Executor>;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Letter {
    pub from: Option<String>,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub subject: String,
    pub text: Option<String>,
    pub html: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Security {
    Tls,
    StartTls,
    None,
}

pub(super) async fn send(connection: &Connection, letter: Letter) -> Result<(), Fault> {
    let (server, message) = (server(connection)?, compose(connection, letter)?);
    converse(connection, server.send(message)).await.map(drop)
}

pub(super) async fn test(connection: &Connection) -> Result<String, Fault> {
    match converse(connection, server(connection)?.test_connection()).await? {
        true => Ok("the SMTP server accepted the session".into()),
        false => Err(Fault::passing("the SMTP server closed the session")),
    }
}

pub(super) fn compose(connection: &Connection, letter: Letter) -> Result<lettre::Message, Fault> {
    let from = letter.from.or_else(|| connection.text("from_email"));
    let from = from.ok_or_else(|| connection.fault("has no from_email, and the email has no from"))?;
    let from = mailboxes(&[from])?.pop().ok_or_else(|| Fault::lasting("the email's from is empty"))?;
    let subject = letter.subject.trim().replace(char::is_control, " ");
    let mut message = lettre::Message::builder().from(from).subject(subject).message_id(None);
    message = mailboxes(&letter.to)?.into_iter().fold(message, |message, mailbox| message.to(mailbox));
    message = mailboxes(&letter.cc)?.into_iter().fold(message, |message, mailbox| message.cc(mailbox));
    let message = match (letter.text, letter.html) {
        (Some(text), Some(html)) => message.multipart(MultiPart::alternative_plain_html(text, html)),
        (None, Some(html)) => message.singlepart(SinglePart::html(html)),
        (text, None) => message.singlepart(SinglePart::plain(text.unwrap_or_default())),
    };
    message.map_err(|error| Fault::lasting(format!("cannot write the email: {error}")))
}

fn mailboxes(lists: &[String]) -> Result<Vec<Mailbox>, Fault> {
    let mut all = Vec::new();
    for list in lists.iter().flat_map(|list| list.split(';')).map(str::trim).filter(|list| !list.is_empty()) {
        let parsed = list.parse::<Mailboxes>().ok().filter(|_| !list.contains(char::is_control));
        all.extend(parsed.ok_or_else(|| Fault::lasting(format!("{list:?} is not an email address")))?);
    }
    Ok(all)
}

/// In Airflow's words, `ssl` is TLS from the first byte and `tls` is STARTTLS.
pub(super) fn security(connection: &Connection) -> (Security, u16) {
    let (no_ssl, no_starttls) = (connection.flag("disable_ssl"), connection.flag("disable_tls") == Some(true));
    match (connection.port, no_ssl, no_starttls) {
        (Some(465), None | Some(false), _) | (None, None, true) => (Security::Tls, 465),
        (port, Some(false), true) => (Security::Tls, port.unwrap_or(465)),
        (port, _, true) => (Security::None, port.unwrap_or(25)),
        (port, _, false) => (Security::StartTls, port.unwrap_or(587)),
    }
}

fn server(connection: &Connection) -> Result<Smtp, Fault> {
    connection.expect_type(&["smtp", "email"])?;
    let (host, (security, port)) = (connection.required_host()?, security(connection));
    let builder = match security {
        Security::Tls => Smtp::relay(host),
        Security::StartTls => Smtp::starttls_relay(host),
        Security::None => Ok(Smtp::builder_dangerous(host)),
    };
    let mut builder = builder.map_err(|error| sort(&error))?.port(port);
    if let (Some(login), Some(password)) = (&connection.login, &connection.password) {
        builder = builder.credentials(Credentials::new(login.clone(), password.clone()));
    }
    Ok(builder.build())
}

/// lettre's own timeout covers only the connecting.
async fn converse<T>(connection: &Connection, talk: impl Future<Output = Result<T, smtp::Error>>) -> Result<T, Fault> {
    let timeout = connection.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT);
    let outcome = match tokio::time::timeout(timeout, talk).await {
        Ok(outcome) => outcome.map_err(|error| sort(&error)),
        Err(_) => Err(Fault::passing(format!("timed out after {}", show_duration(timeout)))),
    };
    outcome.map_err(|fault| fault.context(format_args!("SMTP connection {:?}", connection.id)))
}

fn sort(error: &smtp::Error) -> Fault {
    let message = error.to_string();
    match error.status().map(u16::from) {
        Some(530 | 534 | 535) => Fault::denied(message),
        Some(500..) => Fault::lasting(message),
        Some(_) => Fault::passing(message),
        None if error.is_client() && message.contains("STARTTLS") => {
            Fault::lasting(format!("{message}; to send without encryption, set disable_tls and disable_ssl"))
        }
        None if error.is_client() || error.is_tls() => Fault::lasting(message),
        None => Fault::of_transport(error),
    }
}
