//! Waiting for a condition, which is what scenarios do instead of sleeping.

use std::time::{Duration, Instant};

/// How long any one wait may take. Generous, since only a failing test uses it up.
pub const DEADLINE: Duration = Duration::from_secs(60);

const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// Calls `probe` until it returns a value. `what` completes "waited 60s for …".
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    eventually_within(DEADLINE, what, async || probe().await.ok_or_else(String::new)).await
}

/// Like [`eventually`], for a probe that says what it saw instead. The failure shows the last such remark.
pub async fn eventually_ok<T>(what: &str, probe: impl AsyncFnMut() -> Result<T, String>) -> T {
    eventually_within(DEADLINE, what, probe).await
}

/// Like [`eventually_ok`], with a deadline of its own.
pub async fn eventually_within<T>(limit: Duration, what: &str, mut probe: impl AsyncFnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(1);
    let mut seen = String::new();
    while Instant::now() < deadline {
        match tokio::time::timeout_at(deadline.into(), probe()).await {
            Ok(Ok(value)) => return value,
            Ok(Err(remark)) => seen = remark,
            Err(_) => break,
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    let seen = if seen.is_empty() { seen } else { format!("; last seen: {seen}") };
    panic!("waited {limit:?} for {what}{seen}");
}

/// Awaits `future`, and fails the test if it outlasts [`DEADLINE`].
pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, future).await.unwrap_or_else(|_| panic!("waited {DEADLINE:?} for {what}"))
}
