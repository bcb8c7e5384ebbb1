//! `pitot login` and `pitot logout`: begin and end a person's session for the command line.

use std::io::{Write, stderr};

use anyhow::{Context as _, Result, bail};
use pitot_client::api::{Done, NewProviderSignIn, ProviderReply};
use pitot_client::{Client, Error};

use crate::login::Login;
use crate::output::when;
use crate::settings::{Context, variable};

/// The person pastes the provider's reply, so the browser may be on another machine.
pub async fn login(context: &Context) -> Result<()> {
    let url = context.server_url();
    let client = Client::new(&url, "")?;
    let login = Login::at(&url).context("there is nowhere to keep a session: set HOME or XDG_CONFIG_HOME")?;
    let begun = client.begin_provider_sign_in(&NewProviderSignIn { for_terminal: true }).await?;
    writeln!(stderr(), "Open this link in a browser, and sign in:\n\n{}\n", begun.url)?;
    writeln!(stderr(), "Then paste the code that the page shows:")?;
    let pasted = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose()).await??;
    let pasted = pasted.unwrap_or_default();
    let Some((state, code)) = pasted.trim().split_once('.') else {
        bail!("that is not the code that the page shows; run `pitot login` again");
    };
    let reply = ProviderReply { flow: begun.flow, state: state.to_owned(), code: code.to_owned() };
    let session = client.finish_provider_sign_in(reply).await?;
    let replaced = login.token();
    login.keep(&session.token)?;
    if let Some(replaced) = replaced
        && let Err(error) = end_session(&url, &replaced).await
    {
        tracing::warn!("your earlier session lasts until it expires or an admin ends it: {error:#}");
    }
    if variable("PITOT_TOKEN").is_some() {
        tracing::warn!("commands use PITOT_TOKEN, and not this session, for as long as that variable is set");
    }
    context.output.print(&session.record, |record| {
        format!(
            "signed in at {url} as {}, until {}",
            record.holder.as_ref().unwrap_or(&record.name),
            when(record.expires_at)
        )
    })
}

/// A session that has ended already is no error.
async fn end_session(url: &str, token: &str) -> Result<()> {
    match Client::new(url, token)?.sign_out().await {
        Ok(_) => Ok(()),
        Err(Error::Refused(problem)) if problem.status == 401 => Ok(()),
        Err(error) => Err(error).context("the session has not been ended"),
    }
}

/// If the server cannot be told, the session's token is kept, so that a later try can end it.
pub async fn logout(context: &Context) -> Result<()> {
    let url = context.server_url();
    let Some((token, login)) = Login::at(&url).and_then(|login| Some((login.token()?, login))) else {
        bail!("you are not signed in at {url}");
    };
    end_session(&url, &token).await?;
    login.forget()?;
    context.output.print(&Done { message: "signed out".to_owned() }, |done| done.message.clone())
}
