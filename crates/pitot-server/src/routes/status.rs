//! How the installation fares.

use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Json};
use pitot_bus::Inquiry;
use pitot_client::api::{Page, Stats, Status};
use pitot_model::definition;
use pitot_model::scheduling::{Command, Reply};
use tokio::time::timeout;

use super::State;
use crate::monitor::{self, Monitor};
use crate::problem::Answer;

/// A role's silence is news, and should not have to be waited for long.
const PATIENCE: Duration = Duration::from_secs(3);

pub async fn stats(server: State) -> Answer<Stats> {
    Ok(Json(monitor::counts(&server.store).await?))
}

pub async fn problems(server: State) -> Answer<Page<definition::Problem>> {
    Ok(Json(Page { items: server.store.problems().await?, next: None }))
}

pub async fn roles(server: State, Extension(monitor): Extension<Arc<Monitor>>) -> Answer<Status> {
    let (scheduler, triggerers) = tokio::join!(
        timeout(PATIENCE, server.command(Command::ListWorkers)),
        timeout(PATIENCE, server.inquire(vec![Inquiry::Waits(Vec::new())])),
    );
    let (workers, of_workers) = match scheduler {
        Ok(Ok(Reply::Workers(workers))) => {
            let lack = workers.is_empty().then(|| "no worker is running, so no task can start".to_owned());
            (workers, lack)
        }
        Ok(Err(problem)) => (Vec::new(), Some(problem.detail)),
        _ => (Vec::new(), Some("no scheduler answers".to_owned())),
    };
    let of_triggerers =
        triggerers.map_or_else(|_| Some("a triggerer does not answer".to_owned()), |(_, absence)| absence);
    Ok(Json(Status {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        triggerers: server.store.membership().await?.member_ids().count().max(of_triggerers.is_none().into()),
        troubles: [(monitor.health)(), of_workers, of_triggerers].into_iter().flatten().collect(),
        workers,
        event_lag_seconds: monitor::event_lag(&server.store).await?,
        dags: server.store.dag_count().await?,
    }))
}
