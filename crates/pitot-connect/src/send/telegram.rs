//! Telegram, through its Bot API.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{Connection, Fault, Http, Request};

const API: &str = "https://api.telegram.org";
/// Telegram refuses a longer message. It counts UTF-16 units.
const TEXT_UNITS: usize = 4_096;

pub(super) async fn send(
    http: &Http,
    connection: &Connection,
    chat_id: Option<String>,
    text: &str,
) -> Result<(), Fault> {
    connection.expect_type(&["telegram", "http"])?;
    let chat_id = chat_id.or_else(|| connection.host.clone());
    let chat_id =
        chat_id.ok_or_else(|| connection.fault("has no chat id as its host, and the message has no chat_id"))?;
    let body = json!({"chat_id": chat_id, "text": shorten(text), "disable_web_page_preview": true});
    call(http, connection, "sendMessage", &body).await.map(drop)
}

pub(super) async fn test(http: &Http, connection: &Connection) -> Result<String, Fault> {
    let bot = call(http, connection, "getMe", &json!({})).await?;
    Ok(format!("Telegram accepted the token of {}", bot["result"]["username"].as_str().unwrap_or("a bot")))
}

fn shorten(text: &str) -> String {
    let units: Vec<u16> = text.encode_utf16().take(TEXT_UNITS + 1).collect();
    if units.len() <= TEXT_UNITS { text.to_owned() } else { String::from_utf16_lossy(&units[..TEXT_UNITS - 1]) + "…" }
}

async fn call(http: &Http, connection: &Connection, method: &str, body: &Value) -> Result<Value, Fault> {
    let token = connection.password.as_ref().ok_or_else(|| connection.fault("needs a bot's token as its password"))?;
    let base = connection.text("base_url").unwrap_or(API.into());
    let url = format!("{}/bot{token}/{method}", base.trim_end_matches('/').trim_end_matches("/bot"));
    let mut reply = http.send(&Request::post_json(url, body)).await?;
    let answer = reply.json();
    reply.retry_after = reply.retry_after.or(answer["parameters"]["retry_after"].as_u64().map(Duration::from_secs));
    reply.success()?;
    match answer["ok"].as_bool() {
        Some(true) => Ok(answer),
        _ => Err(Fault::permanent(format!("Telegram refused {method}: {}", answer["description"]))),
    }
}
