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
    /// An email, sent over SMTP.
    Email {
        /// The id of an `smtp` connection.
        conn: String,
        /// The sender. `None` means the connection's `from_email`.
        from: Option<String>,
        /// The recipients. Each entry is an address, or several separated by commas.
        to: Vec<String>,
        /// The recipients of a copy, written as in `to`.
        cc: Vec<String>,
        /// The subject. Control characters in it become spaces.
        subject: String,
        /// The body as plain text.
        text: Option<String>,
        /// The body as HTML. If there is `text` too, the two are sent as alternatives.
        html: Option<String>,
    },
    /// A Slack message, sent through an incoming webhook or the Web API.
    Slack {
        /// The id of the connection that holds the webhook's URL or the token.
        conn: String,
        /// `None` means the connection's `channel`, or else the webhook's own.
        channel: Option<String>,
        /// The text in Slack's markup. Escape outside text with [`escape_slack`].
        text: String,
    },
    /// A Telegram message in plain text, without markup.
    Telegram {
        /// The id of the connection that holds the bot's token.
        conn: String,
        /// `None` means the chat that the connection's host names.
        chat_id: Option<String>,
        /// The text, which is cut to Telegram's limit.
        text: String,
    },
    /// An HTTP POST. Any 2xx status counts as sent.
    Webhook {
        /// The id of the connection that supplies the base URL and credentials, if any.
        conn: Option<String>,
        /// An absolute URL, or a path below the connection's.
        url: String,
        /// Further headers, which win over the connection's.
        headers: Vec<(String, String)>,
        /// The request's body.
        json: Value,
    },
}

impl Clients {
    /// Tries once to send a message. Returns a line for each recipient of an email that did not get it, though others
    /// did.
    pub async fn send(&self, message: Message) -> Result<Vec<String>, Fault> {
        let refusals = Box::pin(self.deliver(message)).await.map_err(|fault| self.vault().mask_fault(fault))?;
        Ok(refusals.into_iter().map(|fault| self.vault().mask_fault(fault).message).collect())
    }

    async fn deliver(&self, message: Message) -> Result<Vec<Fault>, Fault> {
        match message {
            Message::Email { conn, from, to, cc, subject, text, html } => {
                let connection = self.vault().fetch_connection(&conn).await?;
                return email::send(&connection, email::Email { from, to, cc, subject, text, html }).await;
            }
            Message::Slack { conn, channel, text } => {
                let connection = self.vault().fetch_connection(&conn).await?;
                slack::send(&self.chat(&conn).await?, &connection, channel, &text).await?;
            }
            Message::Telegram { conn, chat_id, text } => {
                let connection = self.vault().fetch_connection(&conn).await?;
                telegram::send(&self.chat(&conn).await?, &connection, chat_id, &text).await?;
            }
            Message::Webhook { conn, url, headers, json } => {
                let mut request = Request::post_json(url, &json);
                request.headers.extend(headers);
                self.http(conn.as_deref()).await?.send(&request).await?.success()?;
            }
        }
        Ok(Vec::new())
    }

    pub(crate) async fn test_sender(&self, connection: &Connection) -> Result<String, Fault> {
        match connection.conn_type.as_str() {
            "slack" | "slackwebhook" => slack::test(&self.chat(&connection.id).await?, connection).await,
            "telegram" => telegram::test(&self.chat(&connection.id).await?, connection).await,
            _ => smtp::test(connection).await,
        }
    }
}
