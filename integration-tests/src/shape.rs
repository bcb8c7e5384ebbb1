//! The two ways to deploy Pitot, which the same scenarios must pass.

use crate::{Nats, Pitot, PitotBuilder, Postgres};

/// The servers behind a Pitot. Keep it alive for as long as that Pitot runs.
pub struct Shape {
    pub postgres: Option<Postgres>,
    pub nats: Option<Nats>,
}

impl Shape {
    /// SQLite and the in-process bus.
    pub fn embedded() -> Self {
        Self { postgres: None, nats: None }
    }

    /// PostgreSQL and NATS.
    pub async fn cluster() -> Self {
        let (postgres, nats) = tokio::join!(Postgres::start(), Nats::start());
        Self { postgres: Some(postgres), nats: Some(nats) }
    }

    /// A builder that already points at these servers.
    pub fn pitot(&self) -> PitotBuilder {
        let mut builder = Pitot::builder();
        if let Some(postgres) = &self.postgres {
            builder = builder.db(&postgres.url());
        }
        if let Some(nats) = &self.nats {
            builder = builder.nats(&nats.url());
        }
        builder
    }
}

/// Turns each `async fn scenario(shape: Shape)` into the tests `scenario::embedded` and `scenario::cluster`.
#[macro_export]
macro_rules! on_each_shape {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            #[tokio::test]
            async fn embedded() {
                super::$scenario($crate::Shape::embedded()).await;
            }

            #[tokio::test]
            async fn cluster() {
                super::$scenario($crate::Shape::cluster().await).await;
            }
        }
    )+};
}
