//! Sends the feed to NATS subscribers, from where the last relay stopped.

use std::time::{Duration, Instant};

use pitot_bus::nats::{Nats, Tail};
use pitot_bus::{Bus, Notice, Outage};
use pitot_store::{Store, Term};
use tokio_util::sync::CancellationToken;

/// How long a stopping scheduler lets the relay finish.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
/// The relay's position in the feed is stored at most this often. After a crash, the stream's last message shows how
/// much further the relay had got.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Relays the feed until `stop`, and tries again after each failure. Without NATS, it returns at once.
pub async fn run(store: Store, bus: Bus, term: Term, stop: CancellationToken) {
    let Some(nats) = bus.nats() else { return };
    let mut outage = Outage::of("send events to NATS subscribers");
    let mut known = None;
    while let Err(error) = relay(&store, &bus, nats, term, &mut known, &mut outage, &stop).await {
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
    known: &mut Option<Tail>,
    outage: &mut Outage,
    stop: &CancellationToken,
) -> Result<(), Failure> {
    let mut notices = bus.notices();
    let mut stored = store.relayed().await?;
    let mut stored_at = Instant::now();
    let tail = known.insert(find_tail(store, nats, *known, stored).await?);
    loop {
        notices.skip_arrived();
        let stopping = stop.is_cancelled();
        let entries = store.feed_after(tail.position).await?;
        if !entries.is_empty() {
            nats.relay(tail, &entries).await?;
            outage.end();
        }
        if tail.position > stored && (stopping || stored_at.elapsed() >= CHECKPOINT_INTERVAL) {
            store.set_relayed(term, tail.position).await?;
            stored = tail.position;
            stored_at = Instant::now();
            outage.end();
        }
        if entries.is_empty() {
            if stopping {
                return Ok(());
            }
            tokio::select! {
                () = notices.until(|notice| *notice == Notice::FeedGrew) => {}
                () = tokio::time::sleep(CHECKPOINT_INTERVAL), if tail.position > stored => {}
                () = stop.cancelled() => {}
            }
        }
    }
}

/// Finds where relaying must resume. The stream's contents count for more than the `known` and `stored` positions,
/// since the stream may have taken entries without acknowledging them, or lost some that it acknowledged.
async fn find_tail(store: &Store, nats: &Nats, known: Option<Tail>, stored: u64) -> Result<Tail, Failure> {
    let sequence = nats.last_sequence().await?;
    if let Some(known) = known.filter(|known| known.sequence <= sequence)
        && position_at(store, nats, known.sequence + 1).await? != Some(known.position + 1)
    {
        // The next entry did not arrive, or another client's message took its place.
        return Ok(Tail { sequence, ..known });
    }
    let sent = known.map_or(stored, |known| known.position);
    Ok(Tail { sequence, position: position_at(store, nats, sequence).await?.unwrap_or(sent) })
}

/// Returns the feed position of the stream's message at `sequence`, or `None` if that is no entry of this store's feed.
async fn position_at(store: &Store, nats: &Nats, sequence: u64) -> Result<Option<u64>, Failure> {
    let Some(relayed) = nats.relayed_at(sequence).await? else { return Ok(None) };
    let entries = store.feed_after(relayed.position.saturating_sub(1)).await?;
    Ok(entries.first().filter(|entry| nats.is_copy_of(&relayed, entry)).map(|entry| entry.position))
}
