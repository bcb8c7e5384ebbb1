//! Keeps the reads of the API's clients from holding up the roles that start tasks.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Error, Result};

/// The most connections that clients' reads use at once. The others stay free for the roles.
pub const CONNECTIONS_FOR_CLIENTS: u32 = 3;
/// A request that has read for this long lets other work go first.
const WORK_BETWEEN_BREAKS: Duration = Duration::from_millis(2);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// The clients' share of a database's connections, as one handle on the store sees it.
#[derive(Clone)]
pub struct ClientShare {
    places: Arc<Semaphore>,
    /// When the client's request last took a break. It is `None` for a handle that serves no client.
    last_break: Option<Arc<Mutex<Instant>>>,
}

impl Default for ClientShare {
    fn default() -> Self {
        Self { places: Arc::new(Semaphore::new(CONNECTIONS_FOR_CLIENTS as usize)), last_break: None }
    }
}

impl ClientShare {
    /// Returns the same share, for the handle of one client's request.
    pub fn for_request(&self) -> Self {
        Self { places: self.places.clone(), last_break: Some(Arc::new(Mutex::new(Instant::now()))) }
    }

    /// Waits until a client's read may take a connection, and returns its place in the share. Other reads need none.
    pub async fn admit(&self) -> Result<Option<OwnedSemaphorePermit>> {
        let Some(last_break) = &self.last_break else { return Ok(None) };
        let worked = lock(last_break).elapsed();
        // SQLite is called in place, so a request that reads on and on would otherwise never yield.
        if worked >= WORK_BETWEEN_BREAKS {
            tokio::task::yield_now().await;
            *lock(last_break) = Instant::now();
        }
        match tokio::time::timeout(LONGEST_WAIT, self.places.clone().acquire_owned()).await {
            Ok(Ok(place)) => Ok(Some(place)),
            _ => Err(Error::Unreachable),
        }
    }
}

fn lock(time: &Mutex<Instant>) -> MutexGuard<'_, Instant> {
    time.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::{Location, Store};

    #[tokio::test]
    async fn the_roles_read_while_clients_use_their_whole_share() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(Location::Sqlite(&folder.path().join("store.db")), Duration::ZERO).await.unwrap();
        let mut sessions = Vec::new();
        for _ in 0..CONNECTIONS_FOR_CLIENTS {
            sessions.push(store.for_client().database.read().await.unwrap());
        }

        assert!(store.for_client().ping().now_or_never().is_none());
        store.ping().await.unwrap();

        sessions.pop();
        store.for_client().ping().await.unwrap();
    }
}
