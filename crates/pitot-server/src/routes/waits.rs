//! Lists, searches and groups the task instances that are waiting.

use std::collections::HashMap;

use axum::Json;
use pitot_bus::Inquiry;
use pitot_client::api::{Page, Wait};
use pitot_model::record::{Attempt, CheckStatus, TaskState, WaitGroup, task_label};
use pitot_model::time::later;
use pitot_store::{Matches, Waiting};

use super::wait_search::{self, Filter};
use super::{State, wait_groups};
use crate::Server;
use crate::extract::{Paging, Query};
use crate::problem::Answer;

const LONGEST_SHOWN: usize = 10;

pub async fn list(server: State, paging: Paging, Query(filter): Query<Filter>) -> Answer<Page<Wait>> {
    let start = paging.cursor_as(|cursor| {
        cursor.split_once('.').and_then(|(run, instance_index)| run.parse().ok().zip(instance_index.parse().ok()))
    })?;
    let Matches { rows, next } = wait_search::find(&server, &filter, start, paging.page_size()).await?;
    Ok(Json(Page { items: rows, next: next.map(|(run, instance_index)| format!("{run}.{instance_index}")) }))
}

pub async fn longest(server: State) -> Answer<Page<Wait>> {
    Ok(Json(Page { items: server.waits_view(server.store.waiting_longest(LONGEST_SHOWN).await?).await, next: None }))
}

pub async fn groups(server: State) -> Answer<Page<WaitGroup>> {
    Ok(Json(Page { items: wait_groups::count(&server).await?, next: None }))
}

impl Server {
    /// Joins what the store holds of each wait with what the triggerer knows.
    pub(super) async fn waits_view(&self, waits: Vec<Waiting>) -> Vec<Wait> {
        let attempt = |wait: &Waiting| Attempt {
            run: wait.run.key,
            instance_index: wait.instance_index,
            serial: wait.instance.serial,
        };
        let inquiries = waits.chunks(Inquiry::LISTED).map(|chunk| Inquiry::Waits(chunk.iter().map(attempt).collect()));
        let (findings, outage) = self.inquire(inquiries.collect()).await;
        let mut statuses =
            HashMap::<_, _>::from_iter(findings.waits.into_iter().map(|status| (status.attempt, status)));
        let view = |wait: &Waiting| {
            let instance = &wait.instance;
            let task = &wait.dag.tasks[wait.instance.task as usize];
            let since = task.wait_policy.start(instance).unwrap_or(wait.run.created_at);
            let status = statuses.remove(&attempt(wait));
            let (source, place) = match &status {
                Some(status) => (status.source.clone(), status.place.clone()),
                None if instance.state == TaskState::UpForReschedule => {
                    (wait_groups::source_on_worker(task).to_owned(), String::new())
                }
                None => (String::new(), String::new()),
            };
            let (check, shared_by) = match status {
                Some(status) => (status.check, status.shared_by),
                None if instance.state == TaskState::UpForReschedule => {
                    let seeks = task.in_airflow().map_or("its command to exit with 0".to_owned(), |sensor| {
                        format!("its {} to be met", sensor.class)
                    });
                    let last_seen = instance.note.as_deref().map(str::to_owned);
                    (CheckStatus { seeks, last_seen, next_check: instance.due_at, ..CheckStatus::default() }, 1)
                }
                None => (
                    CheckStatus {
                        seeks: "its first check".to_owned(),
                        error: outage.clone(),
                        ..CheckStatus::default()
                    },
                    1,
                ),
            };
            Wait {
                dag: wait.run.dag.clone(),
                run_id: wait.run.run_id.clone(),
                task: task_label(&task.id, instance.map_index),
                kind: task.kind().to_owned(),
                source,
                place,
                since,
                deadline: later(since, task.wait_policy.timeout),
                check,
                shared_by,
            }
        };
        waits.iter().map(view).collect()
    }
}
