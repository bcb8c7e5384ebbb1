//! One role of a cluster, in a process of its own.

use anyhow::{Context as _, Result, ensure};
use pitot_scheduler::DefinitionSource;
use pitot_store::Location;

use crate::node::{Node, Role, Signals};
use crate::resources::Resources;
use crate::settings::Context;
use crate::state::StateFolder;

pub async fn run(role: Role, Context { mut settings, .. }: Context) -> Result<()> {
    let mut signals = Signals::catch()?;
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
    let resources = Resources::open(StateFolder::share(settings.state(), role)?, &settings, projects, None).await?;
    // A role whose key differs from that of the others would fail tasks, and overwrite secrets that they can read.
    resources.vault.load(resources.store.secrets().await?).context("every role needs the same secret key")?;
    let node = Node::start(resources, &settings, &[role], DefinitionSource::Projects).await?;
    tracing::info!("the {role} is up at {}", node.url);
    node.run_until(&mut signals, std::future::pending::<Result<()>>()).await.map(drop)
}
