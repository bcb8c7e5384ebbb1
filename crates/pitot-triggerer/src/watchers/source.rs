//! The trait that each kind of watch implements.

use futures::future::BoxFuture;
use pitot_model::record::ObjectNotification;

use super::sqs::QueueKey;
use super::watch_memory::WatchMemory;
use super::watcher::Watcher;

/// A kind of thing that can be watched. A value holds the settings of one dataset's watch.
pub trait WatchedSource: Send + Sync {
    /// Watches until the future is dropped, and must never return.
    ///
    /// It names what it watches with [`Watcher::seeks`], turns what it finds into events with [`WatchMemory::compare`]
    /// and [`WatchMemory::record`], and reports each round to the watcher. [`Watcher::poll`] is the usual loop.
    fn watch<'a>(&'a self, watcher: &'a Watcher, watch_memory: WatchMemory<'a>) -> BoxFuture<'a, ()>;

    /// Returns whether a finding's label is the event's partition when the watch has no `partition` pattern.
    fn label_is_partition(&self) -> bool {
        false
    }

    /// Receives all bucket notifications, including those for other watches. It must not block.
    fn on_notifications(&self, _notifications: &[ObjectNotification]) {}

    /// Returns the SQS queue that must be read for this watch to get its notifications.
    fn queue(&self) -> Option<QueueKey> {
        None
    }
}
