//! Reports the roles' health, the counts of runs and tasks, and the projects with their problems.

use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Json};
use pitot_bus::Inquiry;
use pitot_client::api::{Page, Stats, Status};
use pitot_model::definition;
use pitot_model::record::ProjectStatus;
use pitot_model::scheduling::{Command, Reply};
use tokio::time::timeout;

use super::State;
use crate::monitor::{self, Monitor};
use crate::problem::Answer;

/// How long to wait for a role. It is short, because a role that does not answer is itself a finding to report.
const ROLE_TIMEOUT: Duration = Duration::from_secs(3);

pub async fn stats(server: State) -> Answer<Stats> {
    Ok(Json(monitor::counts(&server.store).await?))
}

pub async fn problems(server: State) -> Answer<Page<definition::Problem>> {
    Ok(Json(Page { items: server.store.problems().await?, next: None }))
}

pub async fn projects(server: State) -> Answer<Page<ProjectStatus>> {
    Ok(Json(Page { items: server.store.projects().await?, next: None }))
}

pub async fn roles(server: State, Extension(monitor): Extension<Arc<Monitor>>) -> Answer<Status> {
    let (scheduler, triggerers) = tokio::join!(
        timeout(ROLE_TIMEOUT, server.command(Command::ListWorkers)),
        timeout(ROLE_TIMEOUT, server.inquire(vec![Inquiry::Waits(Vec::new())])),
    );
    let (workers, worker_trouble) = match scheduler {
        Ok(Ok(Reply::Workers(workers))) => {
            let lack = workers.is_empty().then(|| "no worker is running, so no task can start".to_owned());
            (workers, lack)
        }
        Ok(Err(problem)) => (Vec::new(), Some(problem.detail)),
        _ => (Vec::new(), Some("no scheduler answers".to_owned())),
    };
    let triggerer_trouble =
        triggerers.map_or_else(|_| Some("a triggerer does not answer".to_owned()), |(_, outage)| outage);
    let mut troubles =
        Vec::from_iter([(monitor.health)(), worker_trouble, triggerer_trouble.clone()].into_iter().flatten());
    troubles.extend(monitor::project_troubles(&server.store).await?);
    let link_trouble = server.store.link_progress().await?.and_then(|progress| progress.trouble);
    troubles.extend(link_trouble.map(|cause| format!("the link to Airflow has failed, and is tried again: {cause}")));
    if let Some(progress) = server.store.lineage_progress().await? {
        troubles.extend(progress.describe_troubles(pitot_model::time::now()));
    }
    Ok(Json(Status {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        triggerers: server.store.membership().await?.member_ids().count().max(triggerer_trouble.is_none().into()),
        troubles,
        workers,
        event_lag_seconds: monitor::event_lag(&server.store).await?,
        dags: server.store.dag_count().await?,
    }))
}
