//! `pitot pools`: lists, sizes, deletes and imports pools.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use clap::{Args, Subcommand};
use pitot_client::api::PoolSize;
use pitot_model::limits;
use pitot_model::scheduling::PoolUse;
use pitot_model::text::check_name;
use serde::Deserialize;
use serde_json::json;

use super::secrets::read;
use crate::settings::Context;

#[derive(Args)]
pub struct Pools {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// The same as without it
    List,
    /// Make or resize a pool
    Set {
        name: String,
        /// -1 is unlimited
        #[arg(allow_negative_numbers = true)]
        slots: i64,
        /// Without it, the pool keeps its description. An empty one removes it
        description: Option<String>,
    },
    Delete {
        name: String,
    },
    /// Make or resize the pools of a JSON file, such as `airflow pools export` writes
    Import {
        file: PathBuf,
    },
}

#[derive(Deserialize)]
struct Exported {
    slots: i64,
    description: Option<String>,
    #[serde(default)]
    include_deferred: bool,
}

impl Pools {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let output = context.output;
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let pools = client.pools().await?;
                output.table(
                    &pools,
                    "No pools.",
                    ["POOL", "SLOTS", "USED", "DESCRIPTION"],
                    |PoolUse { pool, used, .. }| {
                        let slots = pool.slots.map_or("unlimited".to_owned(), |slots| slots.to_string());
                        [pool.name.to_string(), slots, used.to_string(), pool.description.clone().unwrap_or_default()]
                    },
                )
            }
            Action::Set { name, slots, description } => {
                let description = match description {
                    Some(given) => Some(given).filter(|given| !given.is_empty()),
                    None => {
                        let stored = client.pools().await?.into_iter().find(|stored| &*stored.pool.name == name.trim());
                        stored.and_then(|stored| stored.pool.description)
                    }
                };
                let affected = client.set_pool(&name, &PoolSize { slots, description }).await?;
                output.print(&affected, |_| format!("set pool {name}"))
            }
            Action::Delete { name } => {
                output.print(&client.delete_pool(&name).await?, |_| format!("deleted pool {name}"))
            }
            Action::Import { file } => {
                let pools: BTreeMap<String, Exported> =
                    serde_json::from_str(read(&file)?.trim_start_matches('\u{FEFF}'))
                        .with_context(|| format!("{} is not like `{{\"NAME\": {{\"slots\": 4}}}}`", file.display()))?;
                for (name, pool) in &pools {
                    check_name("the name of a pool", name.trim(), limits::NAME_BYTES).map_err(anyhow::Error::msg)?;
                    ensure!(pool.slots >= -1, "pool {name}: slots must be 0 or more, or -1 for unlimited");
                }
                let names = Vec::from_iter(pools.keys().cloned());
                for (name, Exported { slots, description, include_deferred }) in pools {
                    client.set_pool(&name, &PoolSize { slots, description }).await?;
                    if include_deferred {
                        crate::stderr::say(&format!(
                            "warning: pool {name}: include_deferred is not supported; waiting takes no slot"
                        ));
                    }
                }
                output.print(&json!({"pools": names}), |_| format!("set pools: {}", names.join(", ")))
            }
        }
    }
}
