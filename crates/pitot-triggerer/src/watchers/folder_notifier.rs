//! The operating system's notifications of changes in watched folders. All watchers share one subscription, since the
//! system allows few.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use notify::event::{AccessKind, AccessMode, CreateKind, ModifyKind};
use notify::{EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc;

use crate::lock;

const BUFFERED: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// The file was written to, and its writer still has it open.
    Written,
    /// The file was closed after writing, or moved into place.
    Finished,
    Other,
}

/// A change, with its path below the folder that is followed.
pub type Changes = mpsc::Receiver<(Change, PathBuf)>;
type Listeners = HashMap<PathBuf, Vec<mpsc::Sender<(Change, PathBuf)>>>;

#[derive(Default)]
pub struct FolderNotifier {
    source: Mutex<Option<RecommendedWatcher>>,
    /// Whether each folder is followed all the way down.
    depths: Mutex<HashMap<PathBuf, bool>>,
    listeners: Arc<Mutex<Listeners>>,
}

impl FolderNotifier {
    /// Subscribes to a folder's changes, and blocks while it does. Returns `None` if the folder does not exist or
    /// cannot be followed, which leaves it to polling.
    pub fn follow(&self, folder: &Path, all_the_way_down: bool) -> Option<Changes> {
        let folder = folder.canonicalize().ok()?;
        let mut source = lock(&self.source);
        if source.is_none() {
            let listeners = self.listeners.clone();
            let kinds = notify::Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
            let handler = move |event: notify::Result<_>| {
                if let Ok(event) = event {
                    pass_on(&listeners, event);
                }
            };
            *source = RecommendedWatcher::new(handler, kinds).ok();
        }
        let deep = *lock(&self.depths)
            .entry(folder.clone())
            .and_modify(|deep| *deep |= all_the_way_down)
            .or_insert(all_the_way_down);
        source
            .as_mut()?
            .watch(&folder, if deep { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive })
            .ok()?;
        let (sender, changes) = mpsc::channel(BUFFERED);
        let mut listeners = lock(&self.listeners);
        let of_folder = listeners.entry(folder).or_default();
        of_folder.retain(|listener| !listener.is_closed());
        of_folder.push(sender);
        Some(changes)
    }
}

fn pass_on(listeners: &Mutex<Listeners>, event: notify::Event) {
    let change = match event.kind {
        EventKind::Modify(ModifyKind::Data(_)) => Change::Written,
        EventKind::Access(AccessKind::Close(AccessMode::Write)) | EventKind::Modify(ModifyKind::Name(_)) => {
            Change::Finished
        }
        EventKind::Create(CreateKind::File | CreateKind::Folder) | EventKind::Modify(_) | EventKind::Remove(_) => {
            Change::Other
        }
        _ => return,
    };
    let listeners = lock(listeners);
    for path in &event.paths {
        for folder in path.ancestors() {
            let below = path.strip_prefix(folder).unwrap_or(path);
            // A watcher that is too far behind finds the rest when it polls.
            for listener in listeners.get(folder).into_iter().flatten() {
                _ = listener.try_send((change, below.to_owned()));
            }
        }
    }
}
