//! Shows the documentation of a DAG or a task.

use axum::Json;
use pitot_client::api::Doc;
use pitot_model::DagId;
use schemars::JsonSchema;
use serde::Deserialize;

use super::State;
use crate::extract::{Path, Query};
use crate::markdown;
use crate::problem::{Answer, Problem};

#[derive(Deserialize, JsonSchema)]
pub struct Subject {
    /// Gives the documentation of this task, in place of the DAG's.
    task: Option<String>,
}

pub async fn show(server: State, Path(dag): Path<DagId>, Query(Subject { task }): Query<Subject>) -> Answer<Doc> {
    let (_, dag) = server.dag(&dag).await?;
    let text = match task {
        None => &dag.doc_md,
        Some(task) => {
            let index = dag.task_index(&task);
            let index = index.ok_or_else(|| Problem::not_found(format!("DAG {} has no task {task:?}", dag.id)))?;
            &dag.tasks[index as usize].doc_md
        }
    };
    let text = server.clients.vault().mask(text.as_deref().unwrap_or_default());
    Ok(Json(Doc { html: markdown::to_html(&text) }))
}
