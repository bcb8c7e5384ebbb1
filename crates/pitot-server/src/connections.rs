//! Accepts HTTP connections, and keeps them from using up the process's files.
//!
//! A connection is *busy* while it serves a request with a valid token, such as an event stream, and is never closed
//! then. Every other connection is *idle*. When too many are idle, the oldest makes room for a new one, so those who
//! connect and say nothing cannot lock anyone out.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::{HeaderValue, header};
use axum::response::Response;
use futures::TryFutureExt;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::problem::Problem;

/// How long a client may take to send the next request's headers, or more of a body. It is no usual period of polling,
/// so that a poller's request does not arrive just as its connection is closed.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(25);
/// The size of a connection's buffer, which is also the limit of a request's line and headers.
pub const BUFFER_BYTES: usize = 64 * 1024;
const MAX_IDLE: u64 = 1_024;
const MAX_BUSY: u64 = 4_096;
/// An idle connection has this long to send a request before it may be closed to make room for another.
const REQUEST_GRACE: Duration = Duration::from_millis(250);

/// Accepts until `leave`, and returns when all connections have ended. See [`crate::start`] for when they do.
pub async fn serve(mut listener: TcpListener, router: Router, leave: CancellationToken, stop: CancellationToken) {
    // This builds the routes once, where each request would otherwise do it.
    let router: Router = router.with_state(());
    let connections = Arc::new(Connections::within_the_file_limit());
    let tasks = TaskTracker::new();
    let accepting = async {
        for id in 0..u64::MAX {
            // Unlike `TcpListener::accept`, axum's method retries after an error.
            let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
            connections.make_room().await;
            let connection = Connection { id, close: CancellationToken::new(), all: connections.clone() };
            connection.mark_idle();
            tasks.spawn(connection.serve(stream, router.clone(), leave.clone(), stop.clone()));
        }
    };
    leave.run_until_cancelled(accepting).await;
    drop(listener);
    tasks.close();
    tasks.wait().await;
}

struct Connections {
    idle: Mutex<HashMap<u64, Idle>>,
    max_idle: usize,
    /// A permit for each connection that may still become busy.
    busy: Arc<Semaphore>,
    max_busy: usize,
}

#[derive(Clone)]
struct Idle {
    since: Instant,
    close: CancellationToken,
}

impl Connections {
    /// Leaves at least a quarter of the process's files to tasks and the store.
    fn within_the_file_limit() -> Self {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let max_idle = (files / 4).min(MAX_IDLE) as usize;
        let max_busy = (files / 2).min(MAX_BUSY) as usize;
        Self { idle: Mutex::default(), max_idle, busy: Arc::new(Semaphore::new(max_busy)), max_busy }
    }

    fn idle(&self) -> MutexGuard<'_, HashMap<u64, Idle>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns once there is room for one more idle connection.
    async fn make_room(&self) {
        while let Some((id, oldest)) = self.oldest_if_full() {
            if oldest.since.elapsed() < REQUEST_GRACE {
                tokio::time::sleep_until(oldest.since + REQUEST_GRACE).await;
            } else if self.idle().remove(&id).is_some() {
                oldest.close.cancel();
            }
        }
    }

    fn oldest_if_full(&self) -> Option<(u64, Idle)> {
        let idle = self.idle();
        if idle.len() < self.max_idle {
            return None;
        }
        idle.iter().min_by_key(|(_, one)| one.since).map(|(id, oldest)| (*id, oldest.clone()))
    }
}

/// A handle on one HTTP connection. Every request has its connection among its extensions.
#[derive(Clone)]
pub struct Connection {
    id: u64,
    close: CancellationToken,
    all: Arc<Connections>,
}

impl Connection {
    /// The connection stays busy until the result is dropped.
    pub fn mark_busy(&self) -> Result<Busy, Problem> {
        let permit = self.all.busy.clone().try_acquire_owned().map_err(|_| {
            Problem::unavailable(format!(
                "{} requests and streams are under way, which is the limit",
                self.all.max_busy
            ))
        })?;
        self.all.idle().remove(&self.id);
        Ok(Busy { connection: self.clone(), _permit: permit })
    }

    fn mark_idle(&self) {
        self.all.idle().insert(self.id, Idle { since: Instant::now(), close: self.close.clone() });
    }

    async fn serve(self, stream: TcpStream, router: Router, leave: CancellationToken, stop: CancellationToken) {
        _ = stream.set_nodelay(true);
        self.close.run_until_cancelled(answer_requests(self.clone(), stream, router, leave, stop)).await;
        self.all.idle().remove(&self.id);
    }
}

async fn answer_requests(
    connection: Connection,
    stream: TcpStream,
    router: Router,
    leave: CancellationToken,
    stop: CancellationToken,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<Incoming>| {
        // A connection that is in use, as by a health check, is the last to make room.
        connection.mark_idle();
        request.extensions_mut().insert(connection.clone());
        let leave = leave.clone();
        router.call(request).map_ok(move |mut response: Response| {
            // A client that is told of the close cannot be sending its next request just as it happens.
            if leave.is_cancelled() {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(SILENCE_TIMEOUT).max_buf_size(BUFFER_BYTES);
    let mut serving = pin!(http.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = serving.as_mut() => return,
        () = stop.cancelled() => {}
    }
    serving.as_mut().graceful_shutdown();
    _ = serving.await;
}

/// Keeps a connection busy until it is dropped.
pub struct Busy {
    connection: Connection,
    _permit: OwnedSemaphorePermit,
}

impl Busy {
    /// Keeps the connection busy until the body of `response` has ended.
    pub fn until_sent(self, response: Response) -> Response {
        response.map(|body| Body::new(BusyBody { body, _busy: self }))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.connection.mark_idle();
    }
}

struct BusyBody {
    body: Body,
    _busy: Busy,
}

impl HttpBody for BusyBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
