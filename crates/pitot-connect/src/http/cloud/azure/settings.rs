//! Reads where a storage account is, and how to sign in to it, from a `wasb` connection or from the environment.

use std::collections::HashMap;

use url::Url;

use crate::Fault;
use crate::http::cloud::{Form, plain_url, variable};

const PUBLIC_DOMAIN: &str = "core.windows.net";
/// What `UseDevelopmentStorage=true` stands for. Every copy of Azurite has this account and key.
const DEVELOPMENT_STORAGE: &str = "BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1;AccountName=devstoreaccount1;\
    AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

pub(super) struct Settings {
    pub endpoint: Url,
    /// A custom domain does not show the account's name.
    pub account_name: Option<String>,
    pub access: Access,
}

pub(super) enum Access {
    Anonymous,
    /// The account's key, or a shared access signature.
    Secret(String),
    /// The connection's login and password are those of a service principal.
    Principal {
        tenant: String,
    },
    DefaultChain,
}

impl Settings {
    /// Takes the first credentials that the connection has, in the order of Airflow's hook.
    pub fn of_connection(form: Form<'_>) -> Result<Self, Fault> {
        let connection = form.connection;
        let in_connection = |fault: Fault| connection.fault(format_args!("is not valid: {fault}"));
        form.refuse(&["api_version", "location_mode", "audience", "connection_cert"])?;
        if let Some(text) = form.text("connection_string") {
            return Self::of_connection_string(&text).map_err(in_connection);
        }
        let tenant = form.text("tenant_id");
        // With a tenant, the login names the service principal. Otherwise it names the account.
        let login = connection.login.clone().filter(|_| tenant.is_none());
        let secret = form.text("shared_access_key").or_else(|| form.text("sas_token"));
        let secret = secret.or_else(|| connection.password.clone()).or_else(|| form.text("account_key"));
        let access = match (tenant, secret) {
            (Some(tenant), _) => Access::Principal { tenant },
            _ if form.is_on("anonymous") => Access::Anonymous,
            (None, Some(url)) if url.starts_with("https://") || url.starts_with("http://") => {
                return Self::of_signed_url(&url).map_err(in_connection);
            }
            (None, Some(secret)) => Access::Secret(secret),
            (None, None) => Access::DefaultChain,
        };
        let address = match connection.host.as_deref() {
            Some(host) if host.contains(['.', '/']) => connection.url_at(host, "https")?.to_string(),
            bare_name => match login.as_deref().or(bare_name) {
                Some(account) => public_address(account),
                None => return Err(connection.fault("names no storage account; give the account's URL as its host")),
            },
        };
        Self::at(&address, login, access).map_err(in_connection)
    }

    /// Reads the variables that Azure's command line reads. Returns `None` if they name no account.
    pub fn of_environment() -> Result<Option<Self>, Fault> {
        if let Some(text) = variable("AZURE_STORAGE_CONNECTION_STRING") {
            return Self::of_connection_string(&text)
                .map(Some)
                .map_err(|fault| fault.context("AZURE_STORAGE_CONNECTION_STRING"));
        }
        let Some(account) = variable("AZURE_STORAGE_ACCOUNT") else { return Ok(None) };
        let secret = variable("AZURE_STORAGE_KEY").or_else(|| variable("AZURE_STORAGE_SAS_TOKEN"));
        let settings = Self::at(&public_address(&account), None, secret.map_or(Access::DefaultChain, Access::Secret));
        settings.map(Some).map_err(|fault| fault.context("AZURE_STORAGE_ACCOUNT"))
    }

    /// Reads a URL whose query is a shared access signature.
    fn of_signed_url(url: &str) -> Result<Self, Fault> {
        let (address, signature) = url.split_once('?').unwrap_or((url, ""));
        let settings = Self::at(address, None, Access::Secret(signature.to_owned()))?;
        // If a container stayed in the path, every blob would be sought within it under a longer name, and never found.
        let path = settings.endpoint.path().trim_matches('/').trim_end_matches("-secondary");
        if !path.is_empty() && settings.account_name.as_deref() != Some(path) {
            return Err(Fault::permanent("the URL of the signature must end at the account; remove the container"));
        }
        Ok(settings)
    }

    /// No error quotes the text, since any part of it may be the key.
    fn of_connection_string(text: &str) -> Result<Self, Fault> {
        let mut values = HashMap::new();
        for setting in text.split(';').map(str::trim).filter(|setting| !setting.is_empty()) {
            let pair = setting.split_once('=');
            let (name, value) = pair.ok_or_else(|| Fault::permanent("a part of the connection string has no ="))?;
            values.insert(name.to_ascii_lowercase(), value);
        }
        let get = |name: &str| values.get(name).copied();
        if get("usedevelopmentstorage") == Some("true") {
            return Self::of_connection_string(DEVELOPMENT_STORAGE);
        }
        let account = get("accountname");
        let address = match (get("blobendpoint"), account, get("endpointsuffix")) {
            (Some(endpoint), ..) => endpoint.to_owned(),
            (None, Some(account), Some(domain)) => {
                format!("{}://{account}.blob.{domain}", get("defaultendpointsprotocol").unwrap_or("https"))
            }
            (None, Some(account), None) => public_address(account),
            (None, None, _) => {
                return Err(Fault::permanent("the connection string has no AccountName or BlobEndpoint"));
            }
        };
        let secret = get("accountkey").or(get("sharedaccesssignature"));
        let mut settings =
            Self::at(&address, None, secret.map_or(Access::Anonymous, |secret| Access::Secret(secret.to_owned())))?;
        if let Some(account) = account {
            settings.account_name = Some(account.to_owned());
        }
        Ok(settings)
    }

    /// `login` is the account's name if the address does not show it.
    fn at(address: &str, login: Option<String>, access: Access) -> Result<Self, Fault> {
        let endpoint = endpoint_at(address)?;
        let host = endpoint.host_str().unwrap_or_default();
        // An account's name has no hyphen. One in the host begins a suffix such as `-secondary` or `-dualstack`.
        let in_host = host.split(['.', '-']).next().filter(|_| host.contains(".blob."));
        // An emulator has its accounts in the path.
        let in_path = endpoint.path().split('/').find(|segment| !segment.is_empty());
        let shown = in_host.or(in_path).map(|name| name.trim_end_matches("-secondary").to_owned());
        Ok(Self { endpoint, account_name: shown.or(login), access })
    }
}

fn public_address(account: &str) -> String {
    format!("https://{account}.blob.{PUBLIC_DOMAIN}")
}

/// Returns the Blob service of an account, also for its Data Lake address or the address of one of its containers.
pub(super) fn endpoint_at(address: &str) -> Result<Url, Fault> {
    let url = plain_url(&address.replacen(".dfs.core.", ".blob.core.", 1));
    let mut url = url.ok_or_else(|| {
        Fault::permanent(
            "the account's address must be a URL without a query, such as https://account.blob.core.windows.net",
        )
    })?;
    if url.host_str().is_some_and(|host| host.contains(".blob.core.")) {
        url.set_path("");
    }
    Ok(url)
}
