//! The routes of pools, connections and variables.

use pitot_model::record::{ListedConnection, ListedVariable};
use pitot_model::scheduling::{Affected, PoolUse};

use crate::api::{Done, PoolSize, SealedSecret, VariableValue};
use crate::{Client, Result};

impl Client {
    /// Lists the pools, with how many slots of each are in use.
    pub async fn pools(&self) -> Result<Vec<PoolUse>> {
        self.get(&["pools"]).items(usize::MAX).await
    }

    /// Makes a pool, or resizes the one that has this name.
    pub async fn set_pool(&self, name: &str, size: &PoolSize) -> Result<Affected> {
        self.put(&["pools", name]).json(size).send().await
    }

    /// Deletes a pool other than the default one.
    pub async fn delete_pool(&self, name: &str) -> Result<Affected> {
        self.delete(&["pools", name]).send().await
    }

    /// Lists the connections of the store and of the server's environment, with secrets masked.
    pub async fn connections(&self) -> Result<Vec<ListedConnection>> {
        self.get(&["connections"]).items(usize::MAX).await
    }

    /// Stores the connections in the text of a JSON, YAML or .env file, such as `airflow connections export` writes.
    pub async fn import_connections(&self, export: String) -> Result<Done> {
        self.post(&["connections"]).body(export).send().await
    }

    /// Returns a connection, with secrets masked.
    pub async fn connection(&self, id: &str) -> Result<ListedConnection> {
        self.get(&["connections", id]).send().await
    }

    /// Stores a connection. `definition` is a URI or a JSON object, as in Airflow.
    pub async fn set_connection(&self, id: &str, definition: String) -> Result<Done> {
        self.put(&["connections", id]).body(definition).send().await
    }

    /// Deletes a stored connection. One from the environment cannot be deleted.
    pub async fn delete_connection(&self, id: &str) -> Result<Done> {
        self.delete(&["connections", id]).send().await
    }

    /// Has the server make a harmless request through a connection. A failure is a refusal with status 424.
    pub async fn test_connection(&self, id: &str) -> Result<Done> {
        self.post(&["connections", id, "test"]).send().await
    }

    /// Lists the variables of the store and of the server's environment, with secrets masked.
    pub async fn variables(&self) -> Result<Vec<ListedVariable>> {
        self.get(&["variables"]).items(usize::MAX).await
    }

    /// Stores the variables in the text of a JSON file, such as `airflow variables export` writes.
    pub async fn import_variables(&self, export: String) -> Result<Done> {
        self.post(&["variables"]).body(export).send().await
    }

    /// Returns a variable, with secrets masked.
    pub async fn variable(&self, key: &str) -> Result<ListedVariable> {
        self.get(&["variables", key]).send().await
    }

    /// Stores a variable, in place of any that has this key.
    pub async fn set_variable(&self, key: &str, value: &VariableValue) -> Result<Done> {
        self.put(&["variables", key]).json(value).send().await
    }

    /// Deletes a stored variable. One from the environment cannot be deleted.
    pub async fn delete_variable(&self, key: &str) -> Result<Done> {
        self.delete(&["variables", key]).send().await
    }

    /// Lists the stored connections and variables, still encrypted.
    pub async fn sealed_secrets(&self) -> Result<Vec<SealedSecret>> {
        self.get(&["sealed"]).items(usize::MAX).await
    }
}
