//! Messages to people and other systems.

mod email;
mod slack;
mod smtp;
mod telegram;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use slack::escape_slack;

use crate::{Clients, Connection, Fault, Request};

/// Rendered text, ready to go. It is sent as it is, so whatever must not leave is masked first.
#[derive(Clone, PartialEq)]
pub enum Message {
    Email {
        conn: String,
        /// The connection's `from_email`, unless given.
        from: Option<String>,
        /// Each is an address, or several separated by commas.
        to: Vec<String>,
        cc: Vec<String>,
        subject: String,
        text: Option<String>,
        html: Option<String>,
    },
    Slack {
        conn: String,
        channel: Option<String>,
        text: String,
    },
    /// Plain text, without markup.
    Telegram {
        conn: String,
        chat_id: Option<String>,
        text: String,
    },
    /// A POST. Any 2xx counts as sent.
    Webhook {
        conn: Option<String>,
        url: String,
        headers: Vec<(String, String)>,
        json: Value,
    },
}

impl Clients {
    /// Tries once. Returns a line for each recipient of an email that did not get it, though others did.
    pub async fn send(&self, message: Message) -> Result<Vec<String>, Fault> {
        let refusals = Box::pin(self.deliver(message)).await.map_err(|fault| self.vault().mask_fault(fault))?;
        Ok(refusals.into_iter().map(|fault| self.vault().mask_fault(fault).message).collect())
    }

    async fn deliver(&self, message: Message) -> Result<Vec<Fault>, Fault> {
        match message {
            Message::Email { conn, from, to, cc, subject, text, html } => {
                let connection = self.vault().resolve(&conn)?;
                return email::send(&connection, email::Letter { from, to, cc, subject, text, html }).await;
            }
            Message::Slack { conn, channel, text } => {
                slack::send(&self.chat(&conn)?, &*self.vault().resolve(&conn)?, channel, &text).await?;
            }
            Message::Telegram { conn, chat_id, text } => {
                telegram::send(&self.chat(&conn)?, &*self.vault().resolve(&conn)?, chat_id, &text).await?;
            }
            Message::Webhook { conn, url, headers, json } => {
                let mut request = Request::post_json(url, &json);
                request.headers.extend(headers);
                self.http(conn.as_deref())?.send(&request).await?.success()?;
            }
        }
        Ok(Vec::new())
    }

    pub(crate) async fn test_sender(&self, connection: &Connection) -> Result<String, Fault> {
        match connection.conn_type.as_str() {
            "slack" | "slackwebhook" => slack::test(&self.chat(&connection.id)?, connection).await,
            "telegram" => telegram::test(&self.chat(&connection.id)?, connection).await,
            _ => smtp::test(connection).await,
        }
    }
}
