//! Composes an email. One bad address does not keep it from the other recipients.

use lettre::message::{Mailbox, Mailboxes, MultiPart, SinglePart};

use super::smtp;
use crate::{Connection, Fault};

#[derive(Default)]
pub(super) struct Email {
    pub from: Option<String>,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub subject: String,
    pub text: Option<String>,
    pub html: Option<String>,
}

/// Sends the email, and returns a fault for each recipient that did not get it. Fails if nobody got it.
pub(super) async fn send(connection: &Connection, draft: Email) -> Result<Vec<Fault>, Fault> {
    connection.expect_type(&["smtp", "email"])?;
    let (message, mut refusals) = compose(connection, draft)?;
    refusals.extend(smtp::send(connection, &message).await?);
    Ok(refusals)
}

/// Returns the email, and a fault for each recipient that is left out because it is not an address.
pub(super) fn compose(connection: &Connection, draft: Email) -> Result<(lettre::Message, Vec<Fault>), Fault> {
    let from = draft.from.or_else(|| connection.text("from_email"));
    let from = from.ok_or_else(|| connection.fault("has no from_email, and the email has no from"))?;
    let mut malformed = Vec::new();
    let from = mailboxes(&[from], &mut malformed).pop();
    if let Some(fault) = malformed.pop() {
        return Err(fault);
    }
    let from = from.ok_or_else(|| Fault::permanent("the email's from is empty"))?;
    let to = mailboxes(&draft.to, &mut malformed);
    let cc = mailboxes(&draft.cc, &mut malformed);
    if to.is_empty() && cc.is_empty() {
        return Err(malformed.pop().unwrap_or_else(|| Fault::permanent("the email has no recipient")));
    }
    let subject = draft.subject.trim().replace(char::is_control, " ");
    let mut message = lettre::Message::builder().from(from).subject(subject).message_id(None);
    for mailbox in to {
        message = message.to(mailbox);
    }
    for mailbox in cc {
        message = message.cc(mailbox);
    }
    let message = match (draft.text, draft.html) {
        (Some(text), Some(html)) => message.multipart(MultiPart::alternative_plain_html(text, html)),
        (None, Some(html)) => message.singlepart(SinglePart::html(html)),
        (text, None) => message.singlepart(SinglePart::plain(text.unwrap_or_default())),
    };
    let message = message.map_err(|error| Fault::permanent(format!("cannot write the email: {error}")))?;
    Ok((message, malformed))
}

/// Reads lists whose entries are separated by commas or semicolons. What is not an address goes to `malformed`.
fn mailboxes(lists: &[String], malformed: &mut Vec<Fault>) -> Vec<Mailbox> {
    let mut all = Vec::new();
    for list in lists {
        let mut is_quoted = false;
        let entries = list.split(|character: char| {
            is_quoted ^= character == '"';
            !is_quoted && matches!(character, ',' | ';')
        });
        for entry in entries.map(str::trim).filter(|entry| !entry.is_empty()) {
            match entry.parse::<Mailboxes>().ok().filter(|_| !entry.contains(char::is_control)) {
                Some(parsed) => all.extend(parsed),
                None => malformed.push(Fault::permanent(format!("{entry:?} is not an email address"))),
            }
        }
    }
    all
}
