//! A store that lasts for one command.

use std::time::Duration;

use anyhow::Result;
use pitot_projects::{Checkout, Projects};
use tempfile::TempDir;

use super::folder::LocalProject;
use super::secrets;
use crate::resources::Resources;
use crate::settings::{Context, DurationSetting, Settings};
use crate::state::{self, StateFolder};

/// What roles need to run on an empty store. It has the connections and variables of a server that runs on the state
/// folder, if one does.
pub struct Throwaway {
    pub resources: Resources,
    pub settings: Settings,
    /// Dropping this deletes the store.
    pub folder: TempDir,
}

impl Throwaway {
    pub async fn open(context: &Context, project: &LocalProject) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("pitot-run-").tempdir()?;
        let mut settings = Settings::default();
        settings.listen = Some("127.0.0.1:0".to_owned());
        settings.hashicorp_vault = context.settings.hashicorp_vault.clone();
        settings.grace = Some(DurationSetting(Duration::ZERO));
        let server_secrets = secrets::of_running_server(context).await;
        let key = server_secrets.as_ref().and_then(|_| state::SECRET_KEY.find(context.settings.state()).ok());
        let server_secrets = server_secrets.filter(|_| key.is_some()).unwrap_or_default();
        let mut resources =
            Resources::open(StateFolder::lock(&folder.path().join("state"))?, &settings, Vec::new(), key).await?;
        resources.projects = Projects::only(Checkout::new(project.airflow.clone()), &resources.store);
        resources.store = resources.store.with_dag_folders(resources.projects.clone());
        resources.store.put_secrets(&server_secrets, &pitot_model::record::Author::named("root")).await?;
        // A secret that cannot be decrypted fails only what asks for it.
        _ = resources.vault.load(server_secrets);
        Ok(Self { resources, settings, folder })
    }
}
