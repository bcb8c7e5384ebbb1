//! What the engine is told.

use pitot_model::record::Event;
use pitot_model::scheduling::{Answer, Definitions, Report};
use pitot_model::time::Time;

#[derive(Clone, Debug)]
pub enum Input {
    Definitions(Definitions),
    /// The next event in the store's order.
    Event(Event),
    Report(Report),
    Answer(Answer),
    /// The silence of this node's worker, or with `None` of any worker, is no sign of its death.
    ExtendWorkerLeases {
        node: Option<String>,
    },
    /// Fires the timers that are due by `through`. While stored events are unread, that must be no later than the
    /// last one read, so that a timer never overtakes an event that came before it.
    FireTimers {
        through: Time,
    },
}
