//! Publishes an event, and follows the stream until the run that it caused has ended.
//!
//! It goes with the DAG in `examples/publish-and-subscribe`, whose README says how to run it.

use std::env;
use std::pin::pin;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use pitot_client::api::Publication;
use pitot_client::{Client, Subscription};
use serde_json::Map;

const DAG: &str = "load_orders";

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let (id, rows) = env::args().nth(1).zip(env::args().nth(2)).context("usage: publish_and_subscribe ID ROWS")?;
    let rows: u64 = rows.parse().context("ROWS must be a whole number")?;
    let url = env::var("PITOT_URL").unwrap_or_else(|_| "http://127.0.0.1:7480".to_owned());
    let token = env::var("PITOT_TOKEN").context("set PITOT_TOKEN to the content of .pitot/token")?;
    let client = Client::new(&url, &token)?;

    // Subscribe before publishing, so that nothing is missed.
    let runs = Subscription { kinds: vec!["run".into()], dag: Some(DAG.into()), ..Subscription::default() };
    let mut changes = pin!(client.subscribe(runs).await?);

    let extra = Map::from_iter([("rows".to_owned(), rows.into())]);
    let event = Publication { dataset: "orders".into(), id: Some(id.clone()), extra, ..Publication::default() };
    let published = client.publish(&[event]).await?;
    ensure!(published.duplicates == 0, "{id} was published before, so it starts no run; give a new id");

    while let Some(change) = changes.try_next().await? {
        let code = match change.kind.as_str() {
            "pitot.run.success" => ExitCode::SUCCESS,
            "pitot.run.failed" => ExitCode::FAILURE,
            _ => continue,
        };
        let run = client.run(DAG, change.data["run_id"].as_str().context("a run's event names the run")?).await?;
        if run.events.iter().any(|event| event.id == id) {
            println!("{DAG} {} {}", run.run_id, run.state);
            return Ok(code);
        }
    }
    bail!("the stream ended before the run did")
}
