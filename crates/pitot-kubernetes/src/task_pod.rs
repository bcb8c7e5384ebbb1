//! The pod of one attempt, from its creation to its deletion.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use pitot_bus::Outage;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::manifest::TASK_CONTAINER;
use crate::status::Pod;
use crate::{ApiError, Cluster, Ending, Manifest, Progress};

/// How long after its grace period a deleted pod counts as ended, if its node never confirms that.
const CONFIRMATION_WAIT: Duration = Duration::from_secs(5);

/// What the watch has last learnt about a pod.
#[derive(Clone, Default)]
pub(crate) enum Update {
    /// A new list lacks the pod. It is gone, or it was created after that list was made.
    #[default]
    NotListed,
    Changed(Arc<Pod>),
    Deleted(Arc<Pod>),
}

/// Follows the pod of one attempt. Dropping this leaves the pod as it is.
pub struct TaskPod<'a> {
    cluster: &'a Cluster,
    name: String,
    updates: watch::Receiver<Update>,
    /// The pod as it was last seen.
    pod: Arc<Pod>,
    is_gone: bool,
    /// Whether a list has lacked the pod, and the API has not been asked about it since.
    is_in_doubt: bool,
    /// Once the pod is being deleted, the time at which it counts as gone.
    gone_by: Option<Instant>,
}

impl<'a> TaskPod<'a> {
    pub(crate) fn new(cluster: &'a Cluster, name: String, updates: watch::Receiver<Update>) -> Self {
        let mut pod = Pod::default();
        pod.metadata.name.clone_from(&name);
        Self { cluster, name, updates, pod: Arc::new(pod), is_gone: true, is_in_doubt: false, gone_by: None }
    }

    /// The pod's name in its namespace.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Asks whether the pod exists.
    pub async fn find(&mut self) -> Result<bool, ApiError> {
        let found = self.cluster.api.get(&self.name).await?;
        self.is_gone = found.is_none();
        self.is_in_doubt = false;
        if let Some(pod) = found {
            self.saw(Arc::new(pod));
        }
        Ok(!self.is_gone)
    }

    /// Creates the pod, unless it exists. So the call may be repeated after an error that leaves its effect unknown.
    pub async fn create(&mut self, manifest: &Manifest) -> Result<(), ApiError> {
        match self.cluster.api.create(&manifest.0).await {
            Ok(pod) => self.saw(Arc::new(pod)),
            // Quotas and policies are checked before the name is, so any refusal may hide a pod that exists.
            Err(refusal) if refusal.is_permanent() => match self.find().await {
                Ok(true) => {}
                Err(error) if !error.is_permanent() => return Err(error),
                Ok(false) | Err(_) => return Err(refusal),
            },
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Returns how far the pod had come when it was last seen. A pod that was never seen counts as deleted.
    pub fn progress(&self) -> Progress {
        if self.is_gone { Progress::Ended(self.pod.ending(true)) } else { self.pod.progress() }
    }

    /// Waits until the pod may have changed.
    pub async fn changed(&mut self) {
        if !self.is_in_doubt {
            self.take_update().await;
        }
        let mut outage = Outage::of("read a pod");
        while self.is_in_doubt {
            if let Err(error) = self.find().await {
                outage.pause(error).await;
            }
        }
    }

    async fn take_update(&mut self) {
        let gone_by = self.gone_by;
        tokio::select! {
            biased;
            _ = self.updates.changed() => {}
            Some(()) = OptionFuture::from(gone_by.map(sleep_until)) => {
                self.is_gone = true;
                return;
            }
        }
        let update = self.updates.borrow_and_update().clone();
        match update {
            // An earlier pod of the same name may have been deleted before it began the task.
            Update::Changed(pod) | Update::Deleted(pod) if pod.metadata.uid != self.pod.metadata.uid => {}
            Update::Changed(pod) => self.saw(pod),
            Update::Deleted(pod) => {
                self.pod = pod;
                self.is_gone = true;
            }
            Update::NotListed => self.is_in_doubt = true,
        }
    }

    /// Waits for the task's container to end.
    pub async fn ended(&mut self) -> Ending {
        loop {
            if let Progress::Ended(ending) = self.progress() {
                return ending;
            }
            self.changed().await;
        }
    }

    /// Returns the end of what a container has printed. That is the task's container while it runs, and afterwards the
    /// one that explains the pod's end.
    pub async fn output(&self) -> Result<String, ApiError> {
        let container = match self.progress() {
            Progress::Waiting(_) => None,
            Progress::Running => Some(TASK_CONTAINER.to_owned()),
            Progress::Ended(ending) => ending.container,
        };
        match &container {
            Some(container) if !self.is_gone => self.cluster.api.output(&self.name, container).await,
            _ => Ok(String::new()),
        }
    }

    /// Deletes the pod, and waits out an outage of the API. Its containers get SIGTERM, and their grace period.
    pub async fn delete(&self) {
        let delete = || self.cluster.api.delete(&self.name);
        if let Err(error) = Outage::retry_transient("delete a pod", ApiError::is_permanent, delete).await {
            tracing::warn!("cannot delete the pod {}: {error}", self.name);
        }
    }

    fn saw(&mut self, pod: Arc<Pod>) {
        if let Some(grace) = pod.deletion_grace() {
            self.gone_by.get_or_insert_with(|| Instant::now() + grace + CONFIRMATION_WAIT);
        }
        self.pod = pod;
        self.is_gone = false;
    }
}

impl Drop for TaskPod<'_> {
    fn drop(&mut self) {
        self.cluster.unfollow(&self.name);
    }
}
