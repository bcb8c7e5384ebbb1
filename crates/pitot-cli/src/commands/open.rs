//! `pitot open`: makes a link that signs a browser in.

use anyhow::Result;
use pitot_client::Client;
use serde_json::json;

use crate::settings::Context;

pub async fn run(context: &Context) -> Result<()> {
    let link = sign_in_link(&context.client()?).await?;
    context.output.print(&json!({"link": link}), |_| link.clone())
}

/// The code is in the fragment, which a browser sends to no server, and so no proxy logs.
pub async fn sign_in_link(client: &Client) -> Result<String> {
    let code = client.create_sign_in_code().await?.code;
    Ok(format!("{}/#/sign-in?code={code}", client.url().trim_end_matches('/')))
}
