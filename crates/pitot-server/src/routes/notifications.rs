//! Takes the bucket notifications of the stores other than S3, whose route is among those of events.

use axum::Json;
use pitot_client::api::Done;
use pitot_connect::notification;
use pitot_model::JsonMap;

use super::State;
use super::events::take_notification;
use crate::auth::TokenQuery;
use crate::extract::{Query, Raw};
use crate::problem::Answer;

pub async fn gcs(server: State, _token: Query<TokenQuery>, Raw(body, _): Raw<JsonMap>) -> Answer<Done> {
    Ok(Json(take_notification(&server, notification::gcs::parse(&body))?))
}
