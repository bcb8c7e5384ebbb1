//! Whether a new generation can run beside the old one.

use anyhow::{Result, ensure};
use pitot_store::{Location, Store};
use serde::{Deserialize, Serialize};

use super::Service;
use crate::settings::Settings;
use crate::state::{self, ChosenStore};

/// The places that a generation works with. It holds no secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Site {
    state: String,
    store: String,
    store_format: usize,
    /// The servers and the prefix of NATS, if it is used.
    broker: Option<String>,
    pub listen: String,
}

impl Site {
    pub fn of(settings: &Settings) -> Result<Self> {
        let store = match chosen_store(settings)?.location()? {
            Location::Sqlite(path) => std::path::absolute(path)?.display().to_string(),
            postgres => postgres.to_string(),
        };
        let broker = settings.broker()?.map(|broker| {
            let hosts =
                broker.url.split(',').filter_map(|server| server.rsplit(['@', '/']).find(|part| !part.is_empty()));
            let mut words = Vec::from_iter(hosts.map(str::trim));
            words.sort_unstable();
            words.push(&broker.prefix);
            pitot_model::digest(words)
        });
        Ok(Self {
            state: std::path::absolute(settings.state())?.display().to_string(),
            store,
            store_format: Store::FORMAT,
            broker,
            listen: settings.listen().to_owned(),
        })
    }

    /// Opens the store without changing it. Fails if a restart cannot lead from `earlier` to here.
    pub async fn inspect_store(&self, earlier: &Self, settings: &Settings) -> Result<Store> {
        const ADVICE: &str = "stop Pitot, and start it again";
        ensure!(self.state == earlier.state, "the settings name another state folder, {}; {ADVICE}", self.state);
        ensure!(self.store == earlier.store, "the settings name another store, {}; {ADVICE}", self.store);
        let chosen = chosen_store(settings)?;
        Ok(Store::inspect(chosen.location()?).await?)
    }

    /// Returns why `service`, which runs here on a store of this `format`, can start only once all that runs at
    /// `earlier` has ended. Fails if that would not be enough.
    pub fn reason_to_drain(&self, earlier: &Self, service: &Service<'_>, format: usize) -> Result<Option<String>> {
        let migration = format!("this release migrates the store from format {format} to {}", self.store_format);
        ensure!(
            format == self.store_format || service.role.is_none(),
            "{migration}, which the other roles could not use; stop every role, workers first, and start the new release"
        );
        Ok(if format != self.store_format {
            Some(migration)
        } else if earlier.store_format != self.store_format {
            Some("the store has a format that the running release does not know".to_owned())
        } else if earlier.broker != self.broker {
            Some("the settings for NATS lead to other servers or subjects".to_owned())
        } else {
            None
        })
    }
}

fn chosen_store(settings: &Settings) -> Result<ChosenStore> {
    ChosenStore::new(settings.db.clone(), || Ok(state::database(settings.state())))
}
