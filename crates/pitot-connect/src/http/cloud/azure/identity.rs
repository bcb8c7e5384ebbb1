//! Gets access tokens from Microsoft Entra ID: for a connection's service principal, or by Azure's default chain.

use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::process::Command;
use url::{Host, Url};

use crate::http::cloud::tokens::{Token, TokenSource, ask_metadata_server, read_credentials, request_token};
use crate::http::cloud::{Form, as_base, encode_pairs, plain_url, variable};
use crate::http::{Http, Request, Route, Transport, segment};
use crate::{Fault, is_own_variable};

const RESOURCE: &str = "https://storage.azure.com";
const DEFAULT_AUTHORITY: &str = "login.microsoftonline.com";
const METADATA_SERVER: &str = "http://169.254.169.254";
const CLI_TIMEOUT: Duration = Duration::from_secs(30);
/// The extra that holds further settings for a service principal's sign-in.
const SIGN_IN_EXTRA: &str = "client_secret_auth_config";
/// The settings there that Pitot knows. It never looks for other instances of Entra ID, so the last changes nothing.
const SIGN_IN_SETTINGS: [&str; 3] = ["authority", "connection_verify", "disable_instance_discovery"];

pub(super) struct Identity {
    http: Http,
    authority: Option<String>,
    tenant: Option<String>,
    client_id: Option<String>,
    /// A service principal's secret. Without one, the default chain is asked.
    secret: Option<String>,
}

impl Identity {
    /// Signs in with the connection's login and password.
    pub fn principal(form: Form<'_>, tenant: String, http: &Http) -> Result<Self, Fault> {
        let connection = form.connection;
        let settings = connection.extra.get(SIGN_IN_EXTRA).and_then(|settings| settings.as_object());
        if let Some((name, _)) =
            settings.into_iter().flatten().find(|(name, _)| !SIGN_IN_SETTINGS.contains(&name.as_str()))
        {
            return Err(connection.fault(format_args!("sets {SIGN_IN_EXTRA}.{name}, which Pitot does not support")));
        }
        if connection.login.is_none() || connection.password.is_none() {
            return Err(connection.fault("has a tenant_id, so it needs a client's id and secret as login and password"));
        }
        // The account's `connection_verify` does not apply to the sign-in.
        let route = Route::of_http(connection)?.trusting(connection, &format!("{SIGN_IN_EXTRA}.connection_verify"));
        let transport = Transport::with_client(route.client(connection)?, http.transport.vault.clone());
        Ok(Self {
            http: Http { transport, ..http.clone() },
            authority: connection.text(&format!("{SIGN_IN_EXTRA}.authority")),
            tenant: Some(tenant),
            client_id: connection.login.clone(),
            secret: connection.password.clone(),
        })
    }

    pub fn default_chain(form: Form<'_>, http: Http) -> Self {
        Self {
            http,
            authority: None,
            tenant: form.text("workload_identity_tenant_id").or_else(|| variable("AZURE_TENANT_ID")),
            client_id: form.text("managed_identity_client_id").or_else(|| variable("AZURE_CLIENT_ID")),
            secret: None,
        }
    }

    /// Tries the sources in the order of Azure's `DefaultAzureCredential`. One that is there and fails ends the search.
    async fn sign_in(&self) -> Result<Option<Token>, Fault> {
        if let (Some(tenant), Some(client_id), Some(secret)) = (&self.tenant, &self.client_id, &self.secret) {
            return self.ask_entra(tenant, client_id, &[("client_secret", secret.as_str())]).await.map(Some);
        }
        let mut token = None;
        if is_chosen("EnvironmentCredential", "prod") {
            token = self.by_environment().await?;
        }
        if token.is_none() && is_chosen("WorkloadIdentityCredential", "prod") {
            token = self.by_workload_identity().await?;
        }
        if token.is_none() && is_chosen("ManagedIdentityCredential", "prod") {
            token = self.by_managed_identity().await?;
        }
        if token.is_none() && is_chosen("AzureCliCredential", "dev") {
            token = by_command_line().await?;
        }
        Ok(token)
    }

    async fn by_environment(&self) -> Result<Option<Token>, Fault> {
        let Some(client_id) = variable("AZURE_CLIENT_ID") else { return Ok(None) };
        let (Some(tenant), Some(secret)) = (variable("AZURE_TENANT_ID"), variable("AZURE_CLIENT_SECRET")) else {
            return refuse_variables(&["AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_PASSWORD"]).map(|()| None);
        };
        self.ask_entra(&tenant, &client_id, &[("client_secret", secret.as_str())]).await.map(Some)
    }

    async fn by_workload_identity(&self) -> Result<Option<Token>, Fault> {
        let path = variable("AZURE_FEDERATED_TOKEN_FILE");
        let (Some(tenant), Some(client_id), Some(path)) = (&self.tenant, &self.client_id, &path) else {
            return Ok(None);
        };
        let assertion = read_credentials(path)?;
        let proof = [
            ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
            ("client_assertion", assertion.trim()),
        ];
        self.ask_entra(tenant, client_id, &proof).await.map(Some)
    }

    async fn by_managed_identity(&self) -> Result<Option<Token>, Fault> {
        let request = self.managed_identity_request()?;
        let Some(reply) = ask_metadata_server(&self.http, &request).await? else { return Ok(None) };
        match reply.status {
            // The server is being updated.
            410 => Err(Fault::transient(&reply.summary)),
            // The machine lacks the very identity that was asked for.
            400 if self.client_id.is_some() => Err(Fault::denied(&reply.summary)),
            _ if reply.is_success() || reply.fault().is_transient() => Token::granted(&reply).map(Some),
            // The machine has no identity, or this is the metadata server of another cloud.
            _ => Ok(None),
        }
    }

    fn managed_identity_request(&self) -> Result<Request, Fault> {
        let (url, version, header) = match variable("IDENTITY_ENDPOINT").zip(variable("IDENTITY_HEADER")) {
            // App Service, Functions and Container Apps set these two. Service Fabric adds a third.
            Some((url, secret)) => {
                refuse_variables(&["IDENTITY_SERVER_THUMBPRINT"])?;
                (url, "2019-08-01", ("x-identity-header".to_owned(), secret))
            }
            None => {
                // Azure Arc, Machine Learning and Cloud Shell set one of these.
                refuse_variables(&["IMDS_ENDPOINT", "MSI_ENDPOINT"])?;
                let server = variable("AZURE_POD_IDENTITY_AUTHORITY_HOST");
                let server = server.as_deref().unwrap_or(METADATA_SERVER).trim_end_matches('/');
                (
                    format!("{server}/metadata/identity/oauth2/token"),
                    "2018-02-01",
                    ("metadata".to_owned(), "true".to_owned()),
                )
            }
        };
        let mut query = vec![("api-version", version), ("resource", RESOURCE)];
        query.extend(self.client_id.as_deref().map(|id| ("client_id", id)));
        Ok(Request { headers: vec![header], ..Request::get(format!("{url}?{}", encode_pairs(&query))) })
    }

    /// `proof` is the part of the form by which the client shows who it is.
    async fn ask_entra(&self, tenant: &str, client_id: &str, proof: &[(&str, &str)]) -> Result<Token, Fault> {
        let url = format!("{}/{}/oauth2/v2.0/token", as_base(&self.authority_url()?), segment(tenant)?);
        let scope = format!("{RESOURCE}/.default");
        let mut form = vec![("grant_type", "client_credentials"), ("client_id", client_id), ("scope", scope.as_str())];
        form.extend_from_slice(proof);
        request_token(&self.http, &url, &form).await
    }

    fn authority_url(&self) -> Result<Url, Fault> {
        let chosen = self.authority.clone().or_else(|| variable("AZURE_AUTHORITY_HOST"));
        let authority = chosen.as_deref().unwrap_or(DEFAULT_AUTHORITY);
        let scheme = if authority.contains("://") { "" } else { "https://" };
        let url = plain_url(&format!("{scheme}{authority}")).filter(is_private);
        url.ok_or_else(|| Fault::permanent("the authority, or AZURE_AUTHORITY_HOST, must be a host or an https:// URL"))
    }
}

impl TokenSource for Identity {
    fn fetch(&self) -> BoxFuture<'_, Result<Option<Token>, Fault>> {
        self.sign_in().boxed()
    }

    fn lack_of_credentials(&self) -> &'static str {
        "no Azure credentials were found; give the connection a key, a signature or a service principal, set \
         AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, or run `az login`"
    }
}

/// Returns whether what is sent to `url` is hidden from others: it has TLS, or stays on this machine.
pub(super) fn is_private(url: &Url) -> bool {
    url.scheme() == "https"
        || match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            Some(Host::Domain(name)) => name == "localhost",
            None => false,
        }
}

/// `AZURE_TOKEN_CREDENTIALS` can narrow the chain to one source, or to one group of them.
fn is_chosen(source: &str, group: &str) -> bool {
    let Some(choice) = variable("AZURE_TOKEN_CREDENTIALS") else { return true };
    choice.trim().eq_ignore_ascii_case(source) || choice.trim().eq_ignore_ascii_case(group)
}

/// Fails if one of these variables is set. To pass over such credentials could mean to sign in as someone else.
fn refuse_variables(names: &[&str]) -> Result<(), Fault> {
    match names.iter().find(|name| variable(name).is_some()) {
        Some(name) => {
            Err(Fault::permanent(format!("{name} is set, and Pitot does not support that kind of credentials")))
        }
        None => Ok(()),
    }
}

/// Asks `az` for a token of whoever has signed in to it. Returns `None` if it is not installed.
async fn by_command_line() -> Result<Option<Token>, Fault> {
    let mut command = Command::new("az");
    command.args(["account", "get-access-token", "--output", "json", "--resource", RESOURCE]);
    command.stdin(Stdio::null()).kill_on_drop(true);
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_own_variable(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    let output = match tokio::time::timeout(CLI_TIMEOUT, command.output()).await {
        Ok(Ok(output)) => output,
        Ok(Err(error)) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Ok(Err(error)) => return Err(Fault::permanent(format!("cannot run az: {error}"))),
        Err(_) => return Err(Fault::transient("az gave no token in time")),
    };
    let token = serde_json::from_slice(&output.stdout).ok().and_then(|grant| Token::from_json(&grant));
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = complaint.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    token.map(Some).ok_or_else(|| Fault::denied(format!("az gave no token: {complaint}")))
}
