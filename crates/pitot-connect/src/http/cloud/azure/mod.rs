//! Azure Blob Storage, with or without a hierarchical namespace.

mod account;
mod container;
mod identity;
mod listing;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use account::{Account, Signing};
use container::Container;
use identity::Identity;
use pitot_model::{AzureHost, ObjectStore};
use settings::{Access, Settings, endpoint_at};

use super::tokens::Tokens;
use super::{Form, StoreApi, as_base, client};
use crate::http::{Http, Route, Transport};
use crate::{Bucket, Connection, Fault, Vault};

/// The client of one `wasb` connection, which is cheap to clone.
#[derive(Clone)]
pub(crate) struct Azure {
    /// The account that the connection names or, without a connection, the one that the environment names.
    account: Option<Arc<Account>>,
    /// Reaches the other accounts that addresses name, by the default chain. A connection reaches only its own.
    other_accounts: Option<Arc<StoreApi>>,
    vault: Arc<Vault>,
}

impl Azure {
    /// Returns how the connection reaches its account.
    pub fn route(connection: &Connection) -> Result<Route, Fault> {
        Ok(Route::of_http(connection)?.trusting(connection, "connection_verify"))
    }

    /// A connection without an id stands for the environment's settings.
    pub fn new(transport: Transport, connection: &Connection) -> Result<Self, Fault> {
        connection.expect_type(&["wasb"])?;
        let form = form_of(connection);
        let http = client(transport, connection)?;
        let is_blank = connection.id.is_empty();
        let settings = if is_blank { Settings::of_environment()? } else { Some(Settings::of_connection(form)?) };
        let account = settings.map(|settings| account_of(settings, form, &http)).transpose()?;
        let other_accounts = is_blank.then(|| api(&http, Some(Identity::default_chain(form, http.clone()))));
        Ok(Self { account, other_accounts, vault: http.transport.vault.clone() })
    }

    /// `name` is a container's name, which `@` and the host of its account may follow.
    pub fn bucket(&self, name: &str) -> Result<Bucket, Fault> {
        let container = self.container(name).map_err(|fault| self.vault.mask_fault(fault))?;
        Ok(Bucket::new(ObjectStore::Azure, name, container, self.vault.clone()))
    }

    pub async fn test(&self) -> Result<String, Fault> {
        self.own_account()?.test().await
    }

    fn container(&self, name: &str) -> Result<Container, Fault> {
        if !ObjectStore::Azure.is_bucket(name) {
            return Err(Fault::permanent(format!("{name:?} is not a container's name")));
        }
        let account = match name.split_once('@').and_then(|(_, host)| AzureHost::parse(host)) {
            Some(host) => self.account_at(host)?,
            None => self.own_account()?,
        };
        Ok(Container { account, name: ObjectStore::bare_bucket(name).to_owned() })
    }

    fn own_account(&self) -> Result<Arc<Account>, Fault> {
        self.account.clone().ok_or_else(|| {
            Fault::permanent(
                "no storage account is named; give a conn, set AZURE_STORAGE_ACCOUNT, or write the address as \
                 abfss://container@account.dfs.core.windows.net/key",
            )
        })
    }

    fn account_at(&self, host: AzureHost<'_>) -> Result<Arc<Account>, Fault> {
        let name = host.account;
        if let Some(own) = self.account.as_ref().filter(|own| own.name.as_deref() == Some(name)) {
            return Ok(own.clone());
        }
        let Some(api) = self.other_accounts.clone() else {
            return Err(Fault::permanent(format!(
                "the address is in the account {name}, but the connection is to another"
            )));
        };
        let endpoint = endpoint_at(&format!("https://{name}.blob.{}", host.domain))?;
        Ok(Arc::new(Account { endpoint, name: Some(name.to_owned()), signing: Signing::None, api }))
    }
}

/// Fails unless Pitot reads the connection just as Airflow's hook does.
pub(crate) fn check_as_in_airflow(connection: &Connection) -> Result<(), Fault> {
    let form = form_of(connection);
    // The hook takes the login in place of a host without a dot, and reads no port or schema.
    let is_host_read_alike =
        connection.host.as_ref().is_none_or(|host| host.contains('.') || connection.login.as_ref() == Some(host));
    let is_address_read_alike = is_host_read_alike && connection.port.is_none() && connection.schema.is_none();
    if !is_address_read_alike && form.get("connection_string").is_none() {
        return Err(connection.unlike_airflow("a port, a schema or a host without a dot"));
    }
    // It ignores each of these two without the other.
    if form.get("managed_identity_client_id").is_some() != form.get("workload_identity_tenant_id").is_some() {
        return Err(connection.unlike_airflow("only one of managed_identity_client_id and workload_identity_tenant_id"));
    }
    form.only(
        "connection_string shared_access_key sas_token tenant_id client_secret_auth_config connection_verify \
         managed_identity_client_id workload_identity_tenant_id",
    )
}

/// Returns the address of the connection's account, which holds no secret, unless the connection is not valid.
pub(crate) fn address(connection: &Connection) -> Option<String> {
    Settings::of_connection(form_of(connection)).ok().map(|settings| as_base(&settings.endpoint).to_owned())
}

fn form_of(connection: &Connection) -> Form<'_> {
    Form { connection, old_prefix: "extra__wasb__" }
}

fn api(http: &Http, identity: Option<Identity>) -> Arc<StoreApi> {
    Arc::new(StoreApi { http: http.clone(), tokens: identity.map(Tokens::new) })
}

fn account_of(settings: Settings, form: Form<'_>, http: &Http) -> Result<Arc<Account>, Fault> {
    let Settings { endpoint, account_name, access } = settings;
    let (signing, identity) = match access {
        Access::Anonymous => (Signing::None, None),
        Access::Secret(secret) => (Signing::with(&secret, account_name.as_deref())?, None),
        Access::Principal { tenant } => (Signing::None, Some(Identity::principal(form, tenant, http)?)),
        Access::DefaultChain => (Signing::None, Some(Identity::default_chain(form, http.clone()))),
    };
    if identity.is_some() && !identity::is_private(&endpoint) {
        return Err(form.connection.fault("would send its access token without TLS; give it an https:// host"));
    }
    Ok(Arc::new(Account { endpoint, name: account_name, signing, api: api(http, identity) }))
}

impl Connection {
    /// Returns the name of the storage account that a `wasb` connection leads to, if it shows one.
    pub fn azure_account(&self) -> Option<String> {
        Settings::of_connection(form_of(self)).ok()?.account_name
    }
}
