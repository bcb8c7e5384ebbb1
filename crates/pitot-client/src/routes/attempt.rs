//! The routes of the task API. They need the token of an attempt, and answer 410 once that attempt no longer runs.

use futures::{Stream, StreamExt};
use pitot_model::record::Rendering;

use crate::api::{AttemptData, AttemptLog, AttemptStart, Done};
use crate::{Client, Result};

impl Client {
    /// Returns a client that speaks for the process of [`Self::start_attempt`]. The other routes refuse any other.
    pub fn as_process(self, process: &str) -> Self {
        Self { process: Some(process.to_owned()), ..self }
    }

    /// Claims the attempt for one process, and returns its context.
    pub async fn start_attempt(&self, start: &AttemptStart) -> Result<AttemptData> {
        self.post(&["attempt", "start"]).json(start).send().await
    }

    /// Succeeds if the attempt still runs.
    pub async fn check_attempt(&self) -> Result<Done> {
        self.get(&["attempt"]).send().await
    }

    /// Sends one request of the task, such as for a secret or an XCom, and returns the answer.
    pub async fn ask_for_attempt(&self, request: &AttemptData) -> Result<AttemptData> {
        self.post(&["attempt", "requests"]).json(request).send().await
    }

    /// Returns the code of the attempt's project, as the parts of a tar archive.
    pub async fn attempt_files(&self) -> Result<impl Stream<Item = Result<Vec<u8>>> + Send> {
        let parts = self.get(&["attempt", "files"]).response().await?.bytes_stream();
        Ok(parts.map(|part| part.map(Vec::from).map_err(|cause| self.unreachable(cause))))
    }

    /// Stores a chunk of the attempt's log.
    pub async fn append_attempt_log(&self, chunk: &AttemptLog) -> Result<Done> {
        self.post(&["attempt", "log"]).json(chunk).send().await
    }

    /// Stores what the attempt's templates have given, in place of what it sent before.
    pub async fn save_attempt_rendering(&self, rendering: &Rendering) -> Result<Done> {
        self.post(&["attempt", "rendered"]).json(rendering).send().await
    }

    /// Reports how the attempt has ended, and returns once the scheduler has committed that.
    pub async fn finish_attempt(&self, outcome: &AttemptData) -> Result<Done> {
        self.post(&["attempt", "outcome"]).json(outcome).send().await
    }
}
