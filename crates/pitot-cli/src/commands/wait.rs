//! `pitot wait`: creates, follows, cancels and lists the waits that belong to no DAG.

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;
use pitot_client::api::{NewWait, StandaloneWait};
use pitot_model::JsonMap;
use pitot_model::record::WaitState;

use super::exit_code;
use crate::output::when;
use crate::settings::Context;

/// How many waits `--list` shows.
const LISTED: usize = 100;

#[derive(Args)]
pub struct Wait {
    /// What to wait for, in a sensor's YAML, such as 'wait_s3: {conn: lake, key: s3://bucket/key}'
    #[arg(value_name = "YAML", value_parser = wait_keys)]
    keys: Option<JsonMap>,
    /// The wait's id; alone, it follows a wait that exists [default: a new one]
    #[arg(long)]
    id: Option<String>,
    /// Give up after this long [default: 7d]
    #[arg(long, value_name = "DURATION", requires = "keys")]
    timeout: Option<String>,
    /// The time between two checks [default: 60s]
    #[arg(long, value_name = "DURATION", requires = "keys")]
    poke_interval: Option<String>,
    /// Print the wait as it is now, and leave it to the server
    #[arg(long)]
    detach: bool,
    /// Cancel the wait that --id names
    #[arg(long, requires = "id", conflicts_with_all = ["keys", "detach"])]
    cancel: bool,
    /// List the newest waits that belong to no DAG
    #[arg(long, conflicts_with_all = ["keys", "id", "detach"])]
    list: bool,
}

fn wait_keys(yaml: &str) -> Result<JsonMap, String> {
    let keys = pitot_dags::parse_wait(yaml).map_err(|problem| problem.without_place())?;
    if keys.contains_key("id") { Err("give the id with --id".to_owned()) } else { Ok(keys) }
}

impl Wait {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        if self.list {
            return list(context).await.map(|()| ExitCode::SUCCESS);
        }
        let client = context.client()?;
        let mut wait = match (self.keys, self.id) {
            (Some(mut keys), id) => {
                keys.extend(self.timeout.map(|timeout| ("timeout".to_owned(), timeout.into())));
                keys.extend(self.poke_interval.map(|interval| ("poke_interval".to_owned(), interval.into())));
                let id = id.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
                client.create_wait(&NewWait { id, keys }).await?
            }
            (None, Some(id)) if self.cancel => client.cancel_wait(&id).await?,
            (None, Some(id)) => client.standalone_wait(&id).await?,
            (None, None) => {
                bail!("say what to wait for, as in `pitot wait 'wait_s3: s3://bucket/key'`; `pitot waits` lists waits")
            }
        };
        if wait.record.state == WaitState::Waiting && !self.detach {
            crate::stderr::say(&format!("waiting as {}, until {}", wait.record.id, when(wait.record.deadline)));
            wait = client.ended_wait(&wait.record.id).await?;
        }
        context.output.print(&wait, describe)?;
        Ok(exit_code(self.cancel || matches!(wait.record.state, WaitState::Waiting | WaitState::Success)))
    }
}

async fn list(context: &Context) -> Result<()> {
    let waits = context.client()?.standalone_waits(None, LISTED).await?;
    let header = ["WAIT", "STATE", "KIND", "OWNER", "CREATED", "DETAIL"];
    context.output.table(&waits, "There are no waits without a DAG.", header, |wait| {
        let record = wait.record.clone();
        [record.id, record.state.to_string(), record.kind, record.owner, when(record.created_at), detail(wait)]
    })
}

fn describe(wait: &StandaloneWait) -> String {
    format!("{}: {}\n{}", wait.record.id, wait.record.state, detail(wait))
}

/// Says what a wait seeks and sees, why it has ended, or what it has found.
fn detail(wait: &StandaloneWait) -> String {
    match (&wait.check, &wait.record.note) {
        (Some(check), _) => match check.error.as_ref().or(check.last_seen.as_ref()) {
            Some(seen) => format!("it seeks {}; {seen}", check.seeks),
            None => format!("it seeks {}", check.seeks),
        },
        (None, Some(note)) => note.clone(),
        (None, None) if wait.record.output.is_null() => String::new(),
        (None, None) => wait.record.output.to_string(),
    }
}
