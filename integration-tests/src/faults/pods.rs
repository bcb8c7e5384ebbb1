//! One long task in a pod, which runs through all faults. Only the loss of its pod may cost it a try.

use serde_json::json;

use super::stack::WAIT_LIMIT;
use crate::{Api, Kubernetes, Pitot, PitotBuilder, eventually_within};

pub const DAG: &str = "---
dag: in_a_pod
tasks:
  hold:
    bash: echo {{ ti.try_number }} >> $ROOT/pod-tries; $ROOT/gate pod
    queue: pods
    retries: 10000
    retry_delay: 0s
";

pub struct Pods {
    executor: Pitot,
    cluster: Kubernetes,
    lost: usize,
}

impl Pods {
    /// Prepares an executor from `worker`, whose pods will talk to `server`.
    pub async fn new(cluster: Kubernetes, worker: PitotBuilder, server: &Api) -> Self {
        let executor = cluster.executor(worker, server.url()).await.flag("--queues", "pods").build();
        Self { executor, cluster, lost: 0 }
    }

    /// Starts the executor and the task. The other roles must be up.
    pub async fn begin(&mut self, server: &Api) {
        self.executor.start().await;
        server.wait_for_runs("in_a_pod", 0, "success").await;
        // Until the scheduler knows the executor, it would give the task to an ordinary worker.
        eventually_within(WAIT_LIMIT, "the scheduler to know the executor", async || {
            let workers = server.try_get("/api/v1/status").await?["workers"].to_string();
            if workers.contains("kubernetes") { Ok(()) } else { Err(workers) }
        })
        .await;
        server.trigger("in_a_pod", json!({"run_id": "r"})).await;
        eventually_within(WAIT_LIMIT, "the task to run in a pod", async || self.look_for_the_next_try()).await;
    }

    /// Removes the task's pod. With `unwatched`, the executor is killed first, and learns of the loss at its next start.
    pub async fn lose_one(&mut self, unwatched: bool) {
        if unwatched {
            self.executor.kill9().await;
        }
        self.cluster.lose_pod_of("hold").await;
        self.lost += 1;
    }

    /// Lets the task end, and says what is wrong with its tries, if anything is.
    pub async fn finish(&self, server: &Api) -> Option<String> {
        self.executor.gate("pod").open();
        server.wait_for_run("in_a_pod", "r", "success").await;
        self.cluster.wait_until_no_pod_is_left().await;
        let tries = self.executor.lines("pod-tries");
        let expected = Vec::from_iter((1..=self.lost + 1).map(|number| number.to_string()));
        (tries != expected).then(|| format!("the tries {tries:?} of the task that lost {} pods", self.lost))
    }

    /// Succeeds once the task runs in a pod that has not been lost.
    pub fn look_for_the_next_try(&mut self) -> Result<(), String> {
        // A process that starts during an outage may give up.
        if !self.executor.is_running() {
            self.executor.launch();
        }
        let tries = self.executor.lines("pod-tries");
        if tries.len() > self.lost { Ok(()) } else { Err(format!("the tries {tries:?}")) }
    }
}
