//! A server that records every request and answers as the test tells it to.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use tokio::sync::watch;

use super::proxy::Upstream;
use super::{Listener, Reply, Request};
use crate::wait::eventually_ok;

type Rule = Box<dyn FnMut(&Request) -> Option<Reply> + Send>;

/// What [`StubHttp`] and [`CountingProxy`](super::CountingProxy) have in common.
///
/// A request gets the next queued reply, else the rule's, else the usual one: 200 from a stub, and the real
/// server's answer from a proxy.
pub struct ScriptedServer {
    listener: Listener,
    shared: Arc<Shared>,
}

struct Shared {
    script: Mutex<Script>,
    stalled: watch::Sender<bool>,
    upstream: Option<Upstream>,
}

#[derive(Default)]
struct Script {
    requests: Vec<Request>,
    queued: VecDeque<Reply>,
    rule: Option<Rule>,
}

impl ScriptedServer {
    pub(super) fn start(upstream: Option<Upstream>) -> Self {
        let shared = Arc::new(Shared { script: Mutex::default(), stalled: watch::Sender::new(false), upstream });
        Self { listener: Listener::start(Router::new().fallback(answer).with_state(shared.clone())), shared }
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        self.listener.url()
    }

    /// Queues replies for the next requests, one each.
    pub fn answer_next(&self, replies: impl IntoIterator<Item = Reply>) {
        self.shared.script().queued.extend(replies);
    }

    pub fn answer_all(&self, reply: Reply) {
        self.answer_with(move |_| Some(reply.clone()));
    }

    /// Replaces the rule. Where the rule returns `None`, the usual answer goes out.
    pub fn answer_with(&self, rule: impl FnMut(&Request) -> Option<Reply> + Send + 'static) {
        self.shared.script().rule = Some(Box::new(rule));
    }

    /// Records requests but holds them unanswered, until [`Self::answer_normally`].
    pub fn stall(&self) {
        self.shared.stalled.send_replace(true);
    }

    /// Forgets the queue and the rule, and lets stalled requests go on.
    pub fn answer_normally(&self) {
        let mut script = self.shared.script();
        script.queued.clear();
        script.rule = None;
        self.shared.stalled.send_replace(false);
    }

    /// Returns the requests in order of arrival, whether answered yet or not.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.script().requests.clone()
    }

    /// Returns the requests so far and forgets them, so that counting starts afresh.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.script().requests)
    }

    pub fn count(&self, matches: impl Fn(&Request) -> bool) -> usize {
        self.shared.script().requests.iter().filter(|request| matches(request)).count()
    }

    /// Waits for at least `count` requests, and returns them all.
    pub async fn wait_for_requests(&self, count: usize) -> Vec<Request> {
        eventually_ok(&format!("{count} requests to {}", self.url()), async || match self.count(|_| true) {
            seen if seen >= count => Ok(self.requests()),
            seen => Err(format!("{seen} requests")),
        })
        .await
    }

    /// Drops open connections and refuses new ones, until [`Self::resume`].
    pub async fn stop(&mut self) {
        self.listener.stop().await;
    }

    pub fn resume(&mut self) {
        self.listener.resume();
    }
}

impl Shared {
    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn scripted_reply(&self, request: &Request) -> Option<Reply> {
        let mut script = self.script();
        script.queued.pop_front().or_else(|| script.rule.as_mut()?(request))
    }
}

async fn answer(State(shared): State<Arc<Shared>>, request: axum::extract::Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else { return Reply::status(400).into_response() };
    let path = head.uri.path().into();
    let query = head.uri.query().unwrap_or_default().into();
    let request = Request { method: head.method, path, query, headers: head.headers, body };
    // The reply is chosen before the request is recorded, so a test that has seen the request cannot change its reply
    // by accident.
    let reply = shared.scripted_reply(&request);
    let mut stalled = shared.stalled.subscribe();
    shared.script().requests.push(request.clone());
    stalled.wait_for(|stalled| !stalled).await.ok();
    match (reply, &shared.upstream) {
        (Some(reply), _) => reply.into_response(),
        (None, Some(upstream)) => upstream.forward(request).await,
        (None, None) => Reply::ok().into_response(),
    }
}

/// Stands in for a webhook, a chat service or any other endpoint. Unless told otherwise it answers 200.
pub struct StubHttp(ScriptedServer);

impl StubHttp {
    pub fn start() -> Self {
        Self(ScriptedServer::start(None))
    }
}

impl Deref for StubHttp {
    type Target = ScriptedServer;

    fn deref(&self) -> &ScriptedServer {
        &self.0
    }
}

impl DerefMut for StubHttp {
    fn deref_mut(&mut self) -> &mut ScriptedServer {
        &mut self.0
    }
}
