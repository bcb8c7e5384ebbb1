//! An emulator of an object store other than S3, with a client to fill it.

use reqwest::Method;
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::http::{Answer, HttpClient, percent_encode};
use crate::system::{Port, Process, programs, temp_folder};

/// Which store is emulated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cloud {
    /// PyPI's gcp-storage-emulator. It checks no credentials, and never divides a listing into pages.
    Gcs,
}

impl Cloud {
    /// The store's name in YAML keys, routes and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gcs => "gcs",
        }
    }

    /// What the address of an object starts with, before `://`.
    pub fn scheme(self) -> &'static str {
        match self {
            Self::Gcs => "gs",
        }
    }
}

pub struct Emulator {
    cloud: Cloud,
    http: HttpClient,
    _process: Process,
    _port: Port,
    _folder: TempDir,
}

impl Emulator {
    pub async fn start(cloud: Cloud) -> Self {
        let folder = temp_folder(cloud.name());
        let port = Port::reserve();
        let number = port.number().to_string();
        let command = match cloud {
            Cloud::Gcs => {
                let mut command = programs::command(&programs::venv_program("python"), folder.path());
                command.env("PYTHONPATH", programs::cloud_packages()).args(["-m", "gcp_storage_emulator", "start"]);
                command.args(["--host", "127.0.0.1", "--port", number.as_str(), "--no-store-on-disk"]);
                command
            }
        };
        let mut process =
            Process::new(&format!("the emulator of {}", cloud.name()), command, folder.path().join("log"));
        let address = port.address();
        process.start(async || TcpStream::connect(&address).await).await;
        Self { cloud, http: HttpClient::new(&port.url()), _process: process, _port: port, _folder: folder }
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> &str {
        self.http.url()
    }

    /// The connection in Airflow's JSON form.
    pub fn conn(&self) -> String {
        self.conn_via(self.url())
    }

    /// The connection through another address, such as a proxy's.
    pub fn conn_via(&self, url: &str) -> String {
        let connection = match self.cloud {
            Cloud::Gcs => {
                json!({"conn_type": "google_cloud_platform", "extra": {"endpoint_url": url, "is_anonymous": true}})
            }
        };
        connection.to_string()
    }

    pub async fn create_bucket(&self, bucket: &str) {
        let request = match self.cloud {
            Cloud::Gcs => self.http.request(Method::POST, "/storage/v1/b?project=tests").json(&json!({"name": bucket})),
        };
        Answer::to(request).await.success();
    }

    pub async fn put(&self, bucket: &str, key: &str, body: &str) {
        let key = percent_encode(key);
        let (request, body) = match self.cloud {
            // The emulator takes an empty object only in this form.
            Cloud::Gcs => {
                let path = format!("/upload/storage/v1/b/{bucket}/o?uploadType=multipart&name={key}");
                let request = self.http.request(Method::POST, &path);
                let parts = format!("--part\r\n\r\n{{}}\r\n--part\r\n\r\n{body}\r\n--part--");
                (request.header("content-type", "multipart/related; boundary=part"), parts)
            }
        };
        Answer::to(request.header("content-length", body.len()).body(body)).await.success();
    }
}
