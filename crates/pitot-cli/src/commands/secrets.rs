//! Variables and connections.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use clap::{Args, Subcommand};
use pitot_client::Call;
use pitot_client::api::{Done, SealedSecret, VariableValue};
use pitot_connect::{SecretKey, Vault};
use pitot_model::JsonMap;
use pitot_model::record::Sealed;
use serde_json::Value;

use crate::output::{count, or_dash};
use crate::settings::Context;
use crate::state;

#[derive(Args)]
pub struct Variables {
    #[command(subcommand)]
    action: Option<VariableAction>,
}

#[derive(Subcommand)]
enum VariableAction {
    /// The same as without it; secret values are masked
    List,
    Get {
        key: String,
    },
    Set {
        key: String,
        /// `-` reads it from standard input
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    Delete {
        key: String,
    },
    /// Store the variables of a JSON file, such as `airflow variables export` writes
    Import {
        file: PathBuf,
    },
    /// Write the stored variables as JSON, secrets included; `-` is standard output
    Export {
        file: PathBuf,
    },
}

impl Variables {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let output = context.output;
        match self.action.unwrap_or(VariableAction::List) {
            VariableAction::List => {
                let variables: Vec<Value> = client.get(&["variables"]).items(usize::MAX).await?;
                output.table(&variables, "No variables.", ["KEY", "FROM", "VALUE", "ERROR"], |one| {
                    cells(one, ["key", "source", "value", "error"])
                })
            }
            VariableAction::Get { key } => {
                let variable: Value = client.get(&["variables", &key]).send().await?;
                ensure!(variable["error"].is_null(), "{}", cells(&variable, ["error"]).concat());
                output.print(&variable, |one| cells(one, ["value"]).concat())
            }
            VariableAction::Set { key, value } => {
                say(context, client.put(&["variables", &key]).json(&VariableValue { value: given(value)?.into() }))
                    .await
            }
            VariableAction::Delete { key } => say(context, client.delete(&["variables", &key])).await,
            VariableAction::Import { file } => say(context, client.post(&["variables"]).body(read(&file)?)).await,
            VariableAction::Export { file } => export(&file, &opened(context).await?.export_variables()?, "variable"),
        }
    }
}

#[derive(Args)]
pub struct Connections {
    #[command(subcommand)]
    action: Option<ConnectionAction>,
}

#[derive(Subcommand)]
enum ConnectionAction {
    /// The same as without it; secrets are masked
    List,
    Get {
        id: String,
    },
    #[command(visible_alias = "add")]
    Set {
        id: String,
        /// A URI or a JSON object, as in Airflow; `-` reads it from standard input
        value: String,
    },
    Delete {
        id: String,
    },
    /// Make a harmless request through a connection; exit 1 if it fails
    Test {
        id: String,
    },
    /// Store the connections of a JSON, YAML or .env file, such as `airflow connections export` writes
    Import {
        file: PathBuf,
    },
    /// Write the stored connections as JSON, secrets included; `-` is standard output
    Export {
        file: PathBuf,
    },
}

impl Connections {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let output = context.output;
        match self.action.unwrap_or(ConnectionAction::List) {
            ConnectionAction::List => {
                let connections: Vec<Value> = client.get(&["connections"]).items(usize::MAX).await?;
                let fields = ["id", "source", "conn_type", "host", "port", "login", "schema", "error"];
                let header = ["ID", "FROM", "TYPE", "HOST", "PORT", "LOGIN", "SCHEMA", "ERROR"];
                output.table(&connections, "No connections.", header, |one| cells(one, fields))
            }
            ConnectionAction::Get { id } => {
                output.print(&client.get(&["connections", &id]).send().await?, |one: &Value| format!("{one:#}"))
            }
            ConnectionAction::Set { id, value } => {
                say(context, client.put(&["connections", &id]).body(given(value)?)).await
            }
            ConnectionAction::Delete { id } => say(context, client.delete(&["connections", &id])).await,
            ConnectionAction::Test { id } => say(context, client.post(&["connections", &id, "test"])).await,
            ConnectionAction::Import { file } => say(context, client.post(&["connections"]).body(read(&file)?)).await,
            ConnectionAction::Export { file } => {
                export(&file, &opened(context).await?.export_connections()?, "connection")
            }
        }
    }
}

fn cells<const N: usize>(object: &Value, fields: [&str; N]) -> [String; N] {
    fields.map(|field| match &object[field] {
        Value::String(text) => text.clone(),
        other => or_dash(Some(other).filter(|value| !value.is_null())),
    })
}

async fn say(context: &Context, call: Call<'_>) -> Result<()> {
    context.output.print(&call.send().await?, |done: &Done| done.message.clone())
}

fn given(value: String) -> Result<String> {
    Ok(if value == "-" { read(Path::new("-"))?.trim_end_matches(['\r', '\n']).to_owned() } else { value })
}

pub fn read(file: &Path) -> Result<String> {
    let text =
        if file == Path::new("-") { std::io::read_to_string(std::io::stdin()) } else { std::fs::read_to_string(file) };
    text.with_context(|| format!("cannot read {} as UTF-8 text", file.display()))
}

async fn sealed(context: &Context) -> Result<Vec<Sealed>> {
    let secrets: Vec<SealedSecret> = context.client()?.get(&["sealed"]).items(usize::MAX).await?;
    Ok(secrets.into_iter().map(|SealedSecret { kind, key, sealed }| Sealed { kind, key, sealed }).collect())
}

/// The stored secrets of the server that runs on the state folder, if one does.
pub async fn borrow(context: &Context) -> Option<Vec<Sealed>> {
    state::address(context.settings.state())?;
    sealed(context).await.ok()
}

/// The API gives secrets encrypted only, so they are opened here.
async fn opened(context: &Context) -> Result<Vault> {
    let key = SecretKey::parse(&state::SECRET_KEY.find(context.settings.state())?)?;
    let vault = Vault::new(key, std::iter::empty(), Vec::new());
    vault.load(sealed(context).await?)?;
    Ok(vault)
}

fn export(file: &Path, secrets: &JsonMap, noun: &str) -> Result<()> {
    let text = serde_json::to_string_pretty(secrets)?;
    if file == Path::new("-") {
        return Ok(writeln!(std::io::stdout(), "{text}")?);
    }
    let opened = File::options().write(true).create(true).truncate(true).mode(0o600).open(file);
    opened
        .and_then(|mut opened| writeln!(opened, "{text}"))
        .with_context(|| format!("cannot write {}", file.display()))?;
    crate::stderr::say(&format!("wrote {} to {}", count(secrets.len(), noun), file.display()));
    Ok(())
}
