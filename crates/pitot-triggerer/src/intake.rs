//! Keeps the pollers' waits in step with the store's deferred tasks.

use std::collections::HashSet;
use std::sync::Arc;

use pitot_bus::{Notice, Outage};
use pitot_core::record::{Attempt, Outcome, TaskContext, TaskState};

use crate::Services;
use crate::resolver::{Resolution, Resolver};
use crate::sensors::Sensors;

const RUNS_PER_READ: usize = 128;
const READING: &str = "read waits from the store";

pub async fn follow(services: Arc<Services>, sensors: Arc<Sensors>, resolver: Resolver) {
    let mut notices = services.bus.notices();
    let mut notice = Notice::Resync;
    loop {
        match notice {
            Notice::Resync => {
                notices.skip_arrived();
                resync(&services, &sensors, &resolver).await;
            }
            Notice::WaitsBegun(attempts) => {
                let contexts =
                    Outage::outlast(READING, || services.store.task_contexts(&attempts, TaskState::Deferred)).await;
                add(&sensors, &resolver, contexts);
            }
            Notice::WaitsEnded(attempts) => sensors.all().iter().for_each(|waits| waits.remove(&attempts)),
            _ => {}
        }
        notice = notices.next().await;
    }
}

/// Takes the same path at a start as after lost notices. Waits that are known already keep what they have seen.
async fn resync(services: &Services, sensors: &Sensors, resolver: &Resolver) {
    let mut unconfirmed: HashSet<Attempt> = sensors.all().iter().flat_map(|waits| waits.attempts()).collect();
    let mut after = Some(0);
    while let Some(run) = after {
        let (mut contexts, last) = Outage::outlast(READING, || services.store.deferred(run, RUNS_PER_READ)).await;
        contexts.retain(|(attempt, _)| !unconfirmed.remove(attempt));
        add(sensors, resolver, contexts);
        after = last;
    }
    let ended = Vec::from_iter(unconfirmed);
    sensors.all().iter().for_each(|waits| waits.remove(&ended));
}

fn add(sensors: &Sensors, resolver: &Resolver, contexts: Vec<(Attempt, TaskContext)>) {
    for (attempt, context) in contexts {
        if let Err(fault) = sensors.add(attempt, &context) {
            resolver.resolve([Resolution { attempt, outcome: Outcome::failed(fault), has_templated_outlets: false }]);
        }
    }
}
