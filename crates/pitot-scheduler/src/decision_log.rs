//! Logs the engine's decisions. The default level shows only what needs a person's attention; the feed has the rest.

use pitot_model::limits;
use pitot_model::record::FeedItem;
use pitot_model::scheduling::Changes;
use pitot_model::time::Time;

/// The most DAGs of one batch whose catch-up runs are counted and logged, since counting them takes time.
const CATCH_UPS_LOGGED: usize = 10;

/// Logs the catch-ups, alerts, dead letters and run states of a batch that is about to be committed.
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
    for item in &changes.feed {
        match item {
            FeedItem::Alert(alert) => tracing::warn!("{}: {}", alert.title, alert.message),
            FeedItem::DeadLetter(letter) => tracing::warn!("dead letter from {}: {:?}", letter.origin, letter.reason),
            FeedItem::Run(run) => tracing::debug!("run {} of {} is {}", run.run_id, run.dag, run.state),
            FeedItem::Dataset(_) | FeedItem::Task(_) => {}
        }
    }
}
