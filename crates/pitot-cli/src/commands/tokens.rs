//! `pitot tokens`: makes, lists and revokes API tokens.

use anyhow::Result;
use clap::{Args, Subcommand};
use pitot_client::api::NewToken;
use pitot_model::record::Scope;

use crate::output::{or_dash, when};
use crate::settings::Context;

#[derive(Args)]
pub struct Tokens {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// The same as without it
    List,
    /// Make a token, and print it. It cannot be shown again
    Create {
        name: String,
        /// read, publish, wait, operate or admin; several are parted by commas
        #[arg(long = "scope", required = true, value_delimiter = ',', value_name = "SCOPES", value_parser = scope)]
        scopes: Vec<Scope>,
        /// With the scope wait, a connection that the token's waits may use; may be repeated
        #[arg(long = "connection", value_name = "ID")]
        connections: Vec<String>,
    },
    /// Make a token or a session stop working, at once; a person's name ends all their sessions
    Revoke { name: String },
}

fn scope(text: &str) -> Result<Scope, &'static str> {
    text.trim().parse().map_err(|_| "the scopes are read, publish, wait, operate and admin")
}

impl Tokens {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let output = context.output;
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let tokens = client.tokens().await?;
                let header = ["TOKEN", "HOLDER", "SCOPES", "MADE", "EXPIRES"];
                output.table(&tokens, "No tokens have been made.", header, |token| {
                    let mut scopes = Vec::from_iter(token.scopes.iter().map(Scope::to_string));
                    scopes.extend(token.projects.iter().map(|(project, scope)| format!("{scope}:{project}")));
                    scopes.extend(token.connections.iter().map(|id| format!("wait:{id}")));
                    let holder = or_dash(token.holder.as_ref());
                    [token.name.clone(), holder, scopes.join(","), when(token.created_at), when(token.expires_at)]
                })
            }
            Action::Create { name, scopes, connections } => {
                let new = NewToken {
                    name,
                    scopes: scopes.into_iter().collect(),
                    connections: connections.into_iter().collect(),
                };
                output.print(&client.create_token(&new).await?, |made| made.token.clone())
            }
            Action::Revoke { name } => output.print(&client.revoke_token(&name).await?, |done| done.message.clone()),
        }
    }
}
