//! What an Airflow file says about a dataset, which Airflow 3 calls an asset.

use serde::{Deserialize, Serialize};

use crate::{DatasetName, JsonMap};

/// The details of an asset, apart from its name. Its name is the dataset's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asset {
    /// A second way to refer to the dataset. It equals the name unless the file gives both.
    pub uri: String,
    /// The kind of asset, such as `model`.
    pub group: String,
    /// The author's own data about the asset, with its secrets sealed.
    pub extra: JsonMap,
}

impl Asset {
    /// The group of an asset that names none.
    pub const DEFAULT_GROUP: &str = "asset";

    /// Returns the details of an asset that has nothing but a name.
    pub fn plain(name: &str) -> Self {
        Self { uri: name.to_owned(), group: Self::DEFAULT_GROUP.to_owned(), extra: JsonMap::new() }
    }
}

/// The Python trigger of an asset's watcher.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchTrigger {
    /// The watcher's name.
    pub name: String,
    /// The import path of the trigger's class.
    pub class: String,
    /// The JSON of the trigger's arguments, as one sealed token. Equal arguments give equal tokens.
    pub arguments: String,
    /// Every dataset that has this trigger, sorted. The trigger runs once for all of them.
    pub datasets: Vec<DatasetName>,
}

impl WatchTrigger {
    /// Returns whether Airflow would take the two for one trigger. The names of their watchers do not count.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.class == other.class && self.arguments == other.arguments
    }
}
