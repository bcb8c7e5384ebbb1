//! The inputs that the engine takes.

use pitot_model::record::Event;
use pitot_model::scheduling::{Answer, Definitions, Report};
use pitot_model::time::Time;

/// Something that has happened, for [`crate::Engine::handle`]. Commands go through [`crate::Engine::command`] instead,
/// because they have replies.
#[derive(Clone, Debug)]
pub enum Input {
    /// All that the DAG folder now defines. A DAG that it lacks counts as removed, unless its file is broken.
    Definitions(Definitions),
    /// The next event in the store's order.
    Event(Event),
    /// A message from a worker or the triggerer. It may come late, or twice.
    Report(Report),
    /// The store's answer to a question of the last batch.
    Answer(Answer),
    /// Renews workers' leases without a heartbeat, when their silence is no sign that they have died.
    ExtendWorkerLeases {
        /// The node whose worker is meant. `None` means every worker.
        node: Option<String>,
    },
    /// Fires the timers that are due, or the first of them if they are many.
    FireTimers {
        /// Timers due by this time fire. While stored events are unread, it must be no later than the last event
        /// read, so that a timer never overtakes an event that came before it.
        through: Time,
    },
}
