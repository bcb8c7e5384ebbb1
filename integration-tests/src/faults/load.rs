//! Publishers that note what was acknowledged, and send again whatever was not.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::Plan;
use super::stack::{Stack, WATCHERS};
use crate::{Answer, Api};

const TICK: Duration = Duration::from_millis(100);
const ANSWER_WAIT: Duration = Duration::from_secs(2);
/// How many ticks a fault takes, roughly. The events that a fault is allowed are spread over them.
const TICKS_PER_FAULT: usize = 35;

#[derive(Default)]
pub struct Sent {
    /// Events of `orders` that were acknowledged over HTTP or `pitot.publish`.
    pub orders: BTreeSet<String>,
    /// Events of `orders` that were handed to JetStream, whose storage the faults destroy.
    pub streamed: BTreeSet<String>,
    pub jobs: BTreeSet<String>,
    /// The keys of watched objects.
    pub objects: BTreeSet<String>,
}

pub struct Load {
    servers: Vec<Api>,
    nats: async_nats::Client,
    s3: aws_sdk_s3::Client,
    sent: RefCell<Sent>,
    /// How many orders one message holds.
    batch: usize,
    wanted: Cell<usize>,
}

impl Load {
    pub async fn new(stack: &Stack, plan: &Plan) -> Self {
        let options = async_nats::ConnectOptions::new().reconnect_delay_callback(|_| TICK);
        let nats = options.connect(Vec::from_iter(stack.nats.iter().map(crate::Nats::url))).await;
        Self {
            servers: stack.servers(),
            nats: nats.expect("connect to NATS"),
            s3: stack.s3.client().clone(),
            sent: RefCell::default(),
            batch: plan.events.div_ceil(plan.faults.max(1) * TICKS_PER_FAULT),
            wanted: Cell::new(0),
        }
    }

    /// Says how many orders should have been acknowledged by now.
    pub fn allow(&self, orders: usize) {
        self.wanted.set(orders);
    }

    pub async fn publish_until(&self, done: &Cell<bool>) -> Sent {
        let going = || !done.get() || self.sent.borrow().orders.len() < self.wanted.get();
        tokio::join!(
            steadily(TICK, going, |number| self.orders_over_http(number)),
            steadily(TICK, going, |number| self.orders_over_nats(number)),
            steadily(2 * TICK, going, |number| self.stream(number)),
            steadily(2 * TICK, going, |number| self.job(number)),
            steadily(2 * TICK, going, |number| self.land(number)),
        );
        self.sent.take()
    }

    fn orders(&self, way: &str, number: usize) -> (Vec<String>, Value) {
        let ids = Vec::from_iter((0..self.batch).map(|index| format!("{way}-{number}-{index}")));
        let events = ids.iter().map(|id| json!({"dataset": "orders", "id": id})).collect();
        (ids, events)
    }

    async fn orders_over_http(&self, number: usize) {
        let (ids, events) = self.orders("http", number);
        self.post(number, &events).await;
        self.sent.borrow_mut().orders.extend(ids);
    }

    async fn orders_over_nats(&self, number: usize) {
        let (ids, events) = self.orders("request", number);
        retry_until_accepted(async |_| {
            let reply = self.nats.request("pitot.publish", events.to_string().into()).await.ok()?;
            serde_json::from_slice::<Value>(&reply.payload).ok()?.get("accepted").map(drop)
        })
        .await;
        self.sent.borrow_mut().orders.extend(ids);
    }

    async fn stream(&self, number: usize) {
        let id = format!("stream-{number}");
        let event = json!({"dataset": "orders", "id": id}).to_string();
        self.sent.borrow_mut().streamed.insert(id);
        retry_until_accepted(async |_| {
            self.nats.request("pitot.in.dataset", event.clone().into()).await.ok().map(drop)
        })
        .await;
    }

    /// The object that the job waits for is written after the job's event.
    async fn job(&self, number: usize) {
        let id = format!("job-{number}");
        self.post(number, &json!({"dataset": "jobs", "id": id})).await;
        tokio::time::sleep(TICK).await;
        self.put(&format!("inputs/{id}")).await;
        self.sent.borrow_mut().jobs.insert(id);
    }

    async fn land(&self, number: usize) {
        let key = format!("watched/{}/{number}", number % WATCHERS);
        self.put(&key).await;
        self.sent.borrow_mut().objects.insert(key);
    }

    async fn post(&self, number: usize, events: &Value) {
        retry_until_accepted(async |tries| {
            let request = self.servers[(number + tries) % self.servers.len()].request(Method::POST, "/api/v1/events");
            Answer::try_to(request.json(events)).await.ok()?.is_success().then_some(())
        })
        .await
    }

    /// An object is never written twice, since a second version would rightly cause a second event.
    async fn put(&self, key: &str) {
        retry_until_accepted(async |_| {
            let put = self.s3.put_object().bucket("lake").key(key).if_none_match("*").body(b"data".to_vec().into());
            match put.send().await {
                Ok(_) => Some(()),
                Err(error) => error.raw_response().filter(|reply| reply.status().as_u16() == 412).map(drop),
            }
        })
        .await
    }
}

async fn steadily<F: Future<Output = ()>>(pace: Duration, going: impl Fn() -> bool, send: impl Fn(usize) -> F) {
    for number in (0..).take_while(|_| going()) {
        tokio::join!(send(number), tokio::time::sleep(pace));
    }
}

async fn retry_until_accepted(attempt: impl AsyncFn(usize) -> Option<()>) {
    let deadline = tokio::time::Instant::now() + super::stack::WAIT_LIMIT;
    for tries in 0.. {
        if let Ok(Some(())) = tokio::time::timeout(ANSWER_WAIT, attempt(tries)).await {
            return;
        }
        assert!(tokio::time::Instant::now() < deadline, "a publisher got no acknowledgement in {tries} tries");
        tokio::time::sleep(TICK).await;
    }
}
