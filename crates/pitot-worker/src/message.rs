//! Renders a sender's templates into a message, for a task or an alert.

use pitot_connect::{Message, Vault, escape_slack};
use pitot_model::definition::Sender;
use pitot_model::text::{JsonTemplate, Piece, Template, join};
use pitot_template::{Scope, TemplateError};
use serde_json::Value;

/// The content for a part of a message that is left out or cannot be rendered.
#[derive(Default)]
pub struct Defaults {
    pub subject: String,
    pub text: String,
    pub json: Value,
}

pub struct Draft {
    /// `None` means that the template of the message's destination has failed.
    pub message: Option<Message>,
    /// The errors of the templates that failed. If there are any, the message has the default content and lists them.
    pub errors: Vec<String>,
}

pub struct Composer<'a> {
    scope: &'a Scope,
    vault: &'a Vault,
    defaults: Defaults,
    errors: Vec<String>,
}

impl<'a> Composer<'a> {
    pub fn new(scope: &'a Scope, vault: &'a Vault, defaults: Defaults) -> Self {
        Self { scope, vault, defaults, errors: Vec::new() }
    }

    /// What people will read is masked. An address, a header or a webhook's body is not, since a program may need the secret.
    pub fn compose(mut self, sender: &Sender, idempotency_key: String) -> Draft {
        Draft { message: self.message(sender, idempotency_key), errors: self.errors }
    }

    fn message(&mut self, sender: &Sender, idempotency_key: String) -> Option<Message> {
        Some(match sender {
            Sender::Email { conn, to, cc, from, subject, text, html } => {
                let [to, cc] =
                    [to, cc].map(|list| Vec::from_iter(list.iter().filter_map(|address| self.text(address))));
                if to.is_empty() && cc.is_empty() {
                    return None;
                }
                let from = from.as_ref().and_then(|from| self.text(from));
                let subject = subject.as_ref().and_then(|subject| self.text(subject));
                let subject = self.vault.mask(subject.as_ref().unwrap_or(&self.defaults.subject)).into_owned();
                let html = html.as_ref().and_then(|html| self.keep_error(self.scope.html(html)));
                let plain = self.content(text.as_ref(), str::to_owned);
                let html = html.filter(|_| self.errors.is_empty()).map(|html| self.vault.mask(&html).into_owned());
                let text = (text.is_some() || html.is_none()).then_some(plain);
                Message::Email { conn: conn.clone(), from, to, cc, subject, text, html }
            }
            Sender::Slack { conn, channel, text } => {
                let channel = channel.as_ref().and_then(|channel| self.text(channel));
                Message::Slack { conn: conn.clone(), channel, text: self.content(text.as_ref(), escape_slack) }
            }
            Sender::Telegram { conn, chat_id, text } => {
                let chat_id = chat_id.as_ref().and_then(|chat_id| self.text(chat_id));
                Message::Telegram { conn: conn.clone(), chat_id, text: self.content(text.as_ref(), str::to_owned) }
            }
            Sender::Webhook { conn, url, headers, json } => {
                let url = self.keep_error(self.scope.url(url))?;
                let own = headers.iter().filter_map(|(name, value)| Some((name.clone(), self.text(value)?)));
                let headers = [("idempotency-key".to_owned(), idempotency_key)].into_iter().chain(own).collect();
                Message::Webhook { conn: conn.clone(), url, headers, json: self.json(json.as_ref()) }
            }
            Sender::AirflowCallback => return None,
        })
    }

    fn keep_error<T>(&mut self, rendered: Result<T, TemplateError>) -> Option<T> {
        rendered.map_err(|error| self.errors.push(error.to_string())).ok()
    }

    fn text(&mut self, template: &Template) -> Option<String> {
        self.keep_error(self.scope.text(template))
    }

    /// Renders the body. Call this last, so that the body can list every error. Escaping comes after masking, since an
    /// escaped secret would not be recognised.
    fn content(&mut self, template: Option<&Template>, escape: fn(&str) -> String) -> String {
        let pieces = template.and_then(|template| self.keep_error(self.scope.pieces(template)));
        let pieces = pieces.filter(|_| self.errors.is_empty()).unwrap_or_else(|| {
            let errors = self.errors.iter().map(|error| format!("\nA template of this alert failed: {error}"));
            let text = self.defaults.text.clone() + &String::from_iter(errors);
            vec![Piece::Outside { text, value: Value::Null }]
        });
        self.vault.mask(&join(&pieces, |outside| escape(&self.vault.mask(outside)))).into_owned()
    }

    fn json(&mut self, template: Option<&JsonTemplate>) -> Value {
        let json = template.and_then(|template| self.keep_error(self.scope.json(template)));
        let mut json = json.filter(|_| self.errors.is_empty()).unwrap_or_else(|| self.defaults.json.take());
        if let Some(fields) = json.as_object_mut().filter(|_| !self.errors.is_empty()) {
            fields.insert("template_error".into(), self.errors.join("; ").into());
        }
        json
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::log::test_vault;

    fn compose(sender: Sender) -> Message {
        let vault = test_vault(&["s&cret"]);
        let scope = Scope::bare(vault.clone()).with_outside("exception", "<!channel> s&cret".into());
        let defaults = Defaults { subject: "It failed".into(), text: "<b>".into(), json: json!({"why": "s&cret"}) };
        Composer::new(&scope, &vault, defaults).compose(&sender, "key".into()).message.unwrap()
    }

    fn slack(text: Option<&str>) -> String {
        match compose(Sender::Slack { conn: String::new(), channel: None, text: text.map(Template::from) }) {
            Message::Slack { text, .. } => text,
            _ => panic!("not for Slack"),
        }
    }

    #[test]
    fn only_outside_text_is_escaped_and_all_is_masked() {
        assert_eq!(slack(Some("<@me> s&cret: {{ exception }}")), "<@me> ***: &lt;!channel&gt; ***");
        assert_eq!(slack(None), "&lt;b&gt;");
    }

    #[test]
    fn a_broken_template_gives_way_to_the_default() {
        assert!(slack(Some("{{ nope }}")).starts_with("&lt;b&gt;\nA template of this alert failed: "));
        let json = Some(JsonTemplate(json!({"text": "{{ nope }}"})));
        let Message::Webhook { json, headers, .. } =
            compose(Sender::Webhook { conn: None, url: "/hook".into(), headers: Vec::new(), json })
        else {
            panic!("not a webhook")
        };
        assert_eq!(json["why"], "s&cret");
        assert!(json["template_error"].as_str().unwrap().contains("nope"));
        assert_eq!(headers, [("idempotency-key".to_owned(), "key".to_owned())]);
    }
}
