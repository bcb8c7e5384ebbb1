//! How requests reach an outside Airflow: which API it has, and how Pitot signs in to it.

use std::fmt;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::SERVICE;
use crate::http::{Http, Reply, Request, Transport, authorization, extra_headers};
use crate::{Connection, Fault};

/// The limit of a reply's size. It is large because one reply lists all of a DAG's tasks.
const BODY_BYTES: usize = 64 << 20;

/// The major release of an Airflow, which decides its API.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Release {
    Two,
    Three,
}

impl Release {
    fn api(self) -> &'static str {
        match self {
            Self::Two => "api/v1",
            Self::Three => "api/v2",
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if *self == Self::Two { "Airflow 2" } else { "Airflow 3" })
    }
}

pub(super) struct Session {
    http: Http,
    /// The connection's login and password, or its token, as a header.
    authorization: Option<(String, String)>,
    /// The body of a request to Airflow 3 for a token, unless the password is the token.
    sign_in: Option<Value>,
    token: Mutex<Option<String>>,
    release: Mutex<Option<Release>>,
}

impl Session {
    pub(super) fn new(transport: Transport, connection: &Connection) -> Result<Self, Fault> {
        connection.expect_type(&["airflow", "http", "https"])?;
        let mut base = connection.url_at(connection.required_host()?, "http")?;
        let root = base.path().trim_end_matches('/').trim_end_matches("/api/v1").trim_end_matches("/api/v2").to_owned();
        base.set_path(&root);
        let http =
            Http { body_bytes: BODY_BYTES, ..Http::at(transport, connection, base, &extra_headers(connection))? };
        let password = connection.password.as_deref().unwrap_or_default();
        Ok(Self {
            http,
            authorization: authorization(connection),
            sign_in: connection.login.as_ref().map(|login| json!({"username": login, "password": password})),
            token: Mutex::new(None),
            release: Mutex::new(None),
        })
    }

    pub(super) fn origin(&self) -> String {
        self.http.origin(&Request::get(""))
    }

    /// Returns the server's release, and asks for it if it is not known.
    pub(super) async fn release(&self) -> Result<Release, Fault> {
        let mut known = self.release.lock().await;
        let release = match *known {
            Some(release) => release,
            None => self.ask_for_release().await?,
        };
        *known = Some(release);
        Ok(release)
    }

    /// Airflow tells anyone its version, but a gateway in front of it may want the connection's credentials.
    async fn ask_for_release(&self) -> Result<Release, Fault> {
        let mut is_refused = false;
        let mut answers = Vec::new();
        for release in [Release::Three, Release::Two] {
            let request = Request::get(format!("{}/version", release.api()));
            let reply = self.exchange(request, self.authorization.clone()).await?;
            if reply.is_success() && reply.json()["version"].is_string() {
                return Ok(release);
            }
            if reply.fault().is_transient() {
                return Err(reply.fault());
            }
            is_refused |= matches!(reply.status, 401 | 403);
            answers.push(reply.summary);
        }
        let answers = answers.join("; ");
        if !is_refused {
            return Err(Fault::permanent(format!(
                "found no API of Airflow 2 or 3; check the connection's address, with any path of Airflow's \
                 base_url: {answers}"
            )));
        }
        // Such a gateway may accept the token that Airflow 3 gives for the login.
        match self.token(None).await {
            Ok(Some(_)) => Ok(Release::Three),
            Err(fault) if fault.is_transient() => Err(fault),
            _ => Err(Fault::denied(format!("cannot sign in to Airflow: {answers}"))),
        }
    }

    /// Sends a request whose URL is a path below the API's root. A 404 in the reply is Airflow's own.
    pub(super) async fn send(&self, mut request: Request) -> Result<Reply, Fault> {
        let release = self.release().await?;
        request.url = format!("{}/{}", release.api(), request.url);
        let reply = self.send_below_base(request).await?;
        if reply.status == 404 && reply.json().get("detail").is_none() {
            // The API is gone, as it is after an upgrade from Airflow 2 to 3.
            *self.release.lock().await = None;
            return Err(Fault::transient(format!("the API of {release} is no longer there: {}", reply.summary)));
        }
        Ok(reply)
    }

    /// Sends a request whose URL is a path below Airflow's base URL, with the credentials that its API takes.
    pub(super) async fn send_below_base(&self, request: Request) -> Result<Reply, Fault> {
        let release = self.release().await?;
        let reply = match (release, &self.sign_in) {
            (Release::Three, Some(_)) => self.send_with_token(request).await?,
            _ => self.exchange(request, self.authorization.clone()).await?,
        };
        if matches!(reply.status, 401 | 403) && release == Release::Two {
            // Airflow 2 answers all of these alike. It may also have been upgraded since its release was asked for.
            *self.release.lock().await = None;
            return Err(reply.fault().context(
                "Airflow 2 refuses the credentials; check the password, the user's role, and that [api] auth_backends \
                 has airflow.api.auth.backend.basic_auth, which is off by default",
            ));
        }
        Ok(reply)
    }

    /// Signs in again if the token is refused. An expired token gets 401, and one from before a change of Airflow's
    /// signing key gets 403.
    async fn send_with_token(&self, request: Request) -> Result<Reply, Fault> {
        let token = self.token(None).await?;
        let reply = self.exchange(request.clone(), token.as_deref().map(bearer)).await?;
        if !matches!(reply.status, 401 | 403) {
            return Ok(reply);
        }
        let renewed = self.token(token.as_deref()).await?;
        self.exchange(request, renewed.as_deref().map(bearer)).await
    }

    /// Returns the token. Signs in if there is none or it equals `refused`, so that all the requests which found it
    /// stale cause one sign-in.
    async fn token(&self, refused: Option<&str>) -> Result<Option<String>, Fault> {
        #[derive(Deserialize)]
        struct Granted {
            access_token: String,
        }
        let mut token = self.token.lock().await;
        if let Some(sign_in) = self.sign_in.as_ref().filter(|_| token.is_none() || token.as_deref() == refused) {
            let granted =
                self.exchange(Request::post_json("auth/token", sign_in), None).await?.parse::<Granted>(SERVICE);
            *token = Some(granted.map_err(|fault| fault.context("cannot sign in to Airflow"))?.access_token);
        }
        Ok(token.clone())
    }

    /// Sends a request once. The reply's summary quotes no HTML.
    async fn exchange(&self, mut request: Request, authorization: Option<(String, String)>) -> Result<Reply, Fault> {
        request.headers.extend(authorization);
        let mut reply = self.http.send(&request).await?;
        if reply.body.trim_start().starts_with('<') {
            let status = reply.summary.split(": <").next().unwrap_or_default();
            reply.summary = format!("{status} with a web page");
        }
        Ok(reply)
    }
}

fn bearer(token: &str) -> (String, String) {
    ("authorization".into(), format!("Bearer {token}"))
}
