//! A real OpenID Connect provider (npm's oidc-provider), and a person who signs in at it.

use std::collections::BTreeMap;
use std::path::Path;

use reqwest::{Url, header, redirect};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::http::{Answer, HttpClient};
use crate::system::{Port, Process, programs, temp_folder};

/// The page's tests run the same script. It lies there so that Node finds the package.
const SCRIPT: &str = "../crates/pitot-server/page/tests/support/provider.mjs";

pub struct IdentityProvider {
    _process: Process,
    port: Port,
    _folder: TempDir,
}

impl IdentityProvider {
    /// The secret of the client `pitot`.
    pub const CLIENT_SECRET: &str = "the-secret-of-the-client";

    pub async fn start() -> Self {
        let folder = temp_folder("identity-provider");
        let port = Port::reserve();
        let mut command = programs::command(&programs::system("node"), folder.path());
        command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(SCRIPT)).arg(port.number().to_string());
        let mut process = Process::new("the identity provider", command, folder.path().join("log"));
        let address = port.address();
        process.start(async || TcpStream::connect(&address).await).await;
        Self { _process: process, port, _folder: folder }
    }

    pub fn issuer(&self) -> String {
        self.port.url()
    }

    /// Changes some of the `settings` that the script lists.
    pub async fn set(&self, settings: Value) {
        HttpClient::new(&self.issuer()).post("/control", settings).await.success();
    }

    /// Opens `url` as a new browser would, and signs in. Returns the `state` and `code` that the provider sends back.
    pub async fn visit(&self, url: &str, name: &str) -> (String, String) {
        let browser = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(redirect::Policy::none());
        let browser = browser.build().expect("build an HTTP client");
        let mut cookies = BTreeMap::new();
        let mut url = Url::parse(url).expect("a URL");
        while url.port() == Some(self.port.number()) {
            if url.path().starts_with("/interaction/") {
                url.query_pairs_mut().append_pair("name", name);
            }
            let jar = Vec::from_iter(cookies.iter().map(|(name, value)| format!("{name}={value}"))).join("; ");
            let answer = Answer::to(browser.get(url.clone()).header(header::COOKIE, jar)).await;
            for line in answer.headers.get_all(header::SET_COOKIE) {
                let pair = line.to_str().ok().and_then(|line| line.split(';').next()?.split_once('='));
                cookies.extend(pair.map(|(name, value)| (name.to_owned(), value.to_owned())));
            }
            let next = answer.headers.get(header::LOCATION).and_then(|next| url.join(next.to_str().ok()?).ok());
            url = next.unwrap_or_else(|| panic!("the provider answered {}: {}", answer.status, answer.text));
        }
        let reply = BTreeMap::from_iter(url.query_pairs().into_owned());
        let parameter = |name: &str| reply.get(name).cloned().unwrap_or_else(|| panic!("{url} has no {name}"));
        (parameter("state"), parameter("code"))
    }

    /// Signs in to the Pitot at `pitot`, and returns the answer of `POST /session`.
    pub async fn sign_in(&self, pitot: &HttpClient, name: &str) -> Answer {
        let stranger = pitot.with_token(None);
        let begun = stranger.post("/api/v1/provider/sign-ins", json!({})).await.success().body;
        let (state, code) = self.visit(begun["url"].as_str().expect("a URL"), name).await;
        let reply = json!({"flow": begun["flow"], "state": state, "code": code});
        stranger.post("/api/v1/session", json!({"provider": reply})).await
    }
}
