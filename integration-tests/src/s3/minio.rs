//! MinIO, which unlike the in-process server sends bucket notifications.

use rustix::process::Signal;

use super::S3;
use crate::Nats;
use crate::http::HttpClient;
use crate::system::{Port, Process, programs, temp_folder};

/// Where MinIO can send notifications.
pub enum Notify<'a> {
    Nats { server: &'a Nats, subject: &'a str },
    Webhook { url: &'a str, token: &'a str },
}

impl Notify<'_> {
    /// MinIO's name for the kind of target, and its settings.
    fn settings(&self) -> (&'static str, [(&'static str, String); 2]) {
        match *self {
            Self::Nats { server, subject } => ("nats", [("ADDRESS", server.address()), ("SUBJECT", subject.into())]),
            Self::Webhook { url, token } => ("webhook", [("ENDPOINT", url.into()), ("AUTH_TOKEN", token.into())]),
        }
    }
}

impl S3 {
    /// Starts MinIO. Where it is not installed, this prints a line and returns `None`, or fails the test if `CI=true`.
    pub async fn minio() -> Option<Self> {
        Self::minio_with(&[]).await
    }

    /// Starts MinIO with notification targets, which [`Self::notify`] then turns on for a bucket.
    pub async fn minio_with(targets: &[Notify<'_>]) -> Option<Self> {
        let mut settings = Vec::new();
        let mut arns = Vec::new();
        for (id, target) in targets.iter().enumerate() {
            let (kind, own) = target.settings();
            for (name, value) in own.into_iter().chain([("ENABLE", "on".into())]) {
                settings.push((format!("MINIO_NOTIFY_{}_{name}_{id}", kind.to_uppercase()), value));
            }
            arns.push(format!("arn:minio:sqs::{id}:{kind}"));
        }
        Self::minio_configured(settings, arns).await
    }

    /// Starts MinIO with more variables in its environment, and the ARNs of the targets that they name.
    pub async fn minio_configured(settings: Vec<(String, String)>, arns: Vec<String>) -> Option<Self> {
        let program = programs::conda_program("minio")?;
        let folder = temp_folder("minio");
        let port = Port::reserve();
        let mut command = programs::command(&program, folder.path());
        command.args(["server", "--quiet", "--address", &port.address(), "data"]);
        command.envs(settings);
        command.envs([("MINIO_ROOT_USER", Self::ACCESS_KEY), ("MINIO_ROOT_PASSWORD", Self::SECRET_KEY)]);
        command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
        let process = Some(Process::new("MinIO", command, folder.path().join("log")));
        let mut minio = Self { targets: arns, process, ..Self::new(port.url(), (port, folder)) };
        minio.resume().await;
        Some(minio)
    }

    /// Stops the server, which must be MinIO.
    pub async fn stop(&mut self) {
        self.process.as_mut().expect("MinIO").stop(Signal::KILL).await;
    }

    /// Starts a stopped MinIO, with the same port and objects.
    pub async fn resume(&mut self) {
        let http = HttpClient::new(&self.url);
        let process = self.process.as_mut().expect("MinIO");
        process.start(async || http.try_get("/minio/health/cluster").await).await;
    }
}
