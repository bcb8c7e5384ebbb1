//! `http`: one request.

use pitot_connect::Request;
use pitot_core::definition::{HttpBody, HttpRequest};
use pitot_core::text::is_truthy;
use pitot_template::Scope;
use serde_json::Value;

use super::{Job, Result};

pub async fn run(job: &Job<'_>, http: &HttpRequest) -> Result<Value> {
    let request = render(&job.scope, http)?;
    let condition = http.condition.as_ref().map(|condition| job.scope.expression(condition)).transpose()?;
    let reply = job.clients().http(http.conn.as_deref())?.send(&request).await?;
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
    let body = match reply.json() {
        Value::Null if !["", "null"].contains(&reply.body.trim()) => reply.body.into(),
        json => json,
    };
    Ok(job.if_it_fits("the reply", body).await)
}

fn render(scope: &Scope, http: &HttpRequest) -> Result<Request> {
    let url = scope.url(&http.url)?;
    let mut request = match &http.body {
        Some(HttpBody::Json(json)) => Request::post_json(url, &scope.json(json)?),
        Some(HttpBody::Text(text)) => Request { body: Some(scope.text(text)?), ..Request::get(url) },
        None => Request::get(url),
    };
    for (name, value) in &http.headers {
        request.headers.push((name.clone(), scope.text(value)?));
    }
    Ok(Request { method: http.method.clone(), ..request })
}
