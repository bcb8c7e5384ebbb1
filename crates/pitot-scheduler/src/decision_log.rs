//! What the scheduler logs of its decisions. By default that is only what needs a person; the feed has the rest.

use pitot_model::limits;
use pitot_model::record::FeedItem;
use pitot_model::scheduling::Changes;
use pitot_model::time::Time;

/// Counting a DAG's owed runs takes time, so only so many DAGs of a batch are counted.
const CATCH_UPS_LOGGED: usize = 10;

pub fn log(changes: &Changes, now: Time) {
    for (_, dag) in changes.versions.iter().filter(|(_, dag)| dag.catchup).take(CATCH_UPS_LOGGED) {
        let record = changes.dags.iter().find(|record| record.id == dag.id);
        let owed =
            record.zip(dag.timetable.as_ref()).map_or(0, |(record, timetable)| record.ticks_owed(timetable, true, now));
        if owed > 1 {
            let id = &dag.id;
            let or_more = if owed == limits::BACKFILL_RUNS { " or more" } else { "" };
            tracing::info!("{id} has {owed} runs{or_more} to catch up on; `pitot dags cancel {id}` gives them up");
        }
    }
    for news in &changes.feed {
        match news {
            FeedItem::Alert(alert) => tracing::warn!("{}: {}", alert.title, alert.message),
            FeedItem::DeadLetter(letter) => tracing::warn!("dead letter from {}: {:?}", letter.origin, letter.reason),
            FeedItem::Run(run) => tracing::debug!("run {} of {} is {}", run.run_id, run.dag, run.state),
            FeedItem::Dataset(_) | FeedItem::Task(_) => {}
        }
    }
}
