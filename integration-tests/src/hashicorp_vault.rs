//! HashiCorp Vault, with its data in memory and a KV store of version 2 at `secret`.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::system::{Port, Process, programs, temp_folder};
use crate::{HttpClient, eventually};

pub struct HashicorpVault {
    _process: Process,
    root: HttpClient,
    unseal_key: Value,
    _ports: [Port; 2],
    _folder: TempDir,
}

impl HashicorpVault {
    /// The policy that may read every connection and variable, apart from those whose names begin with `forbidden`.
    pub const POLICY: &str = "reader";

    /// Returns `None` if Vault is not installed.
    pub async fn start() -> Option<Self> {
        let folder = temp_folder("vault");
        let mut command = programs::command(&programs::conda_program("vault")?, folder.path());
        command.args(["server", "-config=vault.json"]);
        let api = Port::reserve();
        let cluster = Port::reserve();
        let settings = json!({
            "storage": {"inmem": {}},
            "listener": {"tcp": {"address": api.address(), "cluster_address": cluster.address(), "tls_disable": true}},
            "api_addr": api.url(),
            "disable_mlock": true,
        });
        fs::write(folder.path().join("vault.json"), settings.to_string()).expect("write Vault's settings");
        let mut process = Process::new("Vault", command, folder.path().join("log"));
        let client = HttpClient::new(&api.url());
        process.start(async || client.try_get("/v1/sys/init").await).await;

        let keys = client.put("/v1/sys/init", json!({"secret_shares": 1, "secret_threshold": 1})).await.success().body;
        let vault = Self {
            _process: process,
            root: client.with_token(keys["root_token"].as_str()),
            unseal_key: keys["keys"][0].clone(),
            _ports: [api, cluster],
            _folder: folder,
        };
        vault.unseal().await;
        vault.post("sys/mounts/secret", json!({"type": "kv", "options": {"version": "2"}})).await;
        vault.wait_for_the_store().await;
        let policy = r#"
            path "*" { capabilities = ["read"] }
            path "secret/data/variables/forbidden*" { capabilities = ["deny"] }
        "#;
        vault.post(&format!("sys/policies/acl/{}", Self::POLICY), json!({"policy": policy})).await;
        Some(vault)
    }

    pub fn url(&self) -> &str {
        self.root.url()
    }

    /// Returns a client that has the root token.
    pub fn root(&self) -> &HttpClient {
        &self.root
    }

    /// Posts to a path below `/v1/` with the root token, and returns the reply's body.
    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.root.post(&format!("/v1/{path}"), body).await.success().body
    }

    pub async fn set_connection(&self, id: &str, fields: Value) {
        self.post(&format!("secret/data/connections/{id}"), json!({"data": fields})).await;
    }

    pub async fn set_variable(&self, key: &str, value: &str) {
        self.post(&format!("secret/data/variables/{key}"), json!({"data": {"value": value}})).await;
    }

    /// Returns a new token that has [`Self::POLICY`].
    pub async fn token(&self) -> String {
        let reply = self.post("auth/token/create", json!({"policies": [Self::POLICY]})).await;
        reply["auth"]["client_token"].as_str().expect("a token").to_owned()
    }

    /// Makes the server answer every request with 503, until [`Self::unseal`].
    pub async fn seal(&self) {
        self.post("sys/seal", json!({})).await;
    }

    pub async fn unseal(&self) {
        self.post("sys/unseal", json!({"key": self.unseal_key})).await;
    }

    /// A new store of version 2 refuses requests until it has set itself up.
    async fn wait_for_the_store(&self) {
        let is_ready = async || (self.root.get("/v1/secret/data/absent").await.status == 404).then_some(());
        eventually("Vault's KV store to be ready", is_ready).await;
    }
}
