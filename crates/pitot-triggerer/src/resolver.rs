//! Reports how waits ended, in the same terms as a worker reports a task.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use pitot_bus::{Outage, Outbox, Submission};
use pitot_connect::{Prefetch, SecretName};
use pitot_model::JsonMap;
use pitot_model::limits::SHORT_OUTPUT_BYTES;
use pitot_model::record::{Attempt, Outcome, TaskContext, WaitEnd};
use pitot_model::text::check_json;
use pitot_store::Waits;
use pitot_template::Scope;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::{Services, standalone};

const BATCH: usize = 2_048;
const SORTED_BACKLOG: usize = 128 * BATCH;

pub struct Resolution {
    pub attempt: Attempt,
    pub outcome: Outcome,
    pub has_templated_outlets: bool,
}

/// Queues resolutions for reporting. The queue is unbounded, since each resolution replaces one wait in memory.
#[derive(Clone)]
pub struct Resolver(mpsc::UnboundedSender<Resolution>);

impl Resolver {
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<Resolution>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    pub fn resolve(&self, resolutions: impl IntoIterator<Item = Resolution>) {
        for resolution in resolutions {
            _ = self.0.send(resolution);
        }
    }
}

pub fn start(services: &Arc<Services>, loops: &mut JoinSet<()>) -> Resolver {
    let (resolver, mut receiver) = Resolver::channel();
    let again = resolver.clone();
    let services = services.clone();
    let outbox = Outbox::new(services.bus.clone(), 2 * BATCH);
    let (standalone_ends, queue) = mpsc::unbounded_channel();
    loops.spawn(standalone::store_ends(services.clone(), queue));
    loops.spawn(async move {
        let mut backlog = Vec::<Resolution>::new();
        let mut held = JoinSet::new();
        while receiver.recv_many(&mut backlog, SORTED_BACKLOG).await > 0 {
            // A run's rows share pages in the store, so a commit writes far less if it touches few runs.
            backlog.sort_by_key(|end| end.attempt.run);
            let of_tasks = backlog.partition_point(|end| end.attempt.standalone_wait().is_none());
            for end in backlog.drain(of_tasks..) {
                if let Some(key) = end.attempt.standalone_wait() {
                    _ = standalone_ends
                        .send(WaitEnd::of(key, services.vault.seal_outcome(if_short(end.outcome), None)));
                }
            }
            let mut rest = std::mem::take(&mut backlog).into_iter();
            while rest.len() > 0 {
                for (name, resolutions) in report(&services, &outbox, rest.by_ref().take(BATCH).collect()).await {
                    held.spawn(resolve_once_fetched(services.clone(), name, resolutions, again.clone()));
                }
            }
            while held.try_join_next().is_some() {}
        }
    });
    resolver
}

async fn resolve_once_fetched(services: Arc<Services>, name: SecretName, held: Vec<Resolution>, resolver: Resolver) {
    Outage::retry_forever("read a secret for a wait's outlets", || services.vault.prefetch(&name)).await;
    resolver.resolve(held);
}

/// Returns the resolutions whose outlets need a secret that has not been fetched, by the name of that secret.
async fn report(
    services: &Services,
    outbox: &Outbox,
    mut resolutions: Vec<Resolution>,
) -> HashMap<SecretName, Vec<Resolution>> {
    let mut held = HashMap::<_, Vec<_>>::new();
    while !resolutions.is_empty() {
        let Waits { contexts, unreadable, unread } = needed_contexts(services, &resolutions).await;
        let readable = contexts.into_iter().map(|(attempt, context)| (attempt, Ok(context)));
        let unreadable = unreadable.into_iter().map(|(attempt, error)| (attempt, Err(error)));
        let mut contexts = HashMap::<_, _>::from_iter(readable.chain(unreadable));
        let unread = HashSet::<Attempt>::from_iter(unread);
        let (later, ready): (Vec<_>, Vec<_>) = resolutions.into_iter().partition(|end| unread.contains(&end.attempt));
        resolutions = later;
        for mut end in ready {
            let attempt = end.attempt;
            let context = contexts.remove(&attempt);
            if let Some(Ok(context)) = &context
                && context.is_from_airflow()
                && has_long_list(&end.outcome)
            {
                push_as_xcom(services, &mut end, context).await;
            }
            let outcome = match render_outlets(services, &end.outcome, context.as_ref()) {
                Ok(rendered) => rendered.unwrap_or(end.outcome),
                Err(missing) => {
                    held.entry(missing).or_default().push(end);
                    continue;
                }
            };
            let outcome = services.vault.seal_outcome(outcome, context.and_then(Result::ok).as_ref());
            outbox.send(Submission::Resolution { member_id: services.member_id, attempt, outcome }).await;
        }
    }
    held
}

/// Turns a success with a long output into a failure. This is for a standalone wait, which has no XCom to put it in.
fn if_short(outcome: Outcome) -> Outcome {
    let Outcome::Success(success) = &outcome else { return outcome };
    check_json("the task's output", &success.output, SHORT_OUTPUT_BYTES).map_or_else(Outcome::failed, |()| outcome)
}

/// Returns whether the output is a list that is too long for an output, as a prefix sensor of Airflow may return.
fn has_long_list(outcome: &Outcome) -> bool {
    let Outcome::Success(success) = outcome else { return false };
    success.output.is_array() && check_json("the output", &success.output, SHORT_OUTPUT_BYTES).is_err()
}

/// Moves the output to an XCom, which may be far longer.
async fn push_as_xcom(services: &Services, end: &mut Resolution, context: &TaskContext) {
    let Outcome::Success(success) = &mut end.outcome else { return };
    let output = success.output.take();
    let task_api = services.task_api.for_attempt(end.attempt, context.task().id.clone(), context.instance.map_index);
    if let Err(error) = task_api.push_xcom("return_value", output).await {
        end.outcome = Outcome::failed(error);
    }
}

/// Contexts are not kept while a wait lasts, so those that outlets and XComs need are read again.
async fn needed_contexts(services: &Services, resolutions: &[Resolution]) -> Waits {
    let emits = |end: &Resolution| end.has_templated_outlets && matches!(end.outcome, Outcome::Success(_));
    let needing = resolutions.iter().filter(|end| emits(end) || has_long_list(&end.outcome));
    let attempts = Vec::from_iter(needing.map(|end| end.attempt));
    if attempts.is_empty() {
        return Waits::default();
    }
    Outage::retry_forever("read finished waits from the store", || services.store.waits(&attempts)).await
}

/// Returns the outcome to report in place of `outcome`, if that has outlets to render. Fails with the name of a secret
/// that they need, and that has not been fetched.
fn render_outlets(
    services: &Services,
    outcome: &Outcome,
    context: Option<&pitot_store::Result<TaskContext>>,
) -> Result<Option<Outcome>, SecretName> {
    let (success, context) = match (outcome, context) {
        (Outcome::Success(success), Some(Ok(context))) => (success, context),
        (_, Some(Err(error))) => return Ok(Some(Outcome::failed(error))),
        _ => return Ok(None),
    };
    let secrets = Prefetch::new(services.vault.clone());
    let rendered = services.vault.open_context(context).map_err(|fault| fault.message).and_then(|context| {
        let scope = Scope::task(&context, secrets.clone());
        scope.success(context.task(), success.output.clone(), JsonMap::new()).map_err(|error| error.to_string())
    });
    match secrets.missing() {
        Some(name) => Err(name),
        None => Ok(Some(rendered.map_or_else(Outcome::failed, Outcome::Success))),
    }
}
