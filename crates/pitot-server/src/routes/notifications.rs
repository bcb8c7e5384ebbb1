//! Takes the bucket notifications of the stores other than S3, whose route is among those of events.

use axum::Json;
use axum::http::{HeaderMap, HeaderValue};
use pitot_client::api::{Done, EventGridAnswer};
use pitot_connect::notification;
use pitot_connect::notification::azure::Delivery;
use pitot_model::JsonMap;
use serde_json::Value;

use super::State;
use super::events::take_notification;
use crate::auth::TokenQuery;
use crate::extract::{Query, Raw};
use crate::problem::{Answer, Problem};

pub async fn gcs(server: State, _token: Query<TokenQuery>, Raw(body, _): Raw<JsonMap>) -> Answer<Done> {
    Ok(Json(take_notification(&server, notification::gcs::parse(&body))?))
}

pub async fn azure(server: State, _token: Query<TokenQuery>, Raw(body, _): Raw<Value>) -> Answer<EventGridAnswer> {
    let parsed = match notification::azure::parse(&body) {
        Ok(Delivery::Validation(code)) => return Ok(Json(EventGridAnswer::Validation { validation_response: code })),
        Ok(Delivery::Objects(objects)) => Ok(objects),
        Err(error) => Err(error),
    };
    Ok(Json(EventGridAnswer::Done(take_notification(&server, parsed)?)))
}

/// Answers the handshake with which Event Grid begins a subscription in the schema of CloudEvents.
pub async fn allow_azure(_token: Query<TokenQuery>, headers: HeaderMap) -> Result<(HeaderMap, Json<Done>), Problem> {
    let Some(origin) = headers.get("webhook-request-origin") else {
        return Err(Problem::invalid("the handshake of CloudEvents needs the header WebHook-Request-Origin"));
    };
    let mut allowed = HeaderMap::new();
    allowed.insert("webhook-allowed-origin", origin.clone());
    allowed.insert("webhook-allowed-rate", HeaderValue::from_static("*"));
    allowed.insert("allow", HeaderValue::from_static("POST, OPTIONS"));
    Ok((allowed, Json(Done { message: "events may be delivered".to_owned() })))
}
