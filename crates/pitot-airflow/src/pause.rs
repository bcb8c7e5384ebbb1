//! What a Python task carries from one stretch on a worker to the next. It is stored encrypted, since a trigger's
//! arguments may hold secrets.

use pitot_model::time::Time;
use pitot_store::Namespace;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Instance;
use crate::task_api::retry_transient;

const SHELF: &str = "pause";
const KEY: &str = "latest";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Pause {
    pub try_number: u32,
    pub pokes: u32,
    pub deferral: Option<Deferral>,
    /// How it is to go on, once its trigger has fired.
    pub resume: Option<Value>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Deferral {
    pub(crate) trigger: Value,
    pub deadline: Option<Time>,
}

impl Deferral {
    pub fn class(&self) -> &str {
        self.trigger["classpath"].as_str().unwrap_or_default()
    }
}

impl Instance<'_> {
    fn namespace(&self) -> Namespace<'_> {
        let task = &self.context.task().id;
        let map_index = self.context.instance.map_index;
        Namespace { run: self.attempt.run, task, map_index, name: SHELF }
    }

    pub(crate) async fn pause(&self) -> Result<Pause, String> {
        let store = self.task_api.store()?;
        let try_number = self.context.instance.try_number;
        let stored = if self.attempt.serial > 1 {
            retry_transient(|| store.stashed(self.namespace(), KEY)).await?
        } else {
            None
        };
        let Some(Value::String(sealed)) = stored else { return Ok(Pause::default()) };
        let plain = self.task_api.vault.open_variable(SHELF, sealed);
        let plain = plain.ok_or("what it was waiting for cannot be decrypted; every role needs the same secret key")?;
        let pause: Pause = serde_json::from_str(&plain).map_err(|error| error.to_string())?;
        Ok(if pause.try_number == try_number { pause } else { Pause::default() })
    }

    pub(crate) async fn set_pause(&self, pause: Pause) -> Result<(), String> {
        let pause = json!(Pause { try_number: self.context.instance.try_number, ..pause });
        let store = self.task_api.store()?;
        let sealed = self.task_api.vault.seal_variable(SHELF, &pause.to_string()).sealed.into();
        retry_transient(|| store.stash(self.attempt, self.namespace(), KEY, &sealed)).await?;
        Ok(())
    }

    /// Notes that Airflow's runner has seen this try fail, and so has run its callbacks.
    pub(crate) async fn note_called_back(&self) -> Result<(), String> {
        let store = self.task_api.store()?;
        let key = self.called_back_key();
        retry_transient(|| store.stash(self.attempt, self.namespace(), &key, &Value::Null)).await?;
        Ok(())
    }

    pub(crate) async fn has_called_back(&self) -> Result<bool, String> {
        let store = self.task_api.store()?;
        let key = self.called_back_key();
        Ok(retry_transient(|| store.stashed(self.namespace(), &key)).await?.is_some())
    }

    fn called_back_key(&self) -> String {
        format!("called back {}", self.context.instance.try_number)
    }
}
