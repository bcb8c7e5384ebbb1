//! What the scenarios of this folder share.

use std::ops::Deref;

use pitot_integration_tests::{Link, Nats, Pitot, PitotBuilder, Postgres, Shape, eventually};
use serde_json::Value;

pub use crate::basics::support::*;

pub const LEADING: &str = "pitot_scheduler_leading";

/// A server and a leading scheduler. It has the methods of that server.
pub struct Cluster {
    pub scheduler: Pitot,
    server: Pitot,
    pub shape: Shape,
}

impl Cluster {
    /// Leases last ten minutes, unless a role is [`short_lived`]: no work moves by accident on a busy machine.
    pub async fn start(dags: &str) -> Self {
        Self::prepared(|home| home.dags(dags), std::convert::identity).await
    }

    pub async fn prepared(
        all: impl FnOnce(PitotBuilder) -> PitotBuilder,
        scheduler: impl FnOnce(PitotBuilder) -> PitotBuilder,
    ) -> Self {
        let shape = Shape::cluster().await;
        let home = all(shape.pitot().flag("--lease", "10m").flag("--heartbeat", "200ms")).build();
        let (scheduler, server) = tokio::join!(scheduler(home.role("scheduler")).start(), home.role("server").start());
        Self { scheduler, server, shape }
    }

    pub fn postgres(&self) -> &Postgres {
        self.shape.postgres.as_ref().unwrap()
    }

    pub fn nats(&self) -> &Nats {
        self.shape.nats.as_ref().unwrap()
    }

    pub async fn link_to_nats(&self) -> Link {
        Link::to(self.nats().address()).await
    }
}

impl Deref for Cluster {
    type Target = Pitot;

    fn deref(&self) -> &Pitot {
        &self.server
    }
}

/// Shortens the lease, for a role that the scenario will silence.
pub fn short_lived(role: PitotBuilder) -> PitotBuilder {
    role.flag("--lease", "3s")
}

pub fn orders(ids: &[String]) -> Value {
    ids.iter().map(|id| order(id)).collect()
}

pub fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("event-{number:04}")).collect()
}

/// Waits until a series adds up to `total` over `processes`, and returns each one's part.
pub async fn wait_for_sum(processes: &[&Pitot], series: &str, total: usize) -> Vec<usize> {
    eventually(&format!("{series} to add up to {total}"), async || {
        let mut parts = Vec::new();
        for process in processes {
            parts.push(process.metric(series).await as usize);
        }
        (parts.iter().sum::<usize>() == total).then_some(parts)
    })
    .await
}
