//! Turns each change of a single value into an event, for the watches of a query's first row and of a URL.

use pitot_connect::Fault;
use pitot_model::definition::Existing;
use pitot_model::text::note;
use pitot_model::{JsonMap, digest};

use super::watch_memory::{Finding, Identity, WatchMemory};
use super::watcher::{RoundReport, Watcher};

/// The name of the note that holds how many changes there have been, and the digest of the latest value.
const LATEST: &str = "value";

/// What one round found.
pub enum Sample {
    Present {
        /// The text that is compared with the previous round's.
        value: String,
        /// The text in which the `partition` pattern is sought.
        label: String,
        extra: JsonMap,
    },
    /// There is no value, and the text says what there is instead. This is no change, but the first value ever is one.
    Absent(String),
}

/// Compares `sample` with the remembered value, and emits an event if it has changed.
pub async fn compare(watcher: &Watcher, watch_memory: &WatchMemory<'_>, sample: Sample) -> Result<RoundReport, Fault> {
    let latest = watch_memory.recall(LATEST).await?;
    let (value, label, extra) = match sample {
        Sample::Present { value, label, extra } => (value, label, extra),
        Sample::Absent(seen) => {
            watch_memory
                .record(Vec::new(), Vec::from_iter(latest.is_none().then(|| (LATEST.to_owned(), "0:".to_owned()))))
                .await;
            return Ok(RoundReport { seen, trouble: None, requests: 1, unreadable: None });
        }
    };
    let (changes, known) = latest.as_deref().and_then(|latest| latest.split_once(':')).unwrap_or_default();
    let fingerprint = digest([value.as_str()]);
    // The count makes a value that comes back a new event.
    let count = changes.parse().unwrap_or(0u64) + u64::from(known != fingerprint);
    let version = format!("{count}:{fingerprint}");
    let mut compared =
        watch_memory.compare(vec![()], |()| Identity { key: LATEST.to_owned(), version: version.clone() }).await?;
    if let Some(unknown) = compared.unknown.pop() {
        let silent = latest.is_none() && watcher.watch.existing == Existing::Skip;
        let finding = Finding { identity: unknown.identity, silent, label, extra: Ok(extra) };
        compared.rejected = watch_memory.record(vec![finding], vec![(LATEST.to_owned(), version)]).await;
    }
    let trouble =
        compared.rejected.pop().map(|_| "the value gave no event (see `pitot events dead-letters`)".to_owned());
    let shown: String = watcher.services.clients.vault().mask(&value).chars().take(200).collect();
    Ok(RoundReport { seen: note(&shown).into(), trouble, requests: 1, unreadable: None })
}
