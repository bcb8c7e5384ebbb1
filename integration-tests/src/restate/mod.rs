//! Restate's real server, with a Node process for its handlers. The benchmarks compare Pitot with it.

use std::fs;
use std::path::Path;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::http::{Answer, HttpClient};
use crate::system::{self, Memory, Port, Process, programs, temp_folder};
use crate::wait::eventually_ok;

const HANDLERS: &str = "src/restate/handlers.cjs";
const COUNT_ASLEEP: &str =
    "SELECT count(*) AS asleep FROM sys_invocation_status WHERE target_handler_name = 'sleep' AND status = 'suspended'";

pub struct Restate {
    server: Process,
    handlers: Process,
    admin: HttpClient,
    ingress: HttpClient,
    _ports: [Port; 4],
    folder: TempDir,
}

impl Restate {
    /// Starts Restate with two partitions. Its log is synced to disk, as it is by default.
    ///
    /// At each start, Restate asks GitHub for its latest release, and no setting turns that off. So the caller must be in
    /// a network namespace that has only loopback.
    pub async fn start() -> Self {
        let routes = fs::read_to_string("/proc/net/route").expect("read the routes");
        let addresses = fs::read_to_string("/proc/net/if_inet6").unwrap_or_default();
        let has_only_loopback = routes.lines().count() <= 1 && addresses.lines().all(|line| line.ends_with(" lo"));
        assert!(has_only_loopback, "Restate must run in a network namespace that has only loopback");

        let folder = temp_folder("restate");
        let ports = [(); 4].map(|()| Port::reserve());
        let [node_port, admin_port, ingress_port, handlers_port] = &ports;
        let handlers = start_handlers(folder.path(), handlers_port).await;

        let settings = format!(
            "disable-telemetry = true\n\
             listen-mode = 'tcp'\n\
             bind-ip = '127.0.0.1'\n\
             advertised-host = '127.0.0.1'\n\
             default-num-partitions = 2\n\
             log-filter = 'warn'\n\
             bind-port = {}\n\
             admin = {{ bind-port = {}, disable-web-ui = true }}\n\
             ingress = {{ bind-port = {} }}\n",
            node_port.number(),
            admin_port.number(),
            ingress_port.number()
        );
        fs::write(folder.path().join("restate.toml"), settings).expect("write Restate's settings");
        let mut command = programs::command(&programs::restate_server(), folder.path());
        command.args(["--config-file", "restate.toml"]);
        let mut server = Process::new("Restate", command, folder.path().join("server.log"));

        let admin = HttpClient::new(&admin_port.url());
        let ingress = HttpClient::new(&ingress_port.url());
        let deployment = json!({"uri": handlers_port.url()});
        server.start(async || admin.try_post("/deployments", deployment.clone()).await).await;
        let restate = Self { server, handlers, admin, ingress, _ports: ports, folder };
        eventually_ok("Restate to call a handler", async || restate.sleepers().await).await;
        restate
    }

    /// The folder that scripts know as `$ROOT`.
    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    /// Starts a run of one bash script. Returns once Restate has stored the request.
    pub async fn send_script(&self, script: &str) -> Result<Value, String> {
        self.ingress.try_post("/work/bash/send", json!(script)).await
    }

    /// Starts a run that sleeps for a day.
    pub async fn send_sleeper(&self) {
        self.ingress.post("/work/sleep/send", Value::Null).await.success();
    }

    /// Returns how many runs have begun to sleep, as the handlers count them.
    pub async fn sleepers(&self) -> Result<usize, String> {
        count(&self.ingress.try_post("/work/sleepers", Value::Null).await?)
    }

    /// Returns how many runs are stored as asleep. The query adds to the server's memory.
    pub async fn stored_sleepers(&self) -> Result<usize, String> {
        let request = self.admin.request(Method::POST, "/query").header("accept", "application/json");
        let answer = Answer::try_to(request.json(&json!({"query": COUNT_ASLEEP}))).await;
        let answer = answer.map_err(|error| format!("{error:?}"))?;
        count(&answer.body["rows"][0]["asleep"]).map_err(|_| answer.text)
    }

    /// Sends SIGKILL to the server, and starts it again without waiting until it is ready. The handlers live on.
    pub async fn crash_and_launch(&mut self) {
        self.server.stop(Signal::KILL).await;
        self.server.spawn();
    }

    pub fn server_memory(&self) -> Memory {
        system::memory(self.server.pid())
    }

    pub fn handlers_memory(&self) -> Memory {
        system::memory(self.handlers.pid())
    }
}

async fn start_handlers(folder: &Path, port: &Port) -> Process {
    let mut command = programs::command(&programs::system("node"), folder);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(HANDLERS)).arg(port.number().to_string());
    command.env("NODE_PATH", programs::restate_packages()).env("NODE_ENV", "production");
    command.env("RESTATE_LOGGING", "WARN").env("ROOT", folder);
    let mut process = Process::new("Restate's handlers", command, folder.join("handlers.log"));
    let address = port.address();
    process.start(async || TcpStream::connect(&address).await).await;
    process
}

fn count(value: &Value) -> Result<usize, String> {
    value.as_u64().map(|count| count as usize).ok_or_else(|| format!("{value} is not a count"))
}
