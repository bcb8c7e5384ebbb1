//! One role of a cluster, in a process of its own.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use pitot_store::Location;

use crate::node::{Node, Role};
use crate::restart::Service;
use crate::settings::Context;

pub async fn run(role: Role, Context { mut settings, keeper, .. }: Context) -> Result<ExitCode> {
    let is_postgres = matches!(settings.db.as_deref().map(Location::parse).transpose()?, Some(Location::Postgres(_)));
    ensure!(
        is_postgres && settings.nats.is_some(),
        "roles in separate processes meet in PostgreSQL and on NATS, so `pitot {role}` needs --db postgres://… and \
         --nats; `pitot up` runs them all without either"
    );
    let projects =
        if role == Role::Scheduler { settings.projects_to_schedule() } else { settings.projects_to_serve() }?;
    if role != Role::Server {
        // Several roles on one machine must not compete for the API's port.
        settings.listen.get_or_insert_with(|| "127.0.0.1:0".to_owned());
    }
    let greet = |node: &Node| {
        tracing::info!("the {role} is up at {}", node.url);
        std::future::ready(())
    };
    Service { settings: &settings, role: Some(role), projects }.run(keeper, greet).await
}
