//! What the fault suite breaks: PostgreSQL, three NATS servers, MinIO, and two of each role on links of their own.

use std::time::Duration;

use futures::future::join_all;

use super::pods::{self, Pods};
use crate::{Api, GitRemote, Kubernetes, Link, Nats, Pitot, Postgres, S3, eventually_within};

/// The lease is shorter than the default, so that brief faults outlast it.
pub const LEASE: Duration = Duration::from_secs(3);
pub const WAIT_LIMIT: Duration = Duration::from_secs(180);
pub const ROLES: [&str; 4] = ["scheduler", "triggerer", "worker", "server"];
pub const WATCHERS: usize = 4;

/// `orders` and `landed` are counted. `jobs` wait for an object, run a process, and emit an event of their own. These
/// DAGs come from git.
const DAGS: &str = r#"
dag: count
triggered_by: orders
max_active_runs: unlimited
tasks:
  noop: {empty: true}
---
dag: work
triggered_by: jobs
max_active_runs: unlimited
tasks:
  input:
    wait_s3: {conn: lake, key: "s3://lake/inputs/{{ event.id }}"}
    poke_interval: 1s
  process:
    after: input
    bash: echo {{ event.id }} {{ ti.try_number }} >> $TEST_ROOT/tries; sleep 0.3
    retries: 100
    retry_delay: 0s
    outlets: [{dataset: done, extra: {job: "{{ event.id }}"}}]
---
dag: follow
triggered_by: done
max_active_runs: unlimited
tasks:
  noop: {empty: true}
"#;

pub struct Member {
    pub role: &'static str,
    pub process: Pitot,
    pub to_store: Link,
    pub to_broker: Vec<Link>,
}

pub struct Stack {
    pub members: Vec<Member>,
    pub pods: Pods,
    pub home: Pitot,
    pub git: GitRemote,
    pub s3: S3,
    pub nats: [Nats; 3],
    pub postgres: Postgres,
}

impl Stack {
    pub async fn start() -> Option<Self> {
        let (postgres, nats, s3) = tokio::join!(Postgres::durable(), Nats::cluster(), S3::minio());
        let s3 = s3?;
        let cluster = Kubernetes::start().await?;
        s3.create_bucket("lake").await;
        let watcher = |number| {
            format!(
                "---\ndataset: landed{number}\n\
                 watch: {{s3: {{conn: lake, key: s3://lake/watched/{number}/}}, poke_interval: 1s, existing: emit}}\n\
                 ---\ndag: land{number}\ntriggered_by: landed{number}\nmax_active_runs: unlimited\n\
                 tasks: {{noop: {{empty: true}}}}\n"
            )
        };
        let dags = (0..WATCHERS).map(watcher).fold(pods::DAG.to_owned(), |yaml, more| yaml + &more);
        let git = GitRemote::start();
        git.commit(&[("dags/main.yaml", DAGS)]);
        let settings = git.table("team").replace("200ms", "1s") + r#"env = { TEST_ROOT = "$ROOT" }"#;
        let home = Pitot::builder()
            .dags(&dags)
            .file("pitot.toml", &settings)
            .conn("lake", &s3.conn_uri())
            .flag("--heartbeat", "500ms");
        let home = home.flag("--lease", &format!("{}s", LEASE.as_secs())).build();
        let mut members = Vec::new();
        for role in ROLES.into_iter().flat_map(|role| [role; 2]) {
            let to_store = Link::to(postgres.address()).await;
            let to_broker = join_all(nats.iter().map(|node| Link::to(node.address()))).await;
            let broker = Vec::from_iter(to_broker.iter().map(Link::address)).join(",");
            let store = format!("postgres://postgres@{}/postgres", to_store.address());
            let mut process = home.role(role).db(&store).nats(&broker).build();
            process.launch();
            members.push(Member { role, process, to_store, to_broker });
        }
        let server = members.iter().find(|member| member.role == "server")?.process.api();
        let broker = Vec::from_iter(nats.iter().map(Nats::url)).join(",");
        let pods = Pods::new(cluster, home.role("worker").db(&postgres.url()).nats(&broker), &server).await;
        let mut stack = Self { members, pods, home, git, s3, nats, postgres };
        stack.recover().await;
        // An event that comes before any scheduler has read the DAGs has no listener.
        for dag in ["count", "land0"] {
            stack.servers()[0].wait_for_runs(dag, 0, "success").await;
        }
        stack.pods.begin(&server).await;
        Some(stack)
    }

    pub fn servers(&self) -> Vec<Api> {
        self.members.iter().filter(|member| member.role == "server").map(|member| member.process.api()).collect()
    }

    /// Starts again whatever has ended, as a supervisor would.
    pub fn supervise(&mut self) {
        for Member { process, role, .. } in &mut self.members {
            if !process.is_running() {
                assert!(!process.log().contains("panicked"), "a {role} has panicked");
                process.launch();
            }
        }
    }

    pub async fn recover(&mut self) {
        eventually_within(WAIT_LIMIT, "every role to be healthy", async || {
            self.supervise();
            for Member { process, role, .. } in &self.members {
                process.try_get("/healthz").await.map_err(|trouble| format!("a {role} says {trouble}"))?;
            }
            Ok(())
        })
        .await
    }
}
