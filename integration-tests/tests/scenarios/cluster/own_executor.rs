//! An executor within the test, which starts `pitot run-attempt` for each attempt as Kubernetes would start a pod.

use std::ops::Deref;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use pitot_bus::nats::{Broker, Claimant};
use pitot_bus::{Bus, Submission};
use pitot_connect::{SecretKey, Vault};
use pitot_integration_tests::{Pitot, PitotBuilder, Shape, Spawned, in_time};
use pitot_model::WorkerId;
use pitot_model::definition::DEFAULT_QUEUE;
use pitot_model::scheduling::{Assignment, Heartbeat, Report, worker_id};
use pitot_store::{Location, Store};
use serde_json::Value;

const SECRET_KEY: &str = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";
const LEASE: Duration = Duration::from_secs(600);

/// A cluster whose only worker is the test. It has the methods of the cluster's server.
pub struct OwnExecutor {
    pub server: Pitot,
    _scheduler: Pitot,
    id: WorkerId,
    store: Store,
    bus: Bus,
    assignments: BoxStream<'static, Assignment>,
    pub shape: Shape,
}

impl OwnExecutor {
    pub async fn start(prepare: impl FnOnce(PitotBuilder) -> PitotBuilder) -> Self {
        let shape = Shape::cluster().await;
        let home = prepare(shape.pitot().flag("--lease", "10m").env("PITOT_SECRET_KEY", SECRET_KEY)).build();
        let (scheduler, server) = tokio::join!(home.role("scheduler").start(), home.role("server").start());

        let database = shape.postgres.as_ref().unwrap().url();
        let store = Store::open(Location::parse(&database).unwrap(), LEASE).await.unwrap();
        let url = shape.nats.as_ref().unwrap().url();
        let prefix = "pitot".to_owned();
        let broker = Broker { url, prefix, credentials: None, authority: None, certificate: None, replicas: None };
        let owner = store.identity().await.unwrap().id;
        let claimant = Claimant { installation: store.installation().to_owned(), owner, may_adopt: false };
        let bus = Bus::connect(&broker, claimant).await.unwrap();

        let id = worker_id("test", pitot_model::time::now());
        let queues = vec![DEFAULT_QUEUE.into()];
        let heartbeat = Heartbeat { worker: id.clone(), slots: 8, queues, running: Vec::new(), lease: LEASE };
        in_time("the heartbeat's commit", bus.submit(vec![Submission::Report(Report::Heartbeat(heartbeat))])).await;
        let assignments = bus.assignments(DEFAULT_QUEUE);
        Self { server, _scheduler: scheduler, id, store, bus, assignments, shape }
    }

    /// Takes the next attempt, reports its start, and returns its token.
    pub async fn next_token(&mut self) -> String {
        loop {
            let attempt = in_time("an assignment", self.assignments.next()).await.unwrap().attempt;
            let started = Report::Started { attempt, worker: self.id.clone() };
            in_time("the start's commit", self.bus.submit(vec![Submission::Report(started)])).await;
            // An assignment may come twice, the second time after its attempt has ended.
            if self.store.is_running_on(attempt, &self.id).await.unwrap() {
                let vault = Vault::new(SecretKey::parse(SECRET_KEY).unwrap(), std::iter::empty(), Vec::new());
                return vault.attempt_token(self.store.installation(), attempt);
            }
        }
    }

    /// Starts a pod, which shares no setting and no folder with the cluster. `image` adds what its image would have.
    pub fn pod(&self, token: &str, image: impl FnOnce(PitotBuilder) -> PitotBuilder) -> Spawned {
        let pod = Pitot::builder().without_token().env("PITOT_TASK_URL", self.url()).env("PITOT_TASK_TOKEN", token);
        image(pod).build().spawn(&["run-attempt"])
    }

    /// Runs `count` attempts, one after the other, and returns the run `r` of `dag` once it has ended.
    pub async fn run_in_pods(&mut self, dag: &str, count: usize, image: fn(PitotBuilder) -> PitotBuilder) -> Value {
        for _ in 0..count {
            let token = self.next_token().await;
            self.pod(&token, image).wait().await.success();
        }
        self.wait_until_run(dag, "r", "the end", |run| !run["ended_at"].is_null()).await
    }
}

impl Deref for OwnExecutor {
    type Target = Pitot;

    fn deref(&self) -> &Pitot {
        &self.server
    }
}
