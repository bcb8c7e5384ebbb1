//! One bucket, database or server. Each has its own cap on requests, so a slow one delays only its own waits.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use pitot_connect::Fault;
use pitot_model::Name;
use pitot_model::time::{self, Time};
use tokio::sync::Semaphore;

use crate::{Metrics, Services, lock};

/// The longest pause that a server's `Retry-After` can impose.
const LONGEST_HOLD: Duration = Duration::from_secs(3600);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

pub struct Endpoints {
    max_requests: usize,
    known: Mutex<HashMap<(&'static str, String), Weak<Endpoint>>>,
}

impl Endpoints {
    pub fn new(max_requests: usize) -> Self {
        Self { max_requests, known: Mutex::default() }
    }
}

impl Services {
    pub fn endpoint(&self, source: &'static str, name: String) -> Arc<Endpoint> {
        let mut known = lock(&self.endpoints.known);
        if known.len() == known.capacity() {
            known.retain(|_, endpoint| endpoint.strong_count() > 0);
        }
        let entry = known.entry((source, name.clone())).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let endpoint = Arc::new(Endpoint::new(source, name, self.endpoints.max_requests, self.metrics.clone()));
            *entry = Arc::downgrade(&endpoint);
            endpoint
        })
    }
}

pub struct Endpoint {
    source: &'static str,
    pub name: Name,
    metrics: Metrics,
    permits: Semaphore,
    pub max_requests: usize,
    /// A round holds this until it has begun its last check, so that repeated checks cannot starve first ones.
    pub turn: tokio::sync::Mutex<()>,
    /// Offsets this endpoint's rounds from those of the others.
    pub phase: u64,
    /// The time, in microseconds, until which the server has asked for no requests.
    held_until: AtomicI64,
    /// The time, in microseconds, at which the latest batch of first checks is or was due.
    pub first_checks_at: AtomicI64,
}

impl Endpoint {
    pub fn new(source: &'static str, name: String, max_requests: usize, metrics: Metrics) -> Self {
        let permits = Semaphore::new(max_requests);
        let phase = fastrand::u64(..);
        Self {
            source,
            name: name.into(),
            metrics,
            permits,
            max_requests,
            turn: ().into(),
            phase,
            held_until: 0.into(),
            first_checks_at: 0.into(),
        }
    }

    pub fn held_until(&self) -> Time {
        Time::from_timestamp_micros(self.held_until.load(Ordering::Relaxed)).unwrap_or_default()
    }

    /// Makes one request, within the cap.
    pub async fn request<T>(&self, request: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let _permit = self.permits.acquire().await;
        self.metrics.count_probe(self.source);
        request.await.inspect_err(|fault| {
            self.metrics.count_error(self.source, fault.is_transient());
            if let Some(pause) = fault.retry_after() {
                let until = time::later(time::now(), pause.min(LONGEST_HOLD));
                self.held_until.fetch_max(until.timestamp_micros(), Ordering::Relaxed);
            }
        })
    }
}

/// An endpoint's requests, counted for one user of it.
pub struct Metered {
    pub endpoint: Arc<Endpoint>,
    requests: AtomicU64,
}

impl Metered {
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, requests: 0.into() }
    }

    pub async fn request<T>(&self, request: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        self.endpoint.request(request).await
    }

    pub fn take_count(&self) -> u64 {
        self.requests.swap(0, Ordering::Relaxed)
    }
}

/// Returns the pause after `failures` failures in a row: the interval, doubling up to 16 times that or a minute.
pub fn backoff(interval: Duration, failures: u32) -> Duration {
    (interval * (1 << failures.saturating_sub(1).min(4))).min(LONGEST_BACKOFF.max(interval))
}

/// Lengthens `pause` by up to a twentieth, so that checks that began together drift apart.
pub fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(1.0 + fastrand::f64() / 20.0)
}
