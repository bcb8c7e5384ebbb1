//! Reports how waits ended, in the same terms as a worker reports a task.

use std::collections::HashMap;
use std::sync::Arc;

use pitot_bus::{Outage, Outbox, Submission};
use pitot_core::JsonMap;
use pitot_core::record::{Attempt, Outcome, TaskContext};
use pitot_template::Scope;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::Services;

const BATCH: usize = 2_048;
const SORTED_BACKLOG: usize = 128 * BATCH;

pub struct Resolution {
    pub attempt: Attempt,
    pub outcome: Outcome,
    pub has_templated_outlets: bool,
}

/// Unbounded, since there is at most one resolution for each wait, which it replaces.
#[derive(Clone)]
pub struct Resolver(mpsc::UnboundedSender<Resolution>);

impl Resolver {
    pub fn resolve(&self, resolutions: impl IntoIterator<Item = Resolution>) {
        resolutions.into_iter().for_each(|resolution| _ = self.0.send(resolution));
    }
}

pub fn start(services: &Arc<Services>, loops: &mut JoinSet<()>) -> Resolver {
    let (sender, mut receiver) = mpsc::unbounded_channel::<Resolution>();
    let (services, outbox) = (services.clone(), Outbox::new(services.bus.clone(), 2 * BATCH));
    loops.spawn(async move {
        let mut backlog = Vec::new();
        while receiver.recv_many(&mut backlog, SORTED_BACKLOG).await > 0 {
            // A run's rows share pages in the store, so a commit writes far less if it touches few runs.
            backlog.sort_by_key(|end| end.attempt.run);
            let mut rest = std::mem::take(&mut backlog).into_iter();
            while rest.len() > 0 {
                report(&services, &outbox, rest.by_ref().take(BATCH).collect()).await;
            }
        }
    });
    Resolver(sender)
}

async fn report(services: &Services, outbox: &Outbox, resolutions: Vec<Resolution>) {
    let contexts = outlet_contexts(services, &resolutions).await;
    for Resolution { attempt, outcome, .. } in resolutions {
        let outcome = finish(services, outcome, contexts.get(&attempt));
        outbox.send(Submission::Resolution { seat: services.seat, attempt, outcome }).await;
    }
}

/// Contexts are not kept while a wait lasts, so those that outlets need are read again.
async fn outlet_contexts(
    services: &Services,
    resolutions: &[Resolution],
) -> HashMap<Attempt, pitot_store::Result<TaskContext>> {
    let emitting =
        resolutions.iter().filter(|end| end.has_templated_outlets && matches!(end.outcome, Outcome::Success(_)));
    match Vec::from_iter(emitting.map(|end| end.attempt)) {
        attempts if attempts.is_empty() => HashMap::new(),
        attempts => {
            let waits = Outage::outlast("read finished waits from the store", || services.store.waits(&attempts)).await;
            let readable = waits.contexts.into_iter().map(|(attempt, context)| (attempt, Ok(context)));
            readable.chain(waits.unreadable.into_iter().map(|(attempt, error)| (attempt, Err(error)))).collect()
        }
    }
}

fn finish(services: &Services, outcome: Outcome, context: Option<&pitot_store::Result<TaskContext>>) -> Outcome {
    let vault = services.clients.vault();
    let outcome = match (outcome, context) {
        (Outcome::Success(success), Some(Ok(context))) => {
            let rendered = Scope::task(context, vault.clone()).success(context.task(), success.output, JsonMap::new());
            rendered.map_or_else(Outcome::failed, Outcome::Success)
        }
        (_, Some(Err(error))) => Outcome::failed(error),
        (outcome, _) => outcome,
    };
    vault.mask_outcome(outcome.within_limits())
}
