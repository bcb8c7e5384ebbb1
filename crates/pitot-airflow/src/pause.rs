//! What a Python task carries from one stretch on a worker to the next. It is stored encrypted, since a trigger's
//! arguments may hold secrets.

use pitot_core::time::Time;
use pitot_store::Shelf;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Instance;
use crate::desk::patiently;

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
    fn shelf(&self) -> Shelf<'_> {
        let (task, map_index) = (&self.context.task().id, self.context.instance.map_index);
        Shelf { run: self.attempt.run, task, map_index, name: SHELF }
    }

    pub(crate) async fn pause(&self) -> Result<Pause, String> {
        let (store, try_number) = (self.desk.store()?, self.context.instance.try_number);
        let stored = if self.attempt.serial > 1 { patiently(|| store.stashed(self.shelf(), KEY)).await? } else { None };
        let Some(Value::String(sealed)) = stored else { return Ok(Pause::default()) };
        let plain = self.desk.vault.open_variable(SHELF, sealed);
        let plain = plain.ok_or("what it was waiting for cannot be decrypted; every role needs the same secret key")?;
        let pause: Pause = serde_json::from_str(&plain).map_err(|error| error.to_string())?;
        Ok(if pause.try_number == try_number { pause } else { Pause::default() })
    }

    pub(crate) async fn set_pause(&self, pause: Pause) -> Result<(), String> {
        let pause = json!(Pause { try_number: self.context.instance.try_number, ..pause });
        let (store, sealed) =
            (self.desk.store()?, self.desk.vault.seal_variable(SHELF, &pause.to_string()).sealed.into());
        patiently(|| store.stash(self.attempt, self.shelf(), KEY, &sealed)).await?;
        Ok(())
    }

    /// Notes that Airflow's runner has seen this try fail, and so has run its callbacks.
    pub(crate) async fn note_called_back(&self) -> Result<(), String> {
        let (store, key) = (self.desk.store()?, self.called_back_key());
        patiently(|| store.stash(self.attempt, self.shelf(), &key, &Value::Null)).await?;
        Ok(())
    }

    pub(crate) async fn has_called_back(&self) -> Result<bool, String> {
        let (store, key) = (self.desk.store()?, self.called_back_key());
        Ok(patiently(|| store.stashed(self.shelf(), &key)).await?.is_some())
    }

    fn called_back_key(&self) -> String {
        format!("called back {}", self.context.instance.try_number)
    }
}
