//! A NATS server with JetStream.

use std::path::PathBuf;

use async_nats::jetstream::stream::Config;
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::eventually_ok;
use crate::system::{Port, Process, prepared, programs, temp_folder};

pub struct Nats {
    process: Process,
    port: Port,
    _routes: Option<Port>,
    folder: TempDir,
}

impl Nats {
    pub async fn start() -> Self {
        Self::configured("", &[]).await
    }

    /// Starts a server with the text of a configuration file, which must not set the address or the store's folder.
    pub async fn configured(config: &str, environment: &[(String, String)]) -> Self {
        let mut nats = Self::new(config);
        nats.process.command.envs(environment.to_vec());
        nats.resume().await;
        nats
    }

    /// Starts three servers, and waits until they have elected a leader. None tells its clients of the others.
    pub async fn cluster() -> [Self; 3] {
        let ports = [(); 3].map(|()| Port::reserve());
        let routes = Vec::from_iter(ports.iter().map(|port| format!("nats://{}", port.address()))).join(", ");
        let mut nodes = ports.map(|port| {
            let name = port.number();
            let address = port.address();
            let cluster = format!("name: test, listen: {address}, no_advertise: true, routes: [{routes}]");
            Self { _routes: Some(port), ..Self::new(&format!("server_name: n{name}\ncluster {{ {cluster} }}")) }
        });
        for node in &mut nodes {
            node.resume().await;
        }
        let jetstream = nodes[0].jetstream().await;
        let trial = Config { name: "TRIAL".to_owned(), num_replicas: 3, ..Config::default() };
        eventually_ok("the NATS cluster to elect a leader", async || {
            jetstream.create_stream(trial.clone()).await.map_err(|error| error.to_string())
        })
        .await;
        nodes
    }

    fn new(config: &str) -> Self {
        let folder = temp_folder("nats");
        let port = Port::reserve();
        std::fs::write(folder.path().join("nats.conf"), config).expect("write the configuration");
        let mut command = programs::command(&programs::system("nats-server"), folder.path());
        command.args(["--config", "nats.conf", "--addr", "127.0.0.1", "--port", &port.number().to_string()]);
        command.args(["--jetstream", "--store_dir"]).arg(folder.path().join("store"));
        Self { process: Process::new("NATS", command, folder.path().join("log")), port, _routes: None, folder }
    }

    pub fn url(&self) -> String {
        format!("nats://{}", self.address())
    }

    pub fn address(&self) -> String {
        self.port.address()
    }

    pub async fn client(&self) -> async_nats::Client {
        async_nats::connect(self.url()).await.expect("connect to NATS")
    }

    pub async fn jetstream(&self) -> async_nats::jetstream::Context {
        async_nats::jetstream::new(self.client().await)
    }

    pub async fn stop(&mut self) {
        self.process.stop(Signal::INT).await;
    }

    /// Starts a stopped server, with the same port and streams.
    pub async fn resume(&mut self) {
        let address = self.address();
        // Readiness is read from the server's greeting, which needs no credentials.
        self.process.start(async || TcpStream::connect(&address).await?.read_u8().await).await;
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.resume().await;
    }

    /// Empties the store of a stopped server.
    pub fn wipe(&self) {
        std::fs::remove_dir_all(self.store()).expect("remove the store");
    }

    /// A copy of the store, taken during a restart.
    pub async fn snapshot(&mut self) -> TempDir {
        self.stop().await;
        let copy = temp_folder("nats");
        prepared::copy(&self.store(), copy.path()).await;
        self.resume().await;
        copy
    }

    /// Forgets what came after the snapshot, as a server may whose machine lost power.
    pub async fn roll_back(&mut self, snapshot: TempDir) {
        self.stop().await;
        self.wipe();
        prepared::copy(snapshot.path(), &self.store()).await;
        self.resume().await;
    }

    fn store(&self) -> PathBuf {
        self.folder.path().join("store")
    }

    pub async fn kill9(&mut self) {
        self.process.stop(Signal::KILL).await;
    }
}
