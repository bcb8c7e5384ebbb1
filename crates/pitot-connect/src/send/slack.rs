//! Slack, through an incoming webhook or the Web API.

use serde_json::{Value, json};

use crate::{Connection, Fault, Http, Request};

const WEBHOOKS: &str = "https://hooks.slack.com/services";
const API: &str = "https://slack.com/api";

/// Keeps outside text from becoming a link or a mention such as `<!channel>`.
pub fn escape_slack(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub(super) async fn send(
    http: &Http,
    connection: &Connection,
    channel: Option<String>,
    text: &str,
) -> Result<(), Fault> {
    connection.expect_type(&["slackwebhook", "slack", "http", "https"])?;
    let mut body = json!({"text": text});
    match channel.or_else(|| connection.text("channel")) {
        Some(channel) => body["channel"] = channel.into(),
        None if uses_api(connection) => return Err(connection.fault("has a token, so the message needs a channel")),
        None => {}
    }
    if uses_api(connection) {
        return call(http, connection, "chat.postMessage", &body).await.map(drop);
    }
    http.send(&Request::post_json(webhook_url(connection)?, &body)).await?.success().map(drop)
}

pub(super) async fn test(http: &Http, connection: &Connection) -> Result<String, Fault> {
    if uses_api(connection) {
        let identity = call(http, connection, "auth.test", &json!({})).await?;
        return Ok(format!("Slack accepted the token of {}", identity["user"].as_str().unwrap_or("a bot")));
    }
    // A live webhook refuses an empty message with 400, and posts nothing. A dead one answers 403, 404 or 410.
    let reply = http.send(&Request::post_json(webhook_url(connection)?, &json!({}))).await?;
    if reply.status == 400 || reply.is_success() { Ok("the webhook is live".into()) } else { Err(reply.fault()) }
}

fn uses_api(connection: &Connection) -> bool {
    connection.conn_type == "slack" && !connection.password.as_ref().is_some_and(|password| password.contains("://"))
}

/// Returns the webhook's URL. The connection's password is the whole URL, or the part of it after the host.
pub(super) fn webhook_url(connection: &Connection) -> Result<String, Fault> {
    let token = connection.password.clone().or_else(|| connection.text("webhook_token"));
    let base = connection.host.as_deref().map(|host| connection.url_at(host, "https")).transpose()?;
    let base = base.as_ref().map(|url| url.as_str().trim_end_matches('/'));
    match (base, token) {
        (_, Some(url)) if url.contains("://") => Ok(url),
        (None | Some("https://hooks.slack.com"), Some(token)) => {
            Ok(format!("{WEBHOOKS}/{}", token.trim_start_matches('/').trim_start_matches("services/")))
        }
        (Some(base), Some(token)) => Ok(format!("{base}/{}", token.trim_start_matches('/'))),
        (Some(base), None) => Ok(base.to_owned()),
        (None, None) => Err(connection.fault("needs the webhook's URL as its password")),
    }
}

async fn call(http: &Http, connection: &Connection, method: &str, body: &Value) -> Result<Value, Fault> {
    let token = connection.password.as_ref().ok_or_else(|| connection.fault("needs a Slack token as its password"))?;
    let base = connection.text("base_url").unwrap_or(API.into());
    let mut request = Request::post_json(format!("{}/{method}", base.trim_end_matches('/')), body);
    request.headers.push(("authorization".into(), format!("Bearer {token}")));
    // The Web API reports most failures with status 200.
    let reply = http.send(&request).await?;
    let retry_after = reply.retry_after;
    let answer: Value = reply.parse("Slack")?;
    if answer["ok"] == true {
        return Ok(answer);
    }
    let error = answer["error"].as_str().unwrap_or("no reason given");
    let message = format!("Slack refused {method}: {error}");
    Err(match error {
        "ratelimited"
        | "rate_limited"
        | "internal_error"
        | "fatal_error"
        | "service_unavailable"
        | "request_timeout" => Fault::of_status(503, retry_after, message),
        "invalid_auth" | "not_authed" | "token_revoked" | "token_expired" | "account_inactive" | "missing_scope" => {
            Fault::denied(message)
        }
        _ => Fault::permanent(message),
    })
}
