//! Opens what the roles of a process share: the state folder, the store, the bus and the secrets.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use pitot_airflow::TaskApi;
use pitot_bus::Bus;
use pitot_connect::{HashicorpSettings, HashicorpVault, SecretKey, Vault};
use pitot_model::cluster::LeaseTiming;
use pitot_projects::{ProjectSettings, Projects, Source};
use pitot_store::Store;

use crate::settings::{OIDC_CLIENT_SECRET, OPENLINEAGE_API_KEY, Settings, variable};
use crate::state::{ChosenStore, SECRET_KEY, StateFolder, TOKEN};

pub struct Resources {
    pub state: StateFolder,
    pub store: Store,
    pub bus: Bus,
    pub token: String,
    pub vault: Arc<Vault>,
    pub lease_timing: LeaseTiming,
    pub projects: Arc<Projects>,
}

impl Resources {
    pub async fn open(
        state: StateFolder,
        settings: &Settings,
        projects: Vec<ProjectSettings>,
        secret_key: Option<String>,
    ) -> Result<Self> {
        let lease_timing = settings.lease_timing()?;
        let broker = settings.broker()?;
        let token = state.secret(&TOKEN)?;
        let key = secret_key.map_or_else(|| state.secret(&SECRET_KEY), Ok)?;
        let own_secrets = [Some(token.clone()), Some(key.clone()), settings.db.clone(), settings.nats.clone()];
        let own_secrets = own_secrets.into_iter().flatten().chain(projects.iter().filter_map(git_password));
        let own_secrets = own_secrets.chain(variable(OIDC_CLIENT_SECRET)).chain(variable(OPENLINEAGE_API_KEY));
        let vault = Arc::new(vault(SecretKey::parse(&key)?, own_secrets.collect(), settings)?);
        let chosen = ChosenStore::new(settings.db.clone(), || state.database())?;
        let location = chosen.location()?;
        let store = match state.is_inherited {
            true => Store::open_beside(location, lease_timing.lease).await?,
            false => Store::open(location, lease_timing.lease).await?,
        };
        state.note_store(location)?;
        if let Some(last_used) = store.last_commit_time().await? {
            tokio::task::spawn_blocking(move || pitot_model::time::wait_for_the_clock(last_used)).await?;
        }
        let bus = match broker {
            Some(broker) => crate::prefix::join(&broker, &store, state.is_inherited).await?,
            None => Bus::local(),
        };
        // The folder is hidden, so that it is not read even if the state folder lies in a DAG folder.
        let projects = Projects::new(projects, &state.own.canonicalize()?.join(".projects"), &store);
        projects.follow_scheduler().await?;
        let store = store.with_dag_folders(projects.clone());
        Ok(Self { state, store, bus, token, vault, lease_timing, projects })
    }

    /// Sends what the bus still holds, and closes the store.
    pub async fn close(&self) {
        self.flush_bus().await;
        self.store.close().await;
    }

    pub async fn flush_bus(&self) {
        if let Some(nats) = self.bus.nats() {
            nats.flush().await;
        }
    }

    pub fn task_api(&self) -> TaskApi {
        TaskApi::new(self.vault.clone(), Some((self.store.clone(), self.bus.clone())))
    }
}

fn git_password(project: &ProjectSettings) -> Option<String> {
    let Source::Git(git) = &project.source else { return None };
    git.remote.password().map(str::to_owned)
}

/// Returns a vault that has this process's environment in it, and that asks HashiCorp Vault if the settings name one.
pub fn vault(key: SecretKey, mut own_secrets: Vec<String>, settings: &Settings) -> Result<Vault> {
    let environment =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let Some(hashicorp) = &settings.hashicorp_vault else {
        // A process that lacked the table would quietly use other values than the rest of its cluster.
        if let Some(name) = HashicorpSettings::VARIABLES.into_iter().find(|name| variable(name).is_some()) {
            bail!("{name} is set, but the settings file has no [vault] table");
        }
        return Ok(Vault::new(key, environment, own_secrets));
    };
    let source =
        HashicorpVault::new(hashicorp.clone(), variable).context("the settings under [vault] are not valid")?;
    own_secrets.extend(source.credential());
    Ok(Vault::new(key, environment, own_secrets).with_source(source, hashicorp.cache_ttl()))
}
