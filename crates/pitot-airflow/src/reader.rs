//! Loads the Python files of the DAG folder, and loads them again when they change. Files are read concurrently and in
//! the background, so that one that hangs holds up no other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use pitot_dags::{Input, PythonFile, PythonFiles};
use pitot_model::definition::AirflowFile;
use pitot_model::record::SecretKind;
use pitot_model::time::{self, Time};
use serde_json::json;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio::task::AbortHandle;

use crate::description::FileDescription;
use crate::discovery::{RegexIgnores, imports_airflow, is_zip, may_define_dags};
use crate::job::{DebugLog, Finished, Job, JobKind, JobUpdate, misplaced_report};
use crate::messages::Report;
use crate::task_api::SecretRead;
use crate::{Airflow, Error, TaskApi, convert};

/// Airflow gives up on a file after 30 s, with a traceback. This limit is for a file that defeats that.
const HARD_TIMEOUT: Duration = Duration::from_secs(300);
/// A file that takes longer than this stops counting towards the limit of concurrent loads.
const TURN: Duration = Duration::from_secs(3);
/// How often a file is read again if it may be made from a database or a service, or failed.
const REREAD: Duration = Duration::from_secs(60);

/// Keeps the latest definitions from each Python file, with what they were made from.
pub struct Reader {
    airflow: Arc<Airflow>,
    task_api: TaskApi,
    runtime: Handle,
    /// Limits the concurrent loads to the number of cores.
    turns: Arc<Semaphore>,
    files: BTreeMap<PathBuf, KnownFile>,
    progress_sender: mpsc::Sender<LoadProgress>,
    progress_receiver: mpsc::Receiver<LoadProgress>,
    finished: Arc<Notify>,
    /// How long the first scan waits for the next file that is still being read. Later scans do not wait.
    first_scan_wait: Duration,
}

struct KnownFile {
    /// The file itself comes first, and then all that it read.
    inputs: Vec<Input>,
    secrets_read: Vec<SecretRead>,
    read_again_at: Option<Instant>,
    /// `None` means that the file is no DAG file.
    latest: Option<Arc<PythonFile>>,
    /// The start time and the handle of the load that is under way, if any.
    in_progress: Option<(Time, AbortHandle)>,
}

enum LoadProgress {
    Begun,
    Read { path: PathBuf, began: Time, result: Box<LoadResult> },
}

#[derive(Default)]
struct LoadResult {
    file: Option<PythonFile>,
    inputs: Vec<PathBuf>,
    secrets_read: Vec<SecretRead>,
    /// Whether another load may have another result, even if no input has changed.
    may_change: bool,
}

impl Reader {
    /// Must be called within a Tokio runtime. `finished` is notified whenever a further scan would find something new.
    /// `first_scan_wait` is how long the first scan waits for each next file that is still loading.
    pub fn new(airflow: Arc<Airflow>, task_api: TaskApi, finished: Arc<Notify>, first_scan_wait: Duration) -> Self {
        let turns = Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));
        let runtime = Handle::current();
        let files = BTreeMap::new();
        let (progress_sender, progress_receiver) = mpsc::channel();
        Self { airflow, task_api, runtime, turns, files, progress_sender, progress_receiver, finished, first_scan_wait }
    }

    fn is_current(&self, known: &mut KnownFile) -> bool {
        let inputs = if known.in_progress.is_some() { &mut known.inputs[..1] } else { &mut known.inputs };
        let is_due = known.read_again_at.is_some_and(|at| at <= Instant::now())
            || known.secrets_read.iter().any(|earlier| self.task_api.has_changed(earlier));
        inputs.iter_mut().all(Input::is_unchanged) && (known.in_progress.is_some() || !is_due)
    }

    fn begin(&self, root: &Path, path: &Path, earlier: Option<KnownFile>) -> KnownFile {
        let (input, content) = Input::read(path.to_owned());
        let relative = path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
        let mut known = KnownFile {
            inputs: vec![input],
            secrets_read: Vec::new(),
            read_again_at: None,
            latest: None,
            in_progress: None,
        };
        let content = match content {
            Ok(content) if may_define_dags(path, &content) => content,
            Ok(_) => return known,
            Err(error) => {
                known.latest =
                    Some(Arc::new(convert::broken(relative, &format!("it cannot be read: {}", error.kind()))));
                return known;
            }
        };
        // Until the file has been read, what it defined before stays in force.
        known.latest =
            earlier.and_then(|mut earlier| earlier.latest.take()).or_else(|| Some(convert::pending(&relative)));
        let needs_airflow = imports_airflow(&content);
        let text = String::from_utf8(content).ok().filter(|_| !is_zip(path));
        let source = text.map(|text| text.trim_start_matches('\u{FEFF}').to_owned());
        let file = AirflowFile {
            root: root.to_owned(),
            path: relative,
            source,
            assume_airflow_2: self.airflow.assume_airflow_2,
        };
        let airflow = self.airflow.clone();
        let task_api = self.task_api.recording_reads();
        let turns = self.turns.clone();
        let progress = self.progress_sender.clone();
        let finished = self.finished.clone();
        let path = path.to_owned();
        let began = time::now();
        let task = self.runtime.spawn(async move {
            let turn = turns.acquire().await;
            let result = match Job::start(&airflow, JobKind::Read, &file, json!({})).await {
                Ok(job) => {
                    _ = progress.send(LoadProgress::Begun);
                    let mut loading = std::pin::pin!(read(job, &task_api, file));
                    match tokio::time::timeout(TURN, &mut loading).await {
                        Ok(result) => result,
                        Err(_) => {
                            drop(turn);
                            loading.await
                        }
                    }
                }
                Err(cause) => {
                    let file = needs_airflow.then(|| convert::broken(file.path, &cause.to_string()));
                    LoadResult { file, may_change: needs_airflow, ..LoadResult::default() }
                }
            };
            _ = progress.send(LoadProgress::Read { path, began, result: Box::new(result) });
            finished.notify_one();
        });
        known.in_progress = Some((began, task.abort_handle()));
        known
    }

    fn record(&mut self, progress: LoadProgress) {
        let LoadProgress::Read { path, began, result } = progress else { return };
        let Some(known) = self.files.get_mut(&path) else { return };
        if known.in_progress.take_if(|(latest, _)| *latest == began).is_none() {
            return;
        }
        let LoadResult { file, inputs, secrets_read, may_change } = *result;
        known.inputs.extend(inputs.into_iter().filter(|input| *input != path).map(|input| Input::read(input).0));
        // Python may have read one of the inputs just before it changed.
        let is_stale = known.inputs[1..].iter().any(|input| input.has_changed_since(began));
        known.read_again_at = (is_stale || may_change).then(|| Instant::now() + if is_stale { TURN } else { REREAD });
        known.secrets_read = secrets_read;
        if known.latest.as_deref() != file.as_ref() {
            known.latest = file.map(Arc::new);
        }
    }

    fn wait_for(&mut self, mut unread: BTreeSet<PathBuf>) {
        // Starting the fork server may take longer, and has a limit of its own.
        let mut wait = Duration::MAX;
        while !unread.is_empty()
            && let Ok(progress) = self.progress_receiver.recv_timeout(wait)
        {
            if let LoadProgress::Read { path, .. } = &progress {
                unread.remove(path);
            }
            self.record(progress);
            wait = self.first_scan_wait;
        }
    }
}

impl PythonFiles for Reader {
    fn refresh(&mut self, root: &Path, paths: Vec<PathBuf>, wait: bool) -> (Vec<Arc<PythonFile>>, BTreeSet<PathBuf>) {
        while let Ok(progress) = self.progress_receiver.try_recv() {
            self.record(progress);
        }
        let mut before = std::mem::take(&mut self.files);
        let mut ignores = RegexIgnores::new(root, self.airflow.assume_airflow_2);
        let mut begun = BTreeSet::new();
        for path in paths.into_iter().filter(|path| !ignores.matches(path)) {
            let mut earlier = before.remove(&path);
            let current = earlier.take_if(|known| self.is_current(known));
            let is_new = current.is_none();
            let known = current.unwrap_or_else(|| self.begin(root, &path, earlier));
            if is_new && known.in_progress.is_some() {
                begun.insert(path.clone());
            }
            self.files.insert(path, known);
        }
        if wait {
            self.wait_for(begun);
        }
        let side_files = self.files.values().flat_map(|known| &known.inputs[1..]).map(|input| input.path.clone());
        (self.files.values().filter_map(|known| known.latest.clone()).collect(), side_files.collect())
    }

    fn loading(&self) -> Vec<PathBuf> {
        self.files.iter().filter(|(_, known)| known.in_progress.is_some()).map(|(path, _)| path.clone()).collect()
    }
}

impl Drop for KnownFile {
    fn drop(&mut self) {
        if let Some((_, task)) = &self.in_progress {
            task.abort();
        }
    }
}

async fn read(mut job: Job, task_api: &TaskApi, file: AirflowFile) -> LoadResult {
    let mut uses_a_connection = false;
    let described = tokio::time::timeout(HARD_TIMEOUT, async {
        let mut ending = None;
        loop {
            let report = match job.next_update(task_api, &DebugLog(task_api)).await? {
                JobUpdate::Report(report) => report,
                JobUpdate::Ended(exit) => {
                    let crash = Finished { ending, instances: None, exit }.into_crash();
                    return Err(Error::Crashed(format!("{crash} while it was being loaded")));
                }
            };
            match report {
                Report::Imported {} => {
                    uses_a_connection = task_api.secrets_read().iter().any(|one| one.kind == SecretKind::Connection);
                }
                Report::File(described) => return Ok(described),
                Report::Outcome(outcome) => ending = Some(outcome),
                Report::Instances(_) | Report::Alive(_) | Report::BlockedBy(_) | Report::Fired { .. } => {
                    return Err(misplaced_report());
                }
            }
        }
    });
    let described: Result<FileDescription, Error> = match described.await {
        Ok(described) => described,
        Err(_) => Err(Error::Crashed(format!("it was not loaded within {HARD_TIMEOUT:?}"))),
    };
    let secrets_read = task_api.secrets_read();
    match described {
        Ok(mut described) => LoadResult {
            inputs: std::mem::take(&mut described.inputs),
            may_change: uses_a_connection || described.reaches_out || !described.errors.is_empty(),
            file: convert::file(described, file, &task_api.vault),
            secrets_read,
        },
        Err(cause) => {
            let file = Some(convert::broken(file.path, &task_api.vault.mask(&cause.to_string())));
            LoadResult { file, secrets_read, may_change: true, inputs: Vec::new() }
        }
    }
}
