//! Reads from a pod's status how far it has come, and why it has ended.

use std::collections::BTreeMap;
use std::time::Duration;

use pitot_model::record::Attempt;
use serde::Deserialize;

use crate::manifest::{ATTEMPT_ANNOTATION, TASK_CONTAINER};

/// A container that waits for one of these reasons cannot get its image.
const IMAGE_FAULTS: [&str; 5] =
    ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"];
const CREATION_FAULTS: [&str; 2] = ["CreateContainerConfigError", "CreateContainerError"];
/// The node limits how fast it pulls images, and tries again by itself.
const PULL_IS_THROTTLED: &str = "pull QPS exceeded";

/// How far a task's pod has come.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// The task's container has not started. The text says why, if Kubernetes knows of an obstacle.
    Waiting(Option<String>),
    /// The task's container runs.
    Running,
    /// The task's container has ended, or will never start.
    Ended(Ending),
}

/// How a task's pod ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    /// Why the task has failed, unless the pod has reported an outcome. It starts with "its pod".
    pub reason: String,
    /// Whether the pod was stopped from outside, through no fault of the task.
    pub was_interrupted: bool,
    /// Whether the task's container exited with 0, and so had nothing left to report.
    pub is_clean: bool,
    /// The container whose output may explain the end.
    pub(crate) container: Option<String>,
}

/// The parts of a pod that Pitot reads.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Pod {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    annotations: BTreeMap<String, String>,
    deletion_timestamp: Option<String>,
    deletion_grace_period_seconds: u32,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Spec {
    containers: Vec<Container>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    resources: Resources,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Resources {
    limits: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    reason: String,
    message: String,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    reason: String,
    message: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: String,
    image: String,
    state: ContainerState,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<StateDetail>,
    running: Option<StateDetail>,
    terminated: Option<StateDetail>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StateDetail {
    reason: String,
    message: String,
    exit_code: i32,
}

impl Pod {
    pub fn attempt(&self) -> Option<Attempt> {
        serde_json::from_str(self.metadata.annotations.get(ATTEMPT_ANNOTATION)?).ok()
    }

    /// For a pod that is being deleted, returns how long its containers have to stop.
    pub fn deletion_grace(&self) -> Option<Duration> {
        let grace = Duration::from_secs(self.metadata.deletion_grace_period_seconds.into());
        self.metadata.deletion_timestamp.is_some().then_some(grace)
    }

    /// Only the task's container counts, since a pod with a sidecar goes on running after it.
    pub fn progress(&self) -> Progress {
        let state = self.task_status().map(|status| &status.state);
        let is_over = ["Succeeded", "Failed"].contains(&self.status.phase.as_str());
        if is_over || state.is_some_and(|state| state.terminated.is_some()) {
            return Progress::Ended(self.ending(self.deletion_grace().is_some()));
        }
        if state.is_some_and(|state| state.running.is_some()) {
            return Progress::Running;
        }
        let mut containers = self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        if let Some(fault) = containers.find_map(ContainerStatus::start_fault) {
            let reason = format!("its pod {} {fault}", self.metadata.name);
            return Progress::Ended(Ending { reason, was_interrupted: false, is_clean: false, container: None });
        }
        let unscheduled = self.condition("PodScheduled", "False");
        Progress::Waiting(unscheduled.map(|condition| with_detail("no node can take it", &condition.message)))
    }

    /// Says how the pod ended, by what its status shows so far.
    pub fn ending(&self, was_deleted: bool) -> Ending {
        let exit = self.task_status().and_then(ContainerStatus::exit);
        let init_exits = self.status.init_container_statuses.iter().filter_map(ContainerStatus::exit);
        let exit = exit.or(init_exits.into_iter().rfind(|(_, exit)| exit.exit_code != 0));
        let interruption = self.interruption(was_deleted);
        let cause = match (&interruption, exit) {
            (Some(interruption), _) => interruption.clone(),
            (None, _) if !self.status.reason.is_empty() => {
                with_detail(&format!("failed ({})", self.status.reason), &self.status.message)
            }
            (None, Some((container, exit))) => self.cause_of_exit(container, exit),
            (None, None) => with_detail("ended before the task began", &self.status.message),
        };
        Ending {
            reason: format!("its pod {} {cause}", self.metadata.name),
            was_interrupted: interruption.is_some(),
            is_clean: exit.is_some_and(|(_, exit)| exit.exit_code == 0),
            container: exit.map(|(container, _)| container.to_owned()),
        }
    }

    fn interruption(&self, was_deleted: bool) -> Option<String> {
        if self.status.reason == "Evicted" {
            return Some(with_detail("was evicted", &self.status.message));
        }
        let Some(disruption) = self.condition("DisruptionTarget", "True") else {
            return was_deleted.then(|| "was deleted".to_owned());
        };
        let what = match disruption.reason.as_str() {
            "PreemptionByScheduler" => "was preempted",
            "DeletionByPodGC" => "has lost its node",
            _ => "was evicted",
        };
        Some(with_detail(what, &disruption.message))
    }

    fn cause_of_exit(&self, container: &str, exit: &StateDetail) -> String {
        let code = exit.exit_code;
        let last_line = exit.message.trim().lines().last().unwrap_or_default();
        if exit.reason == "OOMKilled" {
            let spec = self.spec.containers.iter().find(|spec| spec.name == container);
            let limit = spec.and_then(|spec| spec.resources.limits.get("memory"));
            let limit = limit.map(|limit| format!("; its limit is {limit}")).unwrap_or_default();
            format!("ran out of memory and was killed (OOMKilled){limit}")
        } else if container != TASK_CONTAINER {
            with_detail(&format!("failed in the init container {container}, with exit code {code}"), last_line)
        } else if ["StartError", "ContainerCannotRun"].contains(&exit.reason.as_str()) {
            with_detail("could not start `pitot`, which its image must have on the PATH", last_line)
        } else {
            with_detail(&format!("ended with exit code {code} before it reported a result"), last_line)
        }
    }

    fn task_status(&self) -> Option<&ContainerStatus> {
        self.status.container_statuses.iter().find(|status| status.name == TASK_CONTAINER)
    }

    fn condition(&self, kind: &str, status: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind && condition.status == status)
    }
}

impl ContainerStatus {
    fn exit(&self) -> Option<(&str, &StateDetail)> {
        Some((&self.name, self.state.terminated.as_ref()?))
    }

    /// Says why the container will not start, if waiting is of no use.
    fn start_fault(&self) -> Option<String> {
        let StateDetail { reason, message, .. } = self.state.waiting.as_ref()?;
        if IMAGE_FAULTS.contains(&reason.as_str()) && !message.contains(PULL_IS_THROTTLED) {
            Some(with_detail(&format!("cannot pull the image {}", self.image), message))
        } else if CREATION_FAULTS.contains(&reason.as_str()) {
            Some(with_detail(&format!("cannot create the container {}", self.name), message))
        } else {
            None
        }
    }
}

fn with_detail(statement: &str, detail: &str) -> String {
    match detail.trim() {
        "" => statement.to_owned(),
        detail => format!("{statement}: {detail}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn progress(status: Value) -> Progress {
        serde_json::from_value::<Pod>(json!({"metadata": {"name": "p"}, "status": status})).unwrap().progress()
    }

    #[test]
    fn each_end_has_its_own_reason() {
        let ended = |detail: Value| json!([{"name": "base", "state": {"terminated": detail}}]);
        let preempted = json!([
            {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "message": "for another"}
        ]);
        let init = json!([{"name": "fetch", "state": {"terminated": {"exitCode": 2, "message": "a\nno route\n"}}}]);
        let no_secret = json!({"reason": "CreateContainerConfigError", "message": "secret \"keys\" not found"});
        for (status, reason) in [
            (
                json!({"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory."}),
                "its pod p was evicted: The node was low on memory.",
            ),
            (
                json!({"conditions": preempted, "containerStatuses": ended(json!({"exitCode": 143}))}),
                "its pod p was preempted: for another",
            ),
            (
                json!({"phase": "Failed", "reason": "DeadlineExceeded", "containerStatuses": ended(json!({}))}),
                "its pod p failed (DeadlineExceeded)",
            ),
            (
                json!({"phase": "Failed", "initContainerStatuses": init}),
                "its pod p failed in the init container fetch, with exit code 2: no route",
            ),
            (
                json!({"containerStatuses": [{"name": "base", "state": {"waiting": no_secret}}]}),
                "its pod p cannot create the container base: secret \"keys\" not found",
            ),
            (
                json!({"phase": "Running", "containerStatuses": ended(json!({"exitCode": 137}))}),
                "its pod p ended with exit code 137 before it reported a result",
            ),
        ] {
            let Progress::Ended(ending) = progress(status) else { panic!("not ended: {reason}") };
            assert_eq!(ending.reason, reason);
        }
    }

    #[test]
    fn a_throttled_pull_and_a_broken_sidecar_end_nothing() {
        let pulling = |name: &str, message: &str| json!({"name": name, "state": {"waiting": {"reason": "ErrImagePull", "message": message}}});
        let throttled = json!({"containerStatuses": [pulling("base", "pull QPS exceeded")]});
        assert_eq!(progress(throttled), Progress::Waiting(None));

        let running = json!({"name": "base", "state": {"running": {}}});
        assert_eq!(progress(json!({"containerStatuses": [pulling("proxy", "not found"), running]})), Progress::Running);
    }
}
