//! Messages to people and other systems.

mod email;
mod slack;
mod telegram;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use slack::escape_slack;

use crate::{Clients, Connection, Fault, Http, Request};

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
    /// Tries once.
    pub async fn send(&self, message: Message) -> Result<(), Fault> {
        Box::pin(self.deliver(message)).await.map_err(|fault| self.vault().mask_fault(fault))
    }

    async fn deliver(&self, message: Message) -> Result<(), Fault> {
        match message {
            Message::Email { conn, from, to, cc, subject, text, html } => {
                let connection = self.vault().resolve(&conn)?;
                email::send(&connection, email::Letter { from, to, cc, subject, text, html }).await
            }
            Message::Slack { conn, channel, text } => {
                slack::send(&self.chat()?, &*self.vault().resolve(&conn)?, channel, &text).await
            }
            Message::Telegram { conn, chat_id, text } => {
                telegram::send(&self.chat()?, &*self.vault().resolve(&conn)?, chat_id, &text).await
            }
            Message::Webhook { conn, url, headers, json } => {
                let mut request = Request::post_json(url, &json);
                request.headers.extend(headers);
                self.http(conn.as_deref())?.send(&request).await?.success().map(drop)
            }
        }
    }

    pub(crate) async fn test_sender(&self, connection: &Connection) -> Result<String, Fault> {
        match connection.conn_type.as_str() {
            "slack" | "slackwebhook" => slack::test(&self.chat()?, connection).await,
            "telegram" => telegram::test(&self.chat()?, connection).await,
            _ => email::test(connection).await,
        }
    }

    /// Chat services have their secret in the URL's path.
    fn chat(&self) -> Result<Http, Fault> {
        self.transport().map(Http::hiding_path)
    }
}
