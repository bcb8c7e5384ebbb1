//! The events that one run has claimed, as its templates see them.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::Event;
use crate::{DatasetName, Shared};

/// A run's events, in the store's order.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RunEvents {
    events: Vec<Event>,
    #[serde(skip)]
    positions: OnceLock<HashMap<DatasetName, Arc<[usize]>>>,
}

impl RunEvents {
    /// Returns the positions of each dataset's events, in rising order. They are worked out at the first call.
    pub fn positions_by_dataset(&self) -> &HashMap<DatasetName, Arc<[usize]>> {
        self.positions.get_or_init(|| {
            let mut positions = HashMap::<DatasetName, Vec<usize>>::new();
            for (position, event) in self.events.iter().enumerate() {
                positions.entry(event.body.dataset.clone()).or_default().push(position);
            }
            positions.into_iter().map(|(dataset, found)| (dataset, Arc::from(found))).collect()
        })
    }
}

impl Deref for RunEvents {
    type Target = [Event];

    fn deref(&self) -> &[Event] {
        &self.events
    }
}

impl FromIterator<Event> for Shared<RunEvents> {
    fn from_iter<I: IntoIterator<Item = Event>>(events: I) -> Self {
        Self::from(RunEvents { events: Vec::from_iter(events), positions: OnceLock::new() })
    }
}
