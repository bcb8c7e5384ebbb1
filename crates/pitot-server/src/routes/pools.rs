//! Lists, sizes and deletes pools.

use axum::Json;
use pitot_client::api::{Page, PoolSize};
use pitot_model::Name;
use pitot_model::record::Pool;
use pitot_model::scheduling::{Affected, Command, PoolUse, Reply, Terms};

use super::State;
use crate::extract::{Body, Path};
use crate::problem::{Answer, Problem};
use crate::terms::Condition;

pub async fn list(server: State) -> Answer<Page<PoolUse>> {
    match server.command(Command::ListPools).await? {
        Reply::Pools(items) => Ok(Json(Page { items, next: None })),
        _ => Err(Problem::mismatch()),
    }
}

pub async fn set(
    server: State,
    Path(name): Path<Name>,
    Condition(expected): Condition,
    Body(PoolSize { slots, description }): Body<PoolSize>,
) -> Answer<Affected> {
    let slots = match slots {
        -1 => None,
        slots => Some(slots.try_into().map_err(|_| Problem::invalid("slots must be 0 or more, or -1 for unlimited"))?),
    };
    server.execute_on(Terms { expected, request: None }, Command::SetPool(Pool { name, slots, description })).await
}

pub async fn delete(server: State, Path(name): Path<Name>) -> Answer<Affected> {
    server.execute(Command::DeletePool { name }).await
}
