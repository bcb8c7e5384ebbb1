//! Restarts in place: `pitot up` or a role changes to the binary and the settings on disk, while its tasks go on.
//!
//! A *generation* is one process's set of roles. The *keeper* is the code in the process that the user started. It holds
//! the locks and the port, takes the signals, starts each new generation as a child, and tells the generations what to
//! do. The first generation runs in the keeper's own process. Once that generation has ended, the process executes the
//! new binary, and is nothing but the keeper.
//!
//! A restart takes these steps, which `hand_over.rs` leads:
//!
//! 1. The new generation checks its settings, and opens the store and the bus. If it fails here, nothing has changed.
//! 2. The old one stops its scheduler and its triggerer, and takes no more tasks. It still answers requests.
//! 3. The new one starts its roles. If it fails here, the old one starts its own again.
//! 4. The old one leaves the port, and ends with its last task.

mod control;
mod exec;
mod generation;
mod hand_over;
mod keeper;
mod link;
mod member;
mod messages;
mod signals;
mod site;

use std::convert::Infallible;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context as _, Result};
pub use control::request;
pub use exec::{RestartedAs, run_as_keeper};
pub use link::Link;
use pitot_projects::ProjectSettings;
use pitot_scheduler::DefinitionSource;
use tokio::signal::unix::{SignalKind, signal};

use self::generation::Running;
use self::keeper::Keeper;
use self::messages::Report;
use self::signals::KeptSignals;
use crate::node::{Footing, Node, Role, Signals};
use crate::resources::Resources;
use crate::settings::Settings;
use crate::state::StateFolder;

/// What `pitot up` or the command of a single role runs.
pub struct Service<'a> {
    pub settings: &'a Settings,
    /// `None` stands for every role.
    pub role: Option<Role>,
    pub projects: Vec<ProjectSettings>,
}

impl Service<'_> {
    /// Runs the roles until they are stopped, or as a later generation if there is a `keeper`. `greet` is called only
    /// at the first start.
    pub async fn run<Greeting: Future<Output = ()>>(
        &self,
        keeper: Option<Link>,
        greet: impl FnOnce(&Node) -> Greeting,
    ) -> Result<ExitCode> {
        match keeper {
            Some(keeper) => Running::take_over(self, keeper).await?.follow_orders().await.map(|()| ExitCode::SUCCESS),
            None => self.run_first(greet).await,
        }
    }

    async fn run_first<Greeting: Future<Output = ()>>(
        &self,
        greet: impl FnOnce(&Node) -> Greeting,
    ) -> Result<ExitCode> {
        let signals = KeptSignals::catch()?;
        let program = exec::own_program()?;
        let state = match self.role {
            Some(role) => StateFolder::share(self.settings.state(), role)?,
            None => StateFolder::lock(self.settings.state())?,
        };
        let footing = Footing::first(self.open(state).await?, self.settings, self.roles()).await?;
        let (keepers_end, own_end) = Link::pair()?;
        let keeper = Keeper::new(self, &footing, program, signals, keepers_end)?;
        let running = Running::first(self, footing, own_end.clone()).await?;
        let greeting = greet(&running.node);
        let first_generation = async {
            let outcome = tokio::select! {
                outcome = running.follow_orders() => outcome,
                never = then_forever(greeting) => match never {},
            };
            if let Err(error) = outcome {
                own_end.tell(&Report::failed(&error)).await;
            }
            own_end.close();
        };
        tokio::select! {
            outcome = keeper.run() => outcome,
            never = then_forever(first_generation) => match never {},
        }
    }

    fn roles(&self) -> &[Role] {
        if self.role.is_some() { self.role.as_slice() } else { &Role::ALL }
    }

    async fn open(&self, state: StateFolder) -> Result<Arc<Resources>> {
        let resources = Resources::open(state, self.settings, self.projects.clone(), None).await?;
        if self.role.is_some() {
            // A role whose key differs from that of the others would fail tasks, and overwrite secrets that they can
            // read.
            resources.vault.load(resources.store.secrets().await?).context("every role needs the same secret key")?;
        }
        Ok(Arc::new(resources))
    }

    async fn start(&self, footing: Footing) -> Result<Node> {
        Node::start_on(footing, self.settings, self.roles(), DefinitionSource::Projects).await
    }
}

/// Runs `command` in a process that the keeper has started, and hands its error to the keeper, which reports it.
pub async fn run_as_generation(command: impl AsyncFnOnce(Option<Link>) -> Result<ExitCode>) -> Result<ExitCode> {
    let keeper = Link::from_stdin()?;
    // The keeper takes the end of the link for the end of this process, so only the exit may close it.
    std::mem::forget(keeper.clone());
    // A terminal or a service manager may signal every process. The keeper alone decides what follows.
    drop(signal(SignalKind::hangup())?);
    let mut signals = Signals::catch()?;
    let link = keeper.clone();
    tokio::spawn(async move {
        signals.next().await;
        link.tell(&Report::StopAsked).await;
    });
    match command(Some(keeper.clone())).await {
        Err(error) if keeper.send(&Report::failed(&error), &[]).await.is_ok() => Ok(ExitCode::FAILURE),
        outcome => outcome,
    }
}

async fn then_forever(work: impl Future<Output = ()>) -> Infallible {
    work.await;
    std::future::pending().await
}
