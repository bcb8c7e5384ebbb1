//! Sends the feed to NATS subscribers, from where the last relay stopped.

use std::time::{Duration, Instant};

use pitot_bus::nats::Nats;
use pitot_bus::{Bus, Notice, Outage};
use pitot_store::{Store, Term};
use tokio_util::sync::CancellationToken;

/// How long a stopping scheduler lets the relay finish.
pub const LAST_WORDS: Duration = Duration::from_secs(2);
/// The position is stored this often at most. After a crash, the stream's last message gives the rest.
const CHECKPOINT: Duration = Duration::from_secs(1);

type Failure = Box<dyn std::error::Error + Send + Sync>;

pub async fn run(store: Store, bus: Bus, term: Term, stop: CancellationToken) {
    let Some(nats) = bus.nats() else { return };
    let mut outage = Outage::of("send events to NATS subscribers");
    let mut position = None;
    while let Err(error) = relay(&store, &bus, nats, term, &mut position, &mut outage, &stop).await {
        if stop.run_until_cancelled(outage.pause(error)).await.is_none() {
            return;
        }
    }
}

async fn relay(
    store: &Store,
    bus: &Bus,
    nats: &Nats,
    term: Term,
    position: &mut Option<u64>,
    outage: &mut Outage,
    stop: &CancellationToken,
) -> Result<(), Failure> {
    let mut notices = bus.notices();
    let (mut stored, mut stored_at) = (store.relayed().await?, Instant::now());
    let position = match position {
        Some(position) => position,
        None => {
            // A store that was restored from a backup is behind the stream, and must not skip what it writes next.
            let in_stream = nats.last_relayed(store.installation()).await.unwrap_or(0).min(store.feed_end().await?);
            position.insert(stored.max(in_stream))
        }
    };
    loop {
        notices.skip_arrived();
        let stopping = stop.is_cancelled();
        let entries = store.feed_after(*position).await?;
        if let Some(last) = entries.last() {
            nats.relay(&entries, store.installation()).await?;
            *position = last.position;
            outage.end();
        }
        if *position > stored && (stopping || stored_at.elapsed() >= CHECKPOINT) {
            store.set_relayed(term, *position).await?;
            (stored, stored_at) = (*position, Instant::now());
        }
        if entries.is_empty() {
            if stopping {
                return Ok(());
            }
            tokio::select! {
                () = notices.until(|notice| *notice == Notice::FeedGrew) => {}
                () = tokio::time::sleep(CHECKPOINT), if *position > stored => {}
                () = stop.cancelled() => {}
            }
        }
    }
}
