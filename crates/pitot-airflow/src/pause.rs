//! What a Python task carries from one stretch on a worker to the next. It is stored encrypted, since a trigger's
//! arguments may hold secrets.

use pitot_model::time::Time;
use pitot_store::Namespace;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::task_api::retry_transient;
use crate::{Error, PythonTask};

const NAMESPACE: &str = "pause";
const KEY: &str = "latest";

/// The state of a task that is deferred or rescheduled. It holds for one try only.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Pause {
    pub try_number: u32,
    /// How often the task has been rescheduled in this try.
    pub pokes: u32,
    pub deferral: Option<Deferral>,
    /// How the task is to go on, once its trigger has fired.
    pub resume: Option<Value>,
}

/// What a deferred Python task waits for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Deferral {
    pub(crate) trigger: DeferredTrigger,
    /// When the task fails with a trigger timeout. `None` means that it waits without a limit.
    pub deadline: Option<Time>,
}

/// The trigger that a task has deferred to, and the method that then resumes the task. The values are in Airflow's own
/// encoding, and only Python reads them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DeferredTrigger {
    pub classpath: String,
    trigger_kwargs: Value,
    next_method: Value,
    next_kwargs: Value,
}

impl Deferral {
    /// Returns the import path of the trigger's class, such as `package.module.Trigger`.
    pub fn class(&self) -> &str {
        &self.trigger.classpath
    }
}

impl PythonTask<'_> {
    fn namespace(&self) -> Namespace<'_> {
        let task = &self.context.task().id;
        let map_index = self.context.instance.map_index;
        Namespace { run: self.attempt.run, task, map_index, name: NAMESPACE }
    }

    pub(crate) async fn pause(&self) -> Result<Pause, Error> {
        let store = self.task_api.store()?;
        let try_number = self.context.instance.try_number;
        let stored = if self.attempt.serial > 1 {
            retry_transient(|| store.task_state(self.namespace(), KEY)).await?
        } else {
            None
        };
        let Some(Value::String(sealed)) = stored else { return Ok(Pause::default()) };
        let plain = self.task_api.vault.open_variable(NAMESPACE, sealed);
        let plain = plain.ok_or(Error::WrongKey)?;
        let pause: Pause = serde_json::from_str(&plain).map_err(Error::unreadable)?;
        Ok(if pause.try_number == try_number { pause } else { Pause::default() })
    }

    pub(crate) async fn set_pause(&self, pause: Pause) -> Result<(), Error> {
        let pause = json!(Pause { try_number: self.context.instance.try_number, ..pause });
        let store = self.task_api.store()?;
        let sealed = self.task_api.vault.seal_variable(NAMESPACE, &pause.to_string()).sealed.into();
        retry_transient(|| store.set_task_state(self.attempt, self.namespace(), KEY, &sealed)).await?;
        Ok(())
    }

    /// Records that Airflow's task runner has seen this try fail, and so has run its callbacks.
    pub(crate) async fn note_called_back(&self) -> Result<(), Error> {
        let store = self.task_api.store()?;
        let key = self.called_back_key();
        retry_transient(|| store.set_task_state(self.attempt, self.namespace(), &key, &Value::Null)).await?;
        Ok(())
    }

    pub(crate) async fn has_called_back(&self) -> Result<bool, Error> {
        let store = self.task_api.store()?;
        let key = self.called_back_key();
        Ok(retry_transient(|| store.task_state(self.namespace(), &key)).await?.is_some())
    }

    fn called_back_key(&self) -> String {
        format!("called back {}", self.context.instance.try_number)
    }
}
