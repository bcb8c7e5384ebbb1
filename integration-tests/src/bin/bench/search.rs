//! Searches of a listing, each followed to the listing's end.

use std::time::{Duration, Instant};

use futures::future::join_all;
use pitot_integration_tests::{Pitot, percent_encode};

use crate::measure::{percentile, report};

/// The target for a listing of a million items.
pub const TARGET_MS: f64 = 50.0;
const LATER_SEARCHES: usize = 5;

/// Returns how many items of `listing`, such as `events`, have `text`.
async fn count_matches(pitot: &Pitot, listing: &str, text: &str) -> usize {
    let first_page = format!("/api/v1/{listing}?q={}", percent_encode(text));
    let mut path = first_page.clone();
    let mut matches = 0;
    loop {
        let page = pitot.get(&path).await.success().body;
        matches += page["items"].as_array().expect("a page has items").len();
        let Some(cursor) = page["next"].as_str() else { return matches };
        path = format!("{first_page}&cursor={}", percent_encode(cursor));
    }
}

/// Has each of `clients` search the events without pause, for texts that are not there.
pub async fn repeatedly(pitot: &Pitot, clients: usize, window: Duration) {
    let began = Instant::now();
    let client = move |_: usize| async move {
        while began.elapsed() < window {
            let text = format!("nowhere-{}", fastrand::u32(..));
            assert_eq!(count_matches(pitot, "events", &text).await, 0);
        }
    };
    join_all((0..clients).map(client)).await;
}

/// Reports how long searches take. `text(n)` must be in one item for each `n` below `count`, and in none for the others.
/// Every search has a text of its own, so that no earlier answer serves again.
pub async fn measure(
    pitot: &Pitot,
    work: &str,
    listing: &str,
    count: usize,
    text: impl Fn(usize) -> String,
    target_ms: Option<f64>,
) {
    for (what, first_number, matches) in [("is not there", count, 0), ("is there once", count / 2, 1)] {
        let mut times = Vec::new();
        for number in first_number..=first_number + LATER_SEARCHES {
            let began = Instant::now();
            assert_eq!(count_matches(pitot, listing, &text(number)).await, matches, "{}", text(number));
            times.push(1e3 * began.elapsed().as_secs_f64());
        }
        let work = format!("{work}: a search for a text that {what}");
        report(&format!("{work}, the first"), times[0], "ms", target_ms);
        report(&format!("{work}, median of later ones"), percentile(&mut times[1..], 50), "ms", target_ms);
    }
}
