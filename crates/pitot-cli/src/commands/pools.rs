use anyhow::Result;
use clap::{Args, Subcommand};
use pitot_client::api::PoolSize;
use pitot_core::engine::{PoolUse, Touched};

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
        description: Option<String>,
    },
    Delete {
        name: String,
    },
}

impl Pools {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (client, output) = (context.client()?, context.output);
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let pools: Vec<PoolUse> = client.get(&["pools"]).items(usize::MAX).await?;
                output.table(&pools, "No pools.", ["POOL", "SLOTS", "USED", "DESCRIPTION"], |PoolUse { pool, used }| {
                    let slots = pool.slots.map_or("unlimited".to_owned(), |slots| slots.to_string());
                    [pool.name.to_string(), slots, used.to_string(), pool.description.clone().unwrap_or_default()]
                })
            }
            Action::Set { name, slots, description } => {
                let touched: Touched =
                    client.put(&["pools", &name]).json(&PoolSize { slots, description }).send().await?;
                output.print(&touched, |_| format!("set pool {name}"))
            }
            Action::Delete { name } => output
                .print(&client.delete(&["pools", &name]).send::<Touched>().await?, |_| format!("deleted pool {name}")),
        }
    }
}
