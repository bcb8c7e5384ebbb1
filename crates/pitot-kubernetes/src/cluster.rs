//! The connection to a cluster, and the one watch that serves all pods of an executor.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::TryStreamExt;
use kube::api::WatchEvent;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use pitot_bus::Outage;
use pitot_model::definition::{check_pod, task_container};
use pitot_model::record::{Attempt, TaskContext};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior};

use crate::api::{ApiError, LONGEST_WATCH, PodApi};
use crate::manifest::{Blueprint, Manifest, OWNER_LABEL, Unbuildable};
use crate::status::Pod;
use crate::task_pod::{TaskPod, Update};

const TEMPLATE_BYTES: u64 = 256 * 1024;
/// A new list finds the pods that are no longer wanted, and that never change.
const LIST_INTERVAL: Duration = Duration::from_secs(600);

/// Where an executor creates its pods, and what they start from.
pub struct Settings {
    /// With `None`, Pitot must itself run in a pod, and uses that pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// With `None`, the namespace is that of the kubeconfig or of Pitot's own pod.
    pub namespace: Option<String>,
    /// A file that holds the pod which each task's settings are merged over.
    pub template: Option<PathBuf>,
    /// The image of a task that names none.
    pub image: Option<String>,
}

/// Why an executor cannot start.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    /// There is no kubeconfig, and Pitot does not run in a pod.
    #[error("Pitot does not run in a pod with a service account ({0}); name a cluster with --kubeconfig")]
    NotInCluster(String),
    /// The kubeconfig, or the credentials that it names, cannot be used.
    #[error("cannot use the settings for Kubernetes: {0}")]
    Config(String),
    /// The name is not one that a namespace can have.
    #[error("{0:?} is not the name of a namespace")]
    Namespace(String),
    /// The pod template cannot be used.
    #[error("cannot use the pod template {}: {cause}", path.display())]
    Template {
        /// The template's file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The cluster does not let the executor list pods.
    #[error("Kubernetes refuses the executor: {0}")]
    Refused(ApiError),
}

/// One executor's view of its namespace.
pub struct Cluster {
    pub(crate) api: PodApi,
    blueprint: Blueprint,
    /// Where the changes of each pod go, by the pod's name, while a [`TaskPod`] follows it.
    followers: Mutex<HashMap<String, watch::Sender<Update>>>,
    trouble: Mutex<Option<ApiError>>,
}

impl Cluster {
    /// Fails if the cluster refuses the executor, but not if it is away. `owner` tells this executor's pods from all
    /// others, and must be valid as a label.
    pub async fn connect(settings: Settings, owner: String) -> Result<Self, SetupError> {
        let mut template = settings.template.as_deref().map_or(Ok(json!({})), read_template)?;
        if let Some(image) = settings.image {
            task_container(&mut template)["image"] = image.into();
        }
        // There is no search for a cluster, so that tasks never land in one that was not meant.
        let config = match &settings.kubeconfig {
            Some(path) => Kubeconfig::read_from(path).and_then(Config::try_from).map_err(|error| match error {
                // The parser's message quotes the file, which holds credentials.
                kube::config::KubeconfigError::Parse(_) => {
                    SetupError::Config(format!("{} is not a kubeconfig", path.display()))
                }
                error => SetupError::Config(error.to_string()),
            })?,
            None => Config::incluster().map_err(|error| SetupError::NotInCluster(error.to_string()))?,
        };
        let namespace = settings.namespace.unwrap_or_else(|| config.default_namespace.clone());
        if namespace.is_empty() || !namespace.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
            return Err(SetupError::Namespace(namespace));
        }
        let client = Client::try_from(config).map_err(|error| SetupError::Config(error.to_string()))?;
        let cluster = Self {
            api: PodApi::new(client, &namespace),
            blueprint: Blueprint { namespace, owner, template },
            followers: Mutex::default(),
            trouble: Mutex::default(),
        };
        match cluster.api.list(&cluster.selector()).await {
            Err(error) if error.is_permanent() => return Err(SetupError::Refused(error)),
            listed => *lock(&cluster.trouble) = listed.err(),
        }
        Ok(cluster)
    }

    /// The namespace in which the pods are created.
    pub fn namespace(&self) -> &str {
        &self.blueprint.namespace
    }

    /// Returns why the pods cannot be watched at the moment, if they cannot.
    pub fn trouble(&self) -> Option<ApiError> {
        lock(&self.trouble).clone()
    }

    /// Builds an attempt's pod. `variables` are added to the environment of the task's container.
    pub fn manifest(
        &self,
        attempt: Attempt,
        context: &TaskContext,
        variables: &[(&str, &str)],
    ) -> Result<Manifest, Unbuildable> {
        self.blueprint.build(attempt, context, variables)
    }

    /// Starts to follow an attempt's pod, which need not exist yet. Its changes arrive while [`Self::watch`] runs.
    pub fn follow(&self, attempt: Attempt, context: &TaskContext) -> TaskPod<'_> {
        let name = self.blueprint.name(attempt, context);
        let updates = lock(&self.followers).entry(name.clone()).or_default().subscribe();
        TaskPod::new(self, name, updates)
    }

    /// Called by a [`TaskPod`] that is being dropped, and still holds its receiver.
    pub(crate) fn unfollow(&self, name: &str) {
        let mut followers = lock(&self.followers);
        if followers.get(name).is_some_and(|sender| sender.receiver_count() == 1) {
            followers.remove(name);
        }
    }

    /// Passes the changes of the executor's pods to their followers, and never returns. A pod that has no follower is
    /// deleted, unless `is_running` says that its attempt still counts.
    pub async fn watch<F: Future<Output = bool>>(&self, is_running: impl Fn(Attempt) -> F) {
        let mut outage = Outage::of("watch the pods");
        loop {
            // The server answers 410 when it no longer has the changes that were asked for. A new list mends that.
            match self.list_and_watch(&is_running, &mut outage).await {
                Ok(()) | Err(ApiError::Refused { code: 410, .. }) => {}
                Err(error) => {
                    *lock(&self.trouble) = Some(error.clone());
                    outage.pause(error).await;
                }
            }
        }
    }

    /// Returns `Ok` when a new list is due, or a watch has gone silent.
    async fn list_and_watch<F: Future<Output = bool>>(
        &self,
        is_running: &impl Fn(Attempt) -> F,
        outage: &mut Outage,
    ) -> Result<(), ApiError> {
        let selector = self.selector();
        let listed = self.api.list(&selector).await?;
        let names: HashSet<String> = listed.items.iter().map(|pod| pod.metadata.name.clone()).collect();
        for (_, follower) in lock(&self.followers).iter().filter(|(name, _)| !names.contains(*name)) {
            follower.send_replace(Update::NotListed);
        }
        for pod in listed.items {
            self.pass_on(pod, is_running).await?;
        }
        let mut version = listed.metadata.resource_version;
        // A proxy may end each watch at once.
        let mut pace = tokio::time::interval(Duration::from_secs(1));
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let listed_at = Instant::now();
        while listed_at.elapsed() < LIST_INTERVAL {
            pace.tick().await;
            let mut events = pin!(self.api.watch(&selector, &version).await?);
            outage.end();
            *lock(&self.trouble) = None;
            loop {
                let Ok(event) = tokio::time::timeout(LONGEST_WATCH, events.try_next()).await else { return Ok(()) };
                match event? {
                    None => break,
                    Some(WatchEvent::Added(pod) | WatchEvent::Modified(pod)) => {
                        version.clone_from(&pod.metadata.resource_version);
                        self.pass_on(pod, is_running).await?;
                    }
                    Some(WatchEvent::Deleted(pod)) => {
                        version.clone_from(&pod.metadata.resource_version);
                        let pod = Arc::new(pod);
                        self.tell_follower(&pod.metadata.name, Update::Deleted(pod.clone()));
                    }
                    Some(WatchEvent::Bookmark(bookmark)) => version = bookmark.metadata.resource_version,
                    Some(WatchEvent::Error(status)) => return Err(ApiError::from(*status)),
                }
            }
        }
        Ok(())
    }

    async fn pass_on<F: Future<Output = bool>>(
        &self,
        pod: Pod,
        is_running: &impl Fn(Attempt) -> F,
    ) -> Result<(), ApiError> {
        let pod = Arc::new(pod);
        let name = &pod.metadata.name;
        if self.tell_follower(name, Update::Changed(pod.clone())) || pod.deletion_grace().is_some() {
            return Ok(());
        }
        let Some(attempt) = pod.attempt() else { return Ok(()) };
        if is_running(attempt).await {
            return Ok(());
        }
        match self.api.delete(name).await {
            Err(error) if error.is_permanent() => tracing::warn!("cannot delete the pod {name}: {error}"),
            deleted => deleted?,
        }
        Ok(())
    }

    /// Returns false if the pod has no follower.
    fn tell_follower(&self, name: &str, update: Update) -> bool {
        lock(&self.followers).get(name).map(|follower| follower.send_replace(update)).is_some()
    }

    fn selector(&self) -> String {
        format!("{OWNER_LABEL}={}", self.blueprint.owner)
    }
}

fn read_template(path: &Path) -> Result<Value, SetupError> {
    let invalid = |cause: String| SetupError::Template { path: path.to_owned(), cause };
    if path.metadata().is_ok_and(|file| file.len() > TEMPLATE_BYTES) {
        return Err(invalid(format!("it is past the limit of {TEMPLATE_BYTES} bytes")));
    }
    let text = std::fs::read_to_string(path).map_err(|error| invalid(error.to_string()))?;
    let template = pitot_dags::parse_pod(&text).map_err(|error| invalid(error.to_string()))?;
    check_pod(&template).map_err(|error| invalid(error.to_string()))?;
    Ok(template)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
