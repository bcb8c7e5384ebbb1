//! Keeps the Python files of the DAG folder read. Files are read side by side and in the background, so that one that
//! hangs holds up no other.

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

use crate::convert::{self, Described};
use crate::discovery::{OldIgnores, imports_airflow, is_zip, may_define_dags};
use crate::job::{DebugLog, Job};
use crate::task_api::Consulted;
use crate::{Airflow, TaskApi, task};

/// Airflow gives up on a file after 30 s, with a traceback. This is for one that does not let it.
const HARD_TIMEOUT: Duration = Duration::from_secs(300);
/// A file that takes longer gives its turn to the next.
const TURN: Duration = Duration::from_secs(3);
/// How often a file is read again if it may be made from a database or a service, or failed.
const REREAD: Duration = Duration::from_secs(60);

pub struct Reader {
    airflow: Arc<Airflow>,
    task_api: TaskApi,
    runtime: Handle,
    turns: Arc<Semaphore>,
    files: BTreeMap<PathBuf, Known>,
    news: (mpsc::Sender<LoadProgress>, mpsc::Receiver<LoadProgress>),
    finished: Arc<Notify>,
    /// How long the first scan waits for the next file that is still being read. Later scans do not wait.
    patience: Duration,
}

struct Known {
    /// The file itself, and then all that it read.
    inputs: Vec<Input>,
    consulted: Vec<Consulted>,
    read_again_at: Option<Instant>,
    /// `None` if it is no DAG file.
    latest: Option<Arc<PythonFile>>,
    reading: Option<(Time, AbortHandle)>,
}

enum LoadProgress {
    Begun,
    Read { path: PathBuf, began: Time, reading: Box<Reading> },
}

#[derive(Default)]
struct Reading {
    file: Option<PythonFile>,
    inputs: Vec<PathBuf>,
    consulted: Vec<Consulted>,
    may_change: bool,
}

impl Reader {
    /// Must be made within a runtime. `finished` is woken whenever a further scan would find something new.
    pub fn new(airflow: Arc<Airflow>, task_api: TaskApi, finished: Arc<Notify>, patience: Duration) -> Self {
        let turns = Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));
        let runtime = Handle::current();
        let files = BTreeMap::new();
        let news = mpsc::channel();
        Self { airflow, task_api, runtime, turns, files, news, finished, patience }
    }

    fn is_current(&self, known: &mut Known) -> bool {
        let inputs = if known.reading.is_some() { &mut known.inputs[..1] } else { &mut known.inputs };
        let is_due = known.read_again_at.is_some_and(|at| at <= Instant::now())
            || known.consulted.iter().any(|earlier| self.task_api.has_changed(earlier));
        inputs.iter_mut().all(Input::is_unchanged) && (known.reading.is_some() || !is_due)
    }

    fn begin(&self, root: &Path, path: &Path, earlier: Option<Known>) -> Known {
        let (input, content) = Input::read(path.to_owned());
        let relative = path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned();
        let mut known =
            Known { inputs: vec![input], consulted: Vec::new(), read_again_at: None, latest: None, reading: None };
        let content = match content {
            Ok(content) if may_define_dags(path, &content) => content,
            Ok(_) => return known,
            Err(error) => {
                known.latest =
                    Some(Arc::new(convert::broken(relative, &format!("it cannot be read: {}", error.kind()))));
                return known;
            }
        };
        // Until it has been read, what it defined before stays in force.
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
        let task_api = self.task_api.noting();
        let turns = self.turns.clone();
        let news = self.news.0.clone();
        let finished = self.finished.clone();
        let path = path.to_owned();
        let began = time::now();
        let task = self.runtime.spawn(async move {
            let turn = turns.acquire().await;
            let reading = match Job::start(&airflow, "read", &file, json!({})).await {
                Ok(job) => {
                    _ = news.send(LoadProgress::Begun);
                    let mut reading = std::pin::pin!(read(job, &task_api, file));
                    match tokio::time::timeout(TURN, &mut reading).await {
                        Ok(reading) => reading,
                        Err(_) => (drop(turn), reading.await).1,
                    }
                }
                Err(cause) => {
                    let file = needs_airflow.then(|| convert::broken(file.path, &cause));
                    Reading { file, may_change: needs_airflow, ..Reading::default() }
                }
            };
            _ = news.send(LoadProgress::Read { path, began, reading: Box::new(reading) });
            finished.notify_one();
        });
        known.reading = Some((began, task.abort_handle()));
        known
    }

    fn take(&mut self, news: LoadProgress) {
        let LoadProgress::Read { path, began, reading } = news else { return };
        let Some(known) = self.files.get_mut(&path) else { return };
        if known.reading.take_if(|(latest, _)| *latest == began).is_none() {
            return;
        }
        let Reading { file, inputs, consulted, may_change } = *reading;
        known.inputs.extend(inputs.into_iter().filter(|input| *input != path).map(|input| Input::read(input).0));
        // Python may have read one of those just before it changed.
        let is_stale = known.inputs[1..].iter().any(|input| input.has_changed_since(began));
        known.read_again_at = (is_stale || may_change).then(|| Instant::now() + if is_stale { TURN } else { REREAD });
        known.consulted = consulted;
        if known.latest.as_deref() != file.as_ref() {
            known.latest = file.map(Arc::new);
        }
    }

    fn wait_for(&mut self, mut unread: BTreeSet<PathBuf>) {
        // Starting the fork server may take longer, and has a limit of its own.
        let mut wait = Duration::MAX;
        while !unread.is_empty()
            && let Ok(news) = self.news.1.recv_timeout(wait)
        {
            if let LoadProgress::Read { path, .. } = &news {
                unread.remove(path);
            }
            self.take(news);
            wait = self.patience;
        }
    }
}

impl PythonFiles for Reader {
    fn refresh(&mut self, root: &Path, paths: Vec<PathBuf>, wait: bool) -> (Vec<Arc<PythonFile>>, BTreeSet<PathBuf>) {
        while let Ok(news) = self.news.1.try_recv() {
            self.take(news);
        }
        let mut before = std::mem::take(&mut self.files);
        let mut ignores = OldIgnores::new(root, self.airflow.assume_airflow_2);
        let mut begun = BTreeSet::new();
        for path in paths.into_iter().filter(|path| !ignores.cover(path)) {
            let mut earlier = before.remove(&path);
            let current = earlier.take_if(|known| self.is_current(known));
            let is_new = current.is_none();
            let known = current.unwrap_or_else(|| self.begin(root, &path, earlier));
            if is_new && known.reading.is_some() {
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
        self.files.iter().filter(|(_, known)| known.reading.is_some()).map(|(path, _)| path.clone()).collect()
    }
}

impl Drop for Known {
    fn drop(&mut self) {
        self.reading.iter().for_each(|(_, task)| task.abort());
    }
}

async fn read(mut job: Job, task_api: &TaskApi, file: AirflowFile) -> Reading {
    let mut uses_a_connection = false;
    let described = tokio::time::timeout(HARD_TIMEOUT, async {
        let mut reports = json!({});
        loop {
            match job.next_report(task_api, &DebugLog(task_api)).await? {
                Ok(report) if report.get("loading").is_some() => {
                    uses_a_connection = task_api.consulted().iter().any(|one| one.kind == SecretKind::Connection);
                }
                Ok(mut report) if report.get("file").is_some() => {
                    return serde_json::from_value::<Described>(report["file"].take())
                        .map_err(|error| error.to_string());
                }
                Ok(report) => reports = report,
                Err(exit) => return Err(format!("{} while it was being loaded", task::cause(&reports, &exit))),
            }
        }
    });
    let described = described.await.unwrap_or_else(|_| Err(format!("it was not loaded within {HARD_TIMEOUT:?}")));
    let consulted = task_api.consulted();
    match described {
        Ok(mut described) => Reading {
            inputs: std::mem::take(&mut described.inputs),
            may_change: uses_a_connection || described.reaches_out || !described.errors.is_empty(),
            file: convert::file(described, file, &task_api.vault),
            consulted,
        },
        Err(cause) => {
            let file = Some(convert::broken(file.path, &task_api.vault.mask(&cause)));
            Reading { file, consulted, may_change: true, inputs: Vec::new() }
        }
    }
}
