//! Checks Pitot's promises, through its public API and the traces that tasks left.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use futures::StreamExt;
use serde_json::{Value, json};

use super::load::Sent;
use super::stack::{Stack, WAIT_LIMIT, WATCHERS};
use crate::{Api, eventually_ok};

#[derive(Debug, Default)]
pub struct Verdict {
    /// Events that Pitot acknowledged, and watched objects.
    pub acknowledged: usize,
    pub runs: usize,
    /// Tasks that ran more than one try, since their worker was lost.
    pub retried: usize,
    pub lost: Vec<String>,
    pub doubled: Vec<String>,
    /// Runs that did not end in success.
    pub stuck: Vec<String>,
    /// Where subscribers were told something else than what happened.
    pub misreported: Vec<String>,
}

impl Verdict {
    pub fn is_clean(&self) -> bool {
        [&self.lost, &self.doubled, &self.stuck, &self.misreported].iter().all(|found| found.is_empty())
    }

    /// Each of `due` must have one of `runs`, each of `optional` at most one, and nothing else any.
    fn compare(&mut self, runs: &[Value], name: &str, due: &BTreeSet<String>, optional: &BTreeSet<String>) {
        let claimed = runs.iter().flat_map(|run| run["events"].as_array().expect("a run's events"));
        let times = tally(claimed.map(|event| text(event.pointer(name).unwrap_or(event))));
        self.lost.extend(due.iter().filter(|name| !times.contains_key(*name)).cloned());
        let is_surplus =
            |(name, times): &(String, usize)| *times > usize::from(due.contains(name) || optional.contains(name));
        self.doubled.extend(times.into_iter().filter(is_surplus).map(|(name, times)| format!("{name}: {times} runs")));
        self.stuck.extend(runs.iter().filter(|run| run["state"] != "success").map(Value::to_string));
        self.runs += runs.len();
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn tally(names: impl Iterator<Item = String>) -> BTreeMap<String, usize> {
    let mut times = BTreeMap::new();
    names.for_each(|name| *times.entry(name).or_default() += 1);
    times
}

pub async fn check(stack: &Stack, sent: &Sent) -> Verdict {
    let api = &stack.servers()[0];
    let began = Instant::now();
    let verdict = loop {
        let runs = api.stats().await["runs"].clone();
        let is_late = began.elapsed() > WAIT_LIMIT;
        let is_calm = runs["queued"] == 0 && runs["running"] == 0;
        if is_calm || is_late {
            let verdict = check_runs(api, sent).await;
            if is_late || verdict.lost.is_empty() && verdict.stuck.is_empty() {
                break verdict;
            }
        }
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    };
    let verdict = check_tries(stack, sent, verdict);
    check_subscribers(stack, api, verdict).await
}

async fn check_runs(api: &Api, sent: &Sent) -> Verdict {
    let acknowledged = sent.orders.len() + sent.jobs.len() + sent.objects.len();
    let mut verdict = Verdict { acknowledged, ..Verdict::default() };
    let none = BTreeSet::new();
    verdict.compare(&api.runs("count").await, "/id", &sent.orders, &sent.streamed);
    verdict.compare(&api.runs("work").await, "/id", &sent.jobs, &none);
    verdict.compare(&api.runs("follow").await, "/extra/job", &sent.jobs, &none);
    let mut landings = Vec::new();
    for number in 0..WATCHERS {
        landings.extend(api.runs(&format!("land{number}")).await);
    }
    verdict.compare(&landings, "/extra/key", &sent.objects, &none);
    verdict
}

/// A task's process may run again after a fault, but only as another try.
fn check_tries(stack: &Stack, sent: &Sent, mut verdict: Verdict) -> Verdict {
    let tries = tally(stack.home.lines("tries").into_iter());
    let by_job = tally(tries.keys().filter_map(|line| line.split(' ').next()).map(str::to_owned));
    verdict.doubled.extend(tries.iter().filter(|(_, times)| **times > 1).map(|(line, _)| format!("the try {line}")));
    verdict
        .lost
        .extend(sent.jobs.iter().filter(|job| !by_job.contains_key(*job)).map(|job| format!("{job}'s process")));
    Verdict { retried: by_job.values().filter(|tries| **tries > 1).count(), ..verdict }
}

/// The feed has no gap and ends each run once, and NATS holds its tail, in order.
async fn check_subscribers(stack: &Stack, api: &Api, mut verdict: Verdict) -> Verdict {
    api.publish(json!({"dataset": "the end"})).await;
    let mut stream = api.stream(Some("0")).await;
    let mut ends = Vec::new();
    let mut position = 0;
    loop {
        let event = stream.next_event().await.data;
        position += 1;
        if event["id"] != *position.to_string() {
            verdict.misreported.push(format!("entry {position} of the feed is {event}"));
            return verdict;
        }
        match text(&event["type"]).as_str() {
            "pitot.run.success" => ends.push(format!("{} of {}", event["data"]["run_id"], event["data"]["dag"])),
            "pitot.dataset" if event["data"]["dataset"] == "the end" => break,
            _ => {}
        }
    }
    verdict
        .misreported
        .extend(tally(ends.iter().cloned()).into_iter().filter(|(_, times)| *times > 1).map(|(run, _)| run));
    if ends.len() < verdict.runs - verdict.stuck.len() {
        verdict.misreported.push(format!("the feed ends {} of {} runs", ends.len(), verdict.runs));
    }

    let jetstream = stack.nats[0].jetstream().await;
    let mut messages = eventually_ok("a consumer of the events", async || {
        let config = async_nats::jetstream::consumer::pull::OrderedConfig::default();
        let consumer = jetstream.create_consumer_on_stream(config, "PITOT_EVENTS").await;
        consumer.map_err(|error| error.to_string())?.messages().await.map_err(|error| error.to_string())
    })
    .await;
    let mut highest = None;
    while highest < Some(position) {
        let Some(Ok(message)) = crate::in_time("the feed's end on NATS", messages.next()).await else { continue };
        let event: Value = serde_json::from_slice(&message.payload).expect("a message in JSON");
        let id: u64 = text(&event["id"]).parse().expect("a position");
        // An event may come again, but none may be skipped.
        if let Some(highest) = highest.filter(|highest| id > highest + 1) {
            verdict.misreported.push(format!("NATS has {id} after {highest}"));
        }
        highest = highest.max(Some(id));
    }
    verdict
}
