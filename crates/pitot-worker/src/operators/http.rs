//! `http`: one request.

use pitot_connect::Request;
use pitot_model::definition::HttpRequest;
use pitot_model::text::is_truthy;
use serde_json::Value;

use super::{Job, Result};

pub async fn run(job: &Job<'_>, http: &HttpRequest) -> Result<Value> {
    let request = Request::of(http, &job.scope)?;
    let condition = http.condition.as_ref().map(|condition| job.scope.expression(condition)).transpose()?;
    let reply = job.clients().http(http.conn.as_deref()).await?.send(&request).await?;
    if http.status.is_empty() && !reply.is_success() {
        return Err(reply.summary.into());
    }
    if !http.status.is_empty() && !http.status.contains(&reply.status) {
        return Err(format!("the status must be one of {:?}, but {}", http.status, reply.summary).into());
    }
    job.log.note(&reply.summary).await;
    if let Some(condition) = condition
        && !is_truthy(&condition.evaluate(&reply.names())?)
    {
        return Err(format!("the condition {condition} does not hold for the reply: {}", reply.body).into());
    }
    Ok(job.if_it_fits("the reply", reply.value()).await)
}
