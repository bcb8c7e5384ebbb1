//! The store's contract: every test runs the same calls on SQLite and on PostgreSQL.

/// Turns each `async fn contract(place: Place)` into the tests `contract::sqlite` and `contract::postgres`.
macro_rules! on_each_store {
    ($($contract:ident),+ $(,)?) => {$(
        mod $contract {
            #[tokio::test]
            async fn sqlite() {
                super::$contract(super::Place::sqlite()).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$contract(super::Place::postgres().await).await;
            }
        }
    )+};
}

mod catalog;
mod commits;
mod damage;
mod events;
mod feed;
mod leader;
mod opening;
mod place;
mod questions;
mod released;
mod retention;
mod runs;
mod samples;
mod scheduling;
mod watch_memory;
