//! A session that one task has to itself. It is never reused, so no setting or temporary table reaches another task.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::driver::{Access, Address, Session};
use crate::Fault;

const KILL_TIMEOUT: Duration = Duration::from_secs(15);

/// A session in a transaction. Dropping it stops its statement on the server, and rolls back.
pub(super) struct TaskSession {
    /// Whether a statement may be running, in which case dropping the session must stop it.
    pub is_busy: bool,
    open: Option<OpenSession>,
}

struct OpenSession {
    session: Session,
    kill: Option<String>,
    address: Arc<Address>,
    _permit: OwnedSemaphorePermit,
}

impl TaskSession {
    /// Waits for one of `permits`, connects, and begins a transaction.
    pub async fn begin(address: &Arc<Address>, permits: &Arc<Semaphore>, access: Access) -> Result<Self, Fault> {
        let permit = permits.clone().acquire_owned().await.map_err(|error| Fault::transient(error.to_string()))?;
        let mut session = address.connect(access).await?;
        session.begin(access, None).await?;
        // The process id is read inside the transaction, where a pooler such as PgBouncer keeps to one server process.
        let kill = session.kill_statement().await?;
        Ok(Self {
            is_busy: false,
            open: Some(OpenSession { session, kill, address: address.clone(), _permit: permit }),
        })
    }

    pub fn session(&mut self) -> &mut Session {
        &mut self.open.as_mut().expect("it is open until it is closed or dropped").session
    }

    /// Ends an idle session before returning, so that its locks are gone.
    pub async fn close(mut self) {
        if let Some(open) = self.open.take() {
            open.end(false).await;
        }
    }
}

impl Drop for TaskSession {
    fn drop(&mut self) {
        if let (Some(open), Ok(runtime)) = (self.open.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(open.end(self.is_busy));
        }
    }
}

impl OpenSession {
    /// Stops a busy session from a second one, since a server does not notice that a client has left until it has
    /// something to send.
    async fn end(self, is_busy: bool) {
        let Some(kill) = self.kill.filter(|_| is_busy) else { return self.session.close().await };
        let killing = async {
            let mut other = self.address.connect(Access::Write).await?;
            let killed = other.command(kill).await;
            other.close().await;
            killed
        };
        if let Ok(Err(fault)) = tokio::time::timeout(KILL_TIMEOUT, killing).await {
            tracing::debug!(%fault, "an abandoned SQL statement could not be stopped");
        }
    }
}
