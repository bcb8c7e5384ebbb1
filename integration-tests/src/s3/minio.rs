//! MinIO, which unlike the in-process server sends bucket notifications.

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
    /// `None`, after a line that says so, where MinIO is not installed. With `CI=true` that fails the test.
    pub async fn minio() -> Option<Self> {
        Self::minio_with(&[]).await
    }

    /// With notification targets, which [`Self::notify`] then turns on for a bucket.
    pub async fn minio_with(targets: &[Notify<'_>]) -> Option<Self> {
        let program = programs::minio()?;
        let (folder, port) = (temp_folder("minio"), Port::reserve());
        let mut command = programs::command(&program, folder.path());
        command.args(["server", "--quiet", "--address", &port.address(), "data"]);
        command.envs([("MINIO_ROOT_USER", Self::ACCESS_KEY), ("MINIO_ROOT_PASSWORD", Self::SECRET_KEY)]);
        command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
        let mut arns = Vec::new();
        for (id, target) in targets.iter().enumerate() {
            let (kind, settings) = target.settings();
            for (name, value) in settings.into_iter().chain([("ENABLE", "on".into())]) {
                command.env(format!("MINIO_NOTIFY_{}_{name}_{id}", kind.to_uppercase()), value);
            }
            arns.push(format!("arn:minio:sqs::{id}:{kind}"));
        }

        let mut process = Process::new("MinIO", command, folder.path().join("log"));
        let http = HttpClient::new(&port.url());
        process.start(async || http.try_get("/minio/health/cluster").await).await;
        Some(Self { targets: arns, ..Self::new(port.url(), (process, port, folder)) })
    }
}
