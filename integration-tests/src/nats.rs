//! A NATS server with JetStream.

use rustix::process::Signal;
use tempfile::TempDir;

use crate::system::{Port, Process, programs, temp_folder};

pub struct Nats {
    process: Process,
    port: Port,
    folder: TempDir,
}

impl Nats {
    pub async fn start() -> Self {
        let (folder, port) = (temp_folder("nats"), Port::reserve());
        let mut command = programs::command(&programs::system("nats-server"), folder.path());
        command.args(["--addr", "127.0.0.1", "--port", &port.number().to_string(), "--jetstream", "--store_dir"]);
        command.arg(folder.path().join("store"));
        let mut nats = Self { process: Process::new("NATS", command, folder.path().join("log")), port, folder };
        nats.resume().await;
        nats
    }

    pub fn url(&self) -> String {
        format!("nats://{}", self.address())
    }

    pub(crate) fn address(&self) -> String {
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
        let url = self.url();
        self.process.start(async || async_nats::connect(&url).await).await;
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.resume().await;
    }

    /// Restarts with an empty store, as after the loss of its disk.
    pub async fn lose_streams(&mut self) {
        self.stop().await;
        std::fs::remove_dir_all(self.folder.path().join("store")).expect("remove the store");
        self.resume().await;
    }
}
