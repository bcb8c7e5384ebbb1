//! Keeps the answers of a [`SecretSource`] for a short time, and lets concurrent lookups share one request.
//!
//! Requests run on a thread of their own. So they go on however many of the main runtime's threads wait for them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use pitot_model::time::show_duration;
use tokio::runtime::{Builder, Handle, RuntimeFlavor};
use tokio::sync::{Semaphore, oneshot};

use super::Snapshot;
use super::source::{Answer, Entry, SecretName, SecretSource};
use crate::{Fault, lock};

const CONCURRENT_REQUESTS: usize = 16;
/// An answer that is younger than this is never asked for again. A fault is kept for just this long.
const RECENT: Duration = Duration::from_secs(1);
/// Expired answers are dropped when the cache has doubled in size, and has at least this many names.
const FIRST_SWEEP: usize = 1_024;

type Request = Shared<BoxFuture<'static, Answer>>;

pub(super) struct SourceCache {
    source: Arc<dyn SecretSource>,
    cache_for: Duration,
    /// The vault's secrets, to which those of each answer are added.
    snapshot: Arc<Mutex<Arc<Snapshot>>>,
    state: Mutex<State>,
    permits: Semaphore,
    runtime: Handle,
    /// The runtime's thread ends when this is dropped.
    _keep_running: oneshot::Sender<()>,
}

#[derive(Default)]
struct State {
    answers: HashMap<SecretName, Cached>,
    /// The requests under way, each with its number.
    requests: HashMap<SecretName, (u64, Request)>,
    requests_made: u64,
    /// The number of answers at which the expired ones are next dropped.
    sweep_at: usize,
    /// Answers from before this instant have expired early.
    valid_from: Option<Instant>,
    /// When a request last timed out. Those that follow it closely fail at once, so that their timeouts do not add up.
    timed_out_at: Option<Instant>,
}

struct Cached {
    answer: Answer,
    received_at: Instant,
}

impl State {
    fn answer_within(&self, name: &SecretName, max_age: Duration) -> Option<Answer> {
        let Cached { answer, received_at } = self.answers.get(name)?;
        let max_age = if answer.is_ok() { max_age } else { RECENT };
        let is_valid = received_at.elapsed() < max_age && self.valid_from.is_none_or(|from| *received_at >= from);
        is_valid.then(|| answer.clone())
    }
}

impl SourceCache {
    pub fn start(source: Arc<dyn SecretSource>, cache_for: Duration, snapshot: Arc<Mutex<Arc<Snapshot>>>) -> Arc<Self> {
        let (keep_running, dropped) = oneshot::channel();
        let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime needs only a few files");
        let handle = runtime.handle().clone();
        let maintained = source.clone();
        handle.spawn(async move { maintained.maintain().await });
        std::thread::spawn(move || runtime.block_on(dropped));
        Arc::new(Self {
            source,
            cache_for: cache_for.max(RECENT),
            snapshot,
            state: Mutex::default(),
            permits: Semaphore::new(CONCURRENT_REQUESTS),
            runtime: handle,
            _keep_running: keep_running,
        })
    }

    pub fn label(&self) -> &'static str {
        self.source.label()
    }

    /// Returns the cached answer, or waits for a new one.
    pub async fn answer(self: &Arc<Self>, name: &SecretName) -> Answer {
        match self.cached_or_request(name, self.cache_for) {
            Ok(answer) => answer,
            Err(request) => request.await,
        }
    }

    /// Does what [`Self::answer`] does, but takes a cached answer only if it is at most a second old.
    pub async fn recent_answer(self: &Arc<Self>, name: &SecretName) -> Answer {
        match self.cached_or_request(name, RECENT) {
            Ok(answer) => answer,
            Err(request) => request.await,
        }
    }

    /// Returns the cached answer. If there is none, it starts a request and does not wait for it.
    pub fn answer_if_cached(self: &Arc<Self>, name: &SecretName) -> Option<Answer> {
        self.cached_or_request(name, self.cache_for).ok()
    }

    /// Returns the cached answer, or blocks this thread until there is a new one.
    pub fn answer_blocking(self: &Arc<Self>, name: &SecretName) -> Answer {
        let request = match self.cached_or_request(name, self.cache_for) {
            Ok(answer) => return answer,
            Err(request) => request,
        };
        let (sender, receiver) = mpsc::channel();
        self.runtime.spawn(async move { _ = sender.send(request.await) });
        let timeout = self.timeout();
        let wait = || receiver.recv_timeout(timeout).unwrap_or_else(|_| Err(self.about(name, self.late())));
        match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
            // Another thread takes over this one's other async tasks.
            Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(wait),
            _ => wait(),
        }
    }

    /// Returns the latest answer, however old it is, and makes no request.
    pub fn last_answer(&self, name: &SecretName) -> Option<Answer> {
        lock(&self.state).answers.get(name).map(|cached| cached.answer.clone())
    }

    /// Drops the answer for `name`. The answer to a request that is under way will not be kept either.
    pub fn forget(&self, name: &SecretName) {
        let mut state = lock(&self.state);
        state.answers.remove(name);
        state.requests.remove(name);
    }

    pub fn expire_answers(&self) {
        lock(&self.state).valid_from = Instant::now().checked_sub(RECENT);
    }

    /// Returns an answer that is younger than `max_age`, or else the request that will bring one.
    fn cached_or_request(self: &Arc<Self>, name: &SecretName, max_age: Duration) -> Result<Answer, Request> {
        let mut state = lock(&self.state);
        if let Some(answer) = state.answer_within(name, max_age) {
            return Ok(answer);
        }
        if let Some((_, request)) = state.requests.get(name) {
            return Err(request.clone());
        }
        state.requests_made += 1;
        let number = state.requests_made;
        let running = self.runtime.spawn(self.clone().ask_and_keep(name.clone(), number));
        let request = running.map(|ended| ended.unwrap_or_else(|error| Err(Fault::secrets_outage(error.to_string()))));
        let request = request.boxed().shared();
        state.requests.insert(name.clone(), (number, request.clone()));
        Err(request)
    }

    async fn ask_and_keep(self: Arc<Self>, name: SecretName, number: u64) -> Answer {
        let answer = self.ask(&name).await.and_then(|text| text.map(|text| self.admit(&name, text)).transpose());
        let answer = answer.map_err(|fault| self.about(&name, fault));
        let mut state = lock(&self.state);
        if state.requests.get(&name).is_some_and(|(current, _)| *current == number) {
            state.requests.remove(&name);
            if state.answers.len() >= state.sweep_at {
                state.answers.retain(|_, cached| cached.received_at.elapsed() < self.cache_for);
                state.sweep_at = FIRST_SWEEP.max(2 * state.answers.len());
            }
            state.answers.insert(name, Cached { answer: answer.clone(), received_at: Instant::now() });
        }
        answer
    }

    async fn ask(&self, name: &SecretName) -> Result<Option<String>, Fault> {
        let _permit = self.permits.acquire().await;
        if lock(&self.state).timed_out_at.is_some_and(|at| at.elapsed() < RECENT) {
            return Err(self.late());
        }
        tokio::time::timeout(self.timeout(), self.source.fetch(name.kind, &name.name)).await.unwrap_or_else(|_| {
            lock(&self.state).timed_out_at = Some(Instant::now());
            Err(self.late())
        })
    }

    fn timeout(&self) -> Duration {
        self.source.timeout().unwrap_or(Duration::MAX)
    }

    fn late(&self) -> Fault {
        Fault::transient(format!("it has not answered within {}", show_duration(self.timeout())))
    }

    /// Reads an entry's text. Its secrets are masked from now on, which is before any lookup gets them.
    fn admit(&self, name: &SecretName, text: String) -> Result<Entry, Fault> {
        let mut secrets = Vec::new();
        let entry = Entry::parse(name, text, &mut secrets)?;
        let mut snapshot = lock(&self.snapshot);
        if let Some(extended) = snapshot.with_fetched(secrets) {
            *snapshot = extended;
        }
        Ok(entry)
    }

    /// Says in a fault which entry could not be read, and from where.
    fn about(&self, name: &SecretName, fault: Fault) -> Fault {
        let message = format!("cannot read {name} from {}: {fault}", self.label());
        if fault.is_transient() { Fault::secrets_outage(message) } else { Fault::permanent(message) }
    }
}
