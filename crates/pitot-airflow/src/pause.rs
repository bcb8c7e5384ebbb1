//! What a Python task carries from one stretch on a worker to the next. It is stored encrypted, since a trigger's
//! arguments may hold secrets.

use pitot_model::time::Time;
use pitot_store::Namespace;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::task_api::{PAUSE, TaskRequest, retry_transient};
use crate::{Error, PythonTask};

/// The state of a task that is deferred or rescheduled. It holds for one try only.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Pause {
    pub try_number: u32,
    /// How often the task has been rescheduled in this try.
    pub pokes: u32,
    pub deferral: Option<Deferral>,
    /// How the task is to go on, once its trigger has fired.
    pub resume: Option<Value>,
    /// Whether the task has paused for a person's answer.
    #[serde(default)]
    pub awaits_answer: bool,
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
    pub(crate) async fn pause(&self) -> Result<Pause, Error> {
        if self.attempt.serial <= 1 {
            return Ok(Pause::default());
        }
        let Value::String(stored) = self.own_task_api().answer(TaskRequest::GetPause {}).await? else {
            return Ok(Pause::default());
        };
        let pause: Pause = serde_json::from_str(&stored).map_err(Error::unreadable)?;
        Ok(if pause.try_number == self.context.instance.try_number { pause } else { Pause::default() })
    }

    pub(crate) async fn set_pause(&self, pause: Pause) -> Result<(), Error> {
        let pause = json!(Pause { try_number: self.context.instance.try_number, ..pause }).to_string();
        self.own_task_api().answer(TaskRequest::SetPause { pause }).await.map(drop)
    }

    /// Records that Airflow's task runner has seen this try fail, and so has run its callbacks.
    pub(crate) async fn note_called_back(&self) -> Result<(), Error> {
        self.own_task_api().set_own_state(PAUSE, &self.called_back_key(), Value::Null).await
    }

    /// This reads the store itself, since only a worker runs the callbacks of alerts.
    pub(crate) async fn has_called_back(&self) -> Result<bool, Error> {
        let store = self.task_api.store()?;
        let task = &self.context.task().id;
        let map_index = self.context.instance.map_index;
        let namespace = Namespace { run: self.attempt.run, task, map_index, name: PAUSE };
        let key = self.called_back_key();
        Ok(retry_transient(|| store.task_state(namespace, &key)).await?.is_some())
    }

    fn called_back_key(&self) -> String {
        format!("called back {}", self.context.instance.try_number)
    }
}
