//! Variables and connections.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use clap::{Args, Subcommand};
use pitot_client::api::{Done, SealedSecret, VariableValue};
use pitot_connect::{SecretKey, Vault};
use pitot_model::JsonMap;
use pitot_model::record::{DefinedIn, ListedConnection, ListedVariable, Sealed};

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
                let header = ["KEY", "FROM", "VALUE", "ERROR"];
                output.table(&client.variables().await?, "No variables.", header, variable_row)
            }
            VariableAction::Get { key } => {
                let variable = client.variable(&key).await?;
                if let Some(error) = &variable.error {
                    bail!("{error}");
                }
                output.print(&variable, |variable| variable.value.clone())
            }
            VariableAction::Set { key, value } => {
                let value = VariableValue { value: given(value)?.into() };
                say(context, &client.set_variable(&key, &value).await?)
            }
            VariableAction::Delete { key } => say(context, &client.delete_variable(&key).await?),
            VariableAction::Import { file } => say(context, &client.import_variables(read(&file)?).await?),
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
                let header = ["ID", "FROM", "TYPE", "HOST", "PORT", "LOGIN", "SCHEMA", "ERROR"];
                output.table(&client.connections().await?, "No connections.", header, connection_row)
            }
            ConnectionAction::Get { id } => {
                let connection = serde_json::to_value(client.connection(&id).await?)?;
                output.print(&connection, |connection| format!("{connection:#}"))
            }
            ConnectionAction::Set { id, value } => say(context, &client.set_connection(&id, given(value)?).await?),
            ConnectionAction::Delete { id } => say(context, &client.delete_connection(&id).await?),
            ConnectionAction::Test { id } => say(context, &client.test_connection(&id).await?),
            ConnectionAction::Import { file } => say(context, &client.import_connections(read(&file)?).await?),
            ConnectionAction::Export { file } => {
                export(&file, &opened(context).await?.export_connections()?, "connection")
            }
        }
    }
}

fn variable_row(variable: &ListedVariable) -> [String; 4] {
    [variable.key.clone(), source_cell(variable.source), variable.value.clone(), or_dash(variable.error.as_ref())]
}

fn connection_row(connection: &ListedConnection) -> [String; 8] {
    [
        connection.id.clone(),
        source_cell(connection.source),
        connection.conn_type.clone(),
        or_dash(connection.host.as_ref()),
        or_dash(connection.port),
        or_dash(connection.login.as_ref()),
        or_dash(connection.schema.as_ref()),
        or_dash(connection.error.as_ref()),
    ]
}

fn source_cell(source: DefinedIn) -> String {
    match source {
        DefinedIn::Environment => "environment".to_owned(),
        DefinedIn::Store => "store".to_owned(),
    }
}

fn say(context: &Context, done: &Done) -> Result<()> {
    context.output.print(done, |done| done.message.clone())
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
    let secrets = context.client()?.sealed_secrets().await?;
    Ok(secrets.into_iter().map(|SealedSecret { kind, key, sealed }| Sealed { kind, key, sealed }).collect())
}

/// Returns the stored secrets of the server that runs on the state folder, if one does.
pub async fn of_running_server(context: &Context) -> Option<Vec<Sealed>> {
    state::address(context.settings.state())?;
    sealed(context).await.ok()
}

/// Fetches the stored secrets and decrypts them, since the API returns them only encrypted.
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
