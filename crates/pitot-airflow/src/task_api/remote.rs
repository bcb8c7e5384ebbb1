//! Carries requests from a pod to a server, and answers them there.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures::future::BoxFuture;
use pitot_connect::Vault;
use pitot_model::definition::{Action, Operator, Task};
use pitot_model::record::SecretKind;
use serde_json::{Value, json};

use super::{TaskApi, TaskRequest};
use crate::Error;

/// How many runs this pod has asked to trigger.
static TRIGGERS: AtomicU32 = AtomicU32::new(0);

/// A Pitot server that answers the requests of one attempt, with [`TaskApi::answer_json`].
pub trait TaskServer: Send + Sync {
    /// Sends a request until the server answers. `secrets` are the parts of the request that must be sealed. An error
    /// is the server's reason for a refusal.
    fn ask(&self, request: Value, secrets: Vec<String>) -> BoxFuture<'_, Result<ServerAnswer, String>>;

    /// Asks for a variable's value, or for a connection as JSON.
    fn secret<'a>(&'a self, kind: SecretKind, name: &'a str) -> BoxFuture<'a, Result<Option<String>, String>> {
        let request = match kind {
            SecretKind::Variable => TaskRequest::Variable { key: name.to_owned() },
            SecretKind::Connection => TaskRequest::Connection { id: name.to_owned() },
        };
        Box::pin(async move {
            Ok(match self.ask(json!(request), Vec::new()).await?.value {
                Value::Null => None,
                Value::String(value) => Some(value),
                connection => Some(connection.to_string()),
            })
        })
    }
}

/// What a [`TaskServer`] has answered.
pub struct ServerAnswer {
    /// The answer itself.
    pub value: Value,
    /// The parts of the answer that must be masked.
    pub secrets: Vec<String>,
}

impl TaskApi {
    /// Returns the task API of a pod. `vault` must take its secrets from the same server.
    pub fn remote(vault: Arc<Vault>, server: Arc<dyn TaskServer>) -> Self {
        Self { server: Some(server), ..Self::new(vault, None) }
    }

    /// Answers a request that the pod of `task` has sent through its [`TaskServer`].
    pub async fn answer_json(&self, request: Value, task: &Task) -> Result<Value, Error> {
        let request: TaskRequest =
            serde_json::from_value(request).map_err(|error| Error::invalid(format!("bad request: {error}")))?;
        if !request.is_open_to(task) {
            return Err(Error::Invalid(format!("a task of the kind {} may not make this request", task.kind())));
        }
        self.answer(request).await
    }

    pub(super) async fn forward(&self, server: &dyn TaskServer, request: TaskRequest) -> Result<Value, Error> {
        let request = match request {
            TaskRequest::Trigger { dag, run, reset } => {
                TaskRequest::TriggerOnce { dag, run, reset, number: TRIGGERS.fetch_add(1, Ordering::Relaxed) }
            }
            other => other,
        };
        let mut sent = json!(request);
        let secrets = self.vault.secrets_in(&mut sent);
        let answer = server.ask(sent, secrets).await.map_err(Error::Invalid)?;
        self.vault.note_secrets(answer.secrets);
        if let TaskRequest::SetVariable { key, .. } = &request {
            self.vault.forget(SecretKind::Variable, key);
        }
        Ok(answer.value)
    }
}

impl TaskRequest {
    /// A Python task may do all that it could in Airflow. Any other task gets only what its operator uses.
    fn is_open_to(&self, task: &Task) -> bool {
        let Action::Run(operator) = &task.action else { return false };
        match self {
            Self::Variable { .. } | Self::Connection { .. } => true,
            Self::SetTaskState { entry, .. } if entry.is_own_xcom() => true,
            Self::StartRun { .. } => matches!(**operator, Operator::TriggerDag(_)),
            _ => task.in_airflow().is_some(),
        }
    }

    /// Whether a pod passes the request on. It answers the others with its own vault, which asks the server by itself.
    pub(super) fn is_for_the_server(&self) -> bool {
        !matches!(self, Self::Variable { .. } | Self::Connection { .. } | Self::CheckBash(_))
    }
}
