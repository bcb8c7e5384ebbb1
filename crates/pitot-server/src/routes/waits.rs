//! Lists, searches and groups the task instances that are waiting.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use axum::Json;
use pitot_bus::{Inquiry, WaitSearch};
use pitot_client::api::{Page, Wait};
use pitot_model::record::{Attempt, CheckStatus, TaskState, WaitGroup, task_label};
use pitot_model::time::later;
use pitot_store::Waiting;
use schemars::JsonSchema;
use serde::Deserialize;

use super::State;
use crate::Server;
use crate::extract::{Paging, Query, SearchText};
use crate::problem::{Answer, Problem};

const LONGEST_SHOWN: usize = 10;

#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    /// Cannot be combined with the others.
    dag: Option<String>,
    /// Part of what a wait seeks, last saw or failed with.
    q: Option<SearchText>,
    source: Option<String>,
    place: Option<String>,
}

pub async fn list(server: State, paging: Paging, Query(filter): Query<Filter>) -> Answer<Page<Wait>> {
    let Filter { dag, q, source, place } = filter;
    let after = paging.cursor_as(|cursor| {
        cursor.split_once('.').and_then(|(run, instance_index)| run.parse().ok().zip(instance_index.parse().ok()))
    })?;
    let (run, instance_index) = after.unwrap_or_default();
    let limit = paging.to_read();
    let (waiting, next) = if q.is_none() && source.is_none() && place.is_none() {
        if let Some(dag) = &dag {
            server.dag(dag).await?;
        }
        let waiting = server.store.waiting(dag.as_deref(), (run, instance_index), limit).await?;
        let Page { items, next } = paging.page(waiting, |wait| format!("{}.{}", wait.run.key, wait.instance_index));
        (items, next)
    } else if dag.is_none() {
        let text = q.map(SearchText::into_text);
        let after = Attempt { run, instance_index, serial: u32::MAX };
        let mut found =
            server.inquire_all(Inquiry::Search(WaitSearch { text, source, place, after, limit })).await?.found;
        found.sort_unstable();
        let Page { items, next } = paging.page(found, |attempt| format!("{}.{}", attempt.run, attempt.instance_index));
        (server.store.waiting_as(&items).await?, next)
    } else {
        return Err(Problem::invalid("give either dag, or any of q, source and place"));
    };
    Ok(Json(Page { items: server.waits_view(waiting).await, next }))
}

pub async fn longest(server: State) -> Answer<Page<Wait>> {
    Ok(Json(Page { items: server.waits_view(server.store.waiting_longest(LONGEST_SHOWN).await?).await, next: None }))
}

pub async fn groups(server: State) -> Answer<Page<WaitGroup>> {
    let mut merged = BTreeMap::new();
    for share in server.inquire_all(Inquiry::Groups).await?.groups {
        let add = |group: &mut WaitGroup| {
            group.waits += share.waits;
            group.checks += share.checks;
            group.failing += share.failing;
            group.error = group.error.take().or_else(|| share.error.clone());
        };
        merged.entry((share.source.clone(), share.place.clone())).and_modify(add).or_insert(share);
    }
    let mut items = Vec::from_iter(merged.into_values());
    items.sort_by_key(|group| Reverse(group.waits));
    Ok(Json(Page { items, next: None }))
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
            let (check, shared_by) = match statuses.remove(&attempt(wait)) {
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
            // What a `wait_task` last saw tells of the other DAG's runs.
            let may_tell = pitot_why::awaited_dag(task).is_none_or(|other| self.sees_dag(other.0.trim()));
            let check = CheckStatus { last_seen: check.last_seen.filter(|_| may_tell), ..check };
            Wait {
                dag: wait.run.dag.clone(),
                run_id: wait.run.run_id.clone(),
                task: task_label(&task.id, instance.map_index),
                kind: task.kind().to_owned(),
                since,
                deadline: later(since, task.wait_policy.timeout),
                check,
                shared_by,
            }
        };
        waits.iter().map(view).collect()
    }
}
