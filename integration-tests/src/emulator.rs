//! An emulator of an object store other than S3, with a client to fill it.

use reqwest::{Method, RequestBuilder};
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
    /// Azurite, from npm. It checks keys and signatures, and has no hierarchical namespace.
    Azure,
}

impl Cloud {
    /// The store's name in YAML keys, routes and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gcs => "gcs",
            Self::Azure => "azure",
        }
    }

    /// What the address of an object starts with, before `://`.
    pub fn scheme(self) -> &'static str {
        match self {
            Self::Gcs => "gs",
            Self::Azure => "az",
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
    /// Azurite's one account, its key, and a shared access signature that the key has made, good until 2099.
    pub const ACCOUNT: &str = "pitot";
    pub const ACCOUNT_KEY: &str = "dGhlIGtleSBvZiB0aGUgYWNjb3VudCBpbiB0aGUgdGVzdHM=";
    pub const SIGNATURE: &str = "se=2099-01-01T00%3A00%3A00Z&sp=rwdlc&sv=2026-10-06&ss=b&srt=sco&\
                                 sig=mpRdWfyXaERWgu1FlVa0IA6bS/a2cnhXhwSzDLnquAg%3D";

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
            Cloud::Azure => {
                let mut command = programs::command(&programs::system("node"), folder.path());
                command.env("AZURITE_ACCOUNTS", format!("{}:{}", Self::ACCOUNT, Self::ACCOUNT_KEY));
                command.arg(programs::azurite()).args(["--blobHost", "127.0.0.1", "--blobPort", number.as_str()]);
                // Azure's library for Python asks for a newer version of the API than this Azurite knows.
                command.args(["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]);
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
            Cloud::Azure => {
                json!({"conn_type": "wasb", "host": format!("{url}/{}", Self::ACCOUNT), "password": Self::ACCOUNT_KEY})
            }
        };
        connection.to_string()
    }

    pub async fn create_bucket(&self, bucket: &str) {
        let request = match self.cloud {
            Cloud::Gcs => self.http.request(Method::POST, "/storage/v1/b?project=tests").json(&json!({"name": bucket})),
            Cloud::Azure => self.signed_put(&format!("{bucket}?restype=container&")).header("content-length", 0),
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
            Cloud::Azure => {
                (self.signed_put(&format!("{bucket}/{key}?")).header("x-ms-blob-type", "BlockBlob"), body.to_owned())
            }
        };
        Answer::to(request.header("content-length", body.len()).body(body)).await.success();
    }

    /// Begins a PUT to Azurite. `path` ends where the signature can follow it.
    pub fn signed_put(&self, path: &str) -> RequestBuilder {
        self.http.request(Method::PUT, &format!("/{}/{path}{}", Self::ACCOUNT, Self::SIGNATURE))
    }
}
