//! Records what a try's templates give, so that people can see later what ran.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pitot_connect::Vault;
use pitot_model::JsonMap;
use pitot_model::record::{Attempt, Rendering, TaskContext, TaskLink};
use pitot_template::Transcript;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::site::Site;

/// How long a change waits for further ones. A task that ends sooner is recorded with one write.
const SETTLING: Duration = Duration::from_millis(250);

/// Gathers one attempt's rendered settings, from Pitot's own templates or from Python.
pub struct Recorder {
    transcript: Arc<Transcript>,
    from_python: Mutex<Rendering>,
    changed: Arc<Notify>,
}

impl Recorder {
    pub fn new() -> Self {
        let changed = Arc::new(Notify::new());
        // A task without templates has settings to record too.
        changed.notify_one();
        let on_note = changed.clone();
        let transcript = Arc::new(Transcript::new(move || on_note.notify_one()));
        Self { transcript, from_python: Mutex::default(), changed }
    }

    pub fn transcript(&self) -> Arc<Transcript> {
        self.transcript.clone()
    }

    pub fn set_python_fields(&self, fields: JsonMap) {
        self.python_part().fields = fields;
        self.changed.notify_one();
    }

    pub fn set_python_links(&self, links: Vec<TaskLink>) {
        self.python_part().links = links;
        self.changed.notify_one();
    }

    /// Saves the record soon after each change, and a last time once `ended` is cancelled.
    pub async fn keep_saving(
        &self,
        site: Site<'_>,
        attempt: Attempt,
        context: &TaskContext,
        vault: &Vault,
        ended: &CancellationToken,
    ) {
        let mut saved = Rendering::default();
        let mut has_ended = false;
        while !has_ended {
            let settled = async {
                self.changed.notified().await;
                tokio::time::sleep(SETTLING).await
            };
            has_ended = ended.run_until_cancelled(settled).await.is_none();
            let current = self.current(context).fit_to_show(|text| vault.mask(text).into_owned());
            if current != saved {
                saved = current.clone();
                site.save_rendering(attempt, context, current, vault).await;
            }
        }
    }

    fn current(&self, context: &TaskContext) -> Rendering {
        match context.task().in_airflow() {
            Some(_) => self.python_part().clone(),
            None => Rendering { fields: self.transcript.fields(context), links: Vec::new() },
        }
    }

    fn python_part(&self) -> MutexGuard<'_, Rendering> {
        self.from_python.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
