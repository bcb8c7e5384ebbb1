//! Loads the Python files of the DAG folder, and loads them again when they change. Files are read concurrently and in
//! the background, so that one that hangs holds up no other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use pitot_dags::{IgnoreSyntax, Input, PythonFile, PythonFiles};
use pitot_model::definition::AirflowFile;
use pitot_model::time::{self, Time};
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio::task::AbortHandle;

use crate::cache::{Cache, Entry};
use crate::discovery::{Discovery, imports_airflow, is_zip};
use crate::load::{self, Load, LoadResult, Pool};
use crate::task_api::SecretRead;
use crate::{Airflow, TaskApi, convert};

/// A file that takes longer than this stops counting towards the limit of concurrent loads.
const TURN: Duration = Duration::from_secs(3);
/// If the first scan finds more Python files than this, each process reads several. Every such file is then read again
/// in the background, in a process of its own.
const MANY_FILES: usize = 16;
/// How often a file is read again if it may be made from a database or a service, or failed.
const REREAD: Duration = Duration::from_secs(60);

/// Keeps the latest definitions from each Python file, with what they were made from.
pub struct Reader {
    airflow: Arc<Airflow>,
    task_api: TaskApi,
    runtime: Handle,
    discovery: Discovery,
    cache: Option<Cache>,
    /// Whether the cache may hold entries of files that are gone.
    must_tidy_cache: bool,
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

/// What the loads of one call of `refresh` share.
struct Round {
    is_first_scan: bool,
    pool: Option<Pool>,
}

enum LoadProgress {
    Begun,
    Read { path: PathBuf, began: Time, result: Box<LoadResult> },
}

impl Reader {
    /// Must be called within a Tokio runtime. `finished` is notified whenever a further scan would find something new.
    /// `first_scan_wait` is how long the first scan waits for each next file that is still loading.
    pub fn new(airflow: Arc<Airflow>, task_api: TaskApi, finished: Arc<Notify>, first_scan_wait: Duration) -> Self {
        let runtime = Handle::current();
        let (progress_sender, progress_receiver) = mpsc::channel();
        Self {
            discovery: Discovery::new(airflow.clone(), runtime.clone()),
            airflow,
            task_api,
            runtime,
            cache: None,
            must_tidy_cache: true,
            turns: Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from))),
            files: BTreeMap::new(),
            progress_sender,
            progress_receiver,
            finished,
            first_scan_wait,
        }
    }

    /// Keeps each file's description in `folder`. The first scan takes an unchanged file from there, and the next scan
    /// reads it again, since a file may also depend on the date or on anything else.
    pub fn with_cache(self, folder: PathBuf) -> Self {
        Self { cache: Some(Cache::new(folder, self.task_api.vault.clone())), ..self }
    }

    /// During the first scan, a file that has not changed is never due to be read again.
    fn is_current(&self, known: &mut KnownFile, is_first_scan: bool) -> bool {
        let inputs = if known.in_progress.is_some() { &mut known.inputs[..1] } else { &mut known.inputs };
        let is_due = known.read_again_at.is_some_and(|at| at <= Instant::now() && !is_first_scan)
            || known.secrets_read.iter().any(|earlier| self.task_api.has_changed(earlier));
        inputs.iter_mut().all(Input::is_unchanged) && (known.in_progress.is_some() || !is_due)
    }

    /// Returns what the file defined before the restart, if nothing that it was made from has changed since.
    fn recall(&mut self, path: &Path, file: &AirflowFile) -> Option<KnownFile> {
        let entry = self.cache.as_ref()?.get(&self.discovery.identity()?, path)?;
        let unchanged = |(path, hash): (PathBuf, u64)| Some(Input::read(path).0).filter(|it| it.content_hash() == hash);
        let inputs = entry.inputs.into_iter().map(unchanged).collect::<Option<Vec<Input>>>()?;
        // Looking the secrets up through this handle makes it mask the short ones too.
        let task_api = self.task_api.recording_reads();
        if !entry.secrets_read.iter().all(|earlier| task_api.is_known_to_be_unchanged(earlier)) {
            return None;
        }
        let described = serde_json::from_value(entry.description).ok()?;
        let latest = load::definitions(described, file.clone(), &self.airflow.setup, &task_api).map(Arc::new);
        self.finished.notify_one();
        let read_again_at = Some(Instant::now());
        Some(KnownFile { inputs, secrets_read: entry.secrets_read, read_again_at, latest, in_progress: None })
    }

    fn begin(&mut self, root: &Path, path: &Path, earlier: Option<KnownFile>, round: &Round) -> KnownFile {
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
            Ok(content) => content,
            Err(error) => {
                known.latest =
                    Some(Arc::new(convert::broken(relative, &format!("it cannot be read: {}", error.kind()))));
                return known;
            }
        };
        if !self.discovery.may_define_dags(path, &content) {
            return known;
        }
        // Until the file has been read, what it defined before stays in force.
        known.latest =
            earlier.and_then(|mut earlier| earlier.latest.take()).or_else(|| Some(PythonFile::loading(&relative)));
        let needs_airflow = imports_airflow(&content);
        let text = String::from_utf8(content).ok().filter(|_| !is_zip(path));
        let source = text.map(|text| text.trim_start_matches('\u{FEFF}').to_owned());
        let assume_airflow_2 = self.discovery.assumes_airflow_2();
        let file = AirflowFile { path: relative, source, assume_airflow_2 };
        if round.is_first_scan
            && let Some(recalled) = self.recall(path, &file)
        {
            return recalled;
        }
        known.in_progress = Some(self.spawn_load(path, file, needs_airflow, round.pool.clone()));
        known
    }

    fn spawn_load(
        &self,
        path: &Path,
        file: AirflowFile,
        needs_airflow: bool,
        pool: Option<Pool>,
    ) -> (Time, AbortHandle) {
        let airflow = self.airflow.clone();
        let task_api = self.task_api.recording_reads();
        let turns = self.turns.clone();
        let progress = self.progress_sender.clone();
        let finished = self.finished.clone();
        let path = path.to_owned();
        let began = time::now();
        let task = self.runtime.spawn(async move {
            let turn = turns.acquire().await;
            let result = match Load::start(&airflow, &file, pool).await {
                Ok(load) => {
                    _ = progress.send(LoadProgress::Begun);
                    let mut loading = std::pin::pin!(load.finish(&airflow, &task_api, file));
                    match tokio::time::timeout(TURN, &mut loading).await {
                        Ok(result) => result,
                        Err(_) => {
                            drop(turn);
                            loading.await
                        }
                    }
                }
                Err(cause) => LoadResult::not_started(file, &cause, needs_airflow),
            };
            _ = progress.send(LoadProgress::Read { path, began, result: Box::new(result) });
            finished.notify_one();
        });
        (began, task.abort_handle())
    }

    fn record(&mut self, progress: LoadProgress) {
        let LoadProgress::Read { path, began, result } = progress else { return };
        let Some(known) = self.files.get_mut(&path) else { return };
        if known.in_progress.take_if(|(latest, _)| *latest == began).is_none() {
            return;
        }
        let LoadResult { file, description, inputs, secrets_read, may_change, is_provisional } = *result;
        known.inputs.extend(inputs.into_iter().filter(|input| *input != path).map(|input| Input::read(input).0));
        // Python may have read one of the inputs just before it changed.
        let is_stale = known.inputs[1..].iter().any(|input| input.has_changed_since(began));
        let pause = if is_stale || is_provisional { Some(TURN) } else { may_change.then_some(REREAD) };
        known.read_again_at = pause.map(|pause| Instant::now() + pause);
        known.secrets_read = secrets_read;
        if known.latest.as_deref() != file.as_ref() {
            known.latest = file.map(Arc::new);
        }
        let Some(description) = description else { return };
        self.discovery.note_that_python_works();
        if let Some(cache) = self.cache.as_ref().filter(|_| !is_stale)
            && let Some(python) = self.discovery.identity()
        {
            let inputs = known.inputs.iter().map(|input| (input.path.clone(), input.content_hash())).collect();
            let entry = Entry { inputs, secrets_read: known.secrets_read.clone(), description };
            if let Err(error) = cache.put(&python, &path, &entry) {
                tracing::debug!("{} is not kept for the next start: {error}", path.display());
            }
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
        let mut begun = BTreeSet::new();
        let round = Round { is_first_scan: wait, pool: (wait && paths.len() > MANY_FILES).then(Pool::default) };
        for path in paths {
            let mut earlier = before.remove(&path);
            let current = earlier.take_if(|known| self.is_current(known, wait));
            let is_new = current.is_none();
            let known = current.unwrap_or_else(|| self.begin(root, &path, earlier, &round));
            if is_new && known.in_progress.is_some() {
                begun.insert(path.clone());
            }
            self.files.insert(path, known);
        }
        self.must_tidy_cache |= !before.is_empty();
        if wait {
            self.wait_for(begun);
        } else if let Some(cache) = &self.cache
            && std::mem::take(&mut self.must_tidy_cache)
        {
            cache.keep_only(self.files.keys());
        }
        let side_files = self.files.values().flat_map(|known| &known.inputs[1..]).map(|input| input.path.clone());
        (self.files.values().filter_map(|known| known.latest.clone()).collect(), side_files.collect())
    }

    fn loading(&self) -> Vec<PathBuf> {
        self.files.iter().filter(|(_, known)| known.in_progress.is_some()).map(|(path, _)| path.clone()).collect()
    }

    fn restart_loads(&mut self, with_failed: bool) {
        let has_failed = |known: &KnownFile| known.latest.as_ref().is_some_and(|latest| latest.file.broken);
        self.files.retain(|_, known| known.in_progress.is_none() && !(with_failed && has_failed(known)));
    }

    fn ignore_syntax(&mut self) -> IgnoreSyntax {
        self.discovery.ignore_syntax()
    }
}

impl Drop for KnownFile {
    fn drop(&mut self) {
        if let Some((_, task)) = &self.in_progress {
            task.abort();
        }
    }
}
