use axum::Json;
use pitot_client::api::{Page, PoolSize};
use pitot_core::Name;
use pitot_core::engine::{Command, PoolUse, Reply, Touched};
use pitot_core::record::Pool;

use super::State;
use crate::extract::{Body, Path};
use crate::problem::{Answer, Problem};

pub async fn list(server: State) -> Answer<Page<PoolUse>> {
    match server.command(Command::ListPools).await? {
        Reply::Pools(items) => Ok(Json(Page { items, next: None })),
        _ => Err(Problem::mismatch()),
    }
}

pub async fn set(
    server: State,
    Path(name): Path<Name>,
    Body(PoolSize { slots, description }): Body<PoolSize>,
) -> Answer<Touched> {
    let slots = match slots {
        -1 => None,
        slots => Some(slots.try_into().map_err(|_| Problem::invalid("slots must be 0 or more, or -1 for unlimited"))?),
    };
    server.touch(Command::SetPool(Pool { name, slots, description })).await
}

pub async fn delete(server: State, Path(name): Path<Name>) -> Answer<Touched> {
    server.touch(Command::DeletePool { name }).await
}
