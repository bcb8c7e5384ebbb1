//! Reads bucket notifications from SQS. A queue has one reader, whose notifications reach every watcher and wait.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use pitot_bus::{Notice, Outage, Submission};
use pitot_connect::{Fault, notification};
use pitot_model::record::DeadLetter;
use pitot_model::time;
use tokio::task::{AbortHandle, JoinSet};

use crate::{Services, lock};

/// A connection and a queue's URL.
pub type QueueKey = (Option<String>, String);

/// The latest error of each queue that cannot be read, by URL.
#[derive(Default)]
pub struct QueueFaults(Mutex<HashMap<String, String>>);

impl QueueFaults {
    pub fn of(&self, url: &str) -> Option<String> {
        lock(&self.0).get(url).map(|fault| format!("only polling works, since its queue cannot be read: {fault}"))
    }
}

/// Starts and stops readers, so that each of `queues` has one.
pub fn reconcile(
    services: &Arc<Services>,
    queues: HashSet<QueueKey>,
    readers: &mut HashMap<QueueKey, AbortHandle>,
    tasks: &mut JoinSet<()>,
) {
    for (_, reader) in readers.extract_if(|queue, _| !queues.contains(queue)) {
        reader.abort();
    }
    for queue in queues {
        readers.entry(queue.clone()).or_insert_with(|| tasks.spawn(read(services.clone(), queue)));
    }
}

async fn read(services: Arc<Services>, (conn, url): QueueKey) {
    let endpoint = services.endpoint("sqs", url.clone());
    let mut failures = 0;
    let mut outage = Outage::of("read notifications from SQS");
    loop {
        let Err(fault) = endpoint.request(read_once(&services, conn.as_deref(), &url)).await else {
            lock(&services.queue_faults.0).remove(&url);
            outage.end();
            failures = 0;
            continue;
        };
        failures += 1;
        let fault = services.clients.vault().mask(&fault.to_string()).into_owned();
        lock(&services.queue_faults.0).insert(url.clone(), fault.clone());
        // SQS charges for refused requests too, so this waits longer than a bus does.
        futures::join!(
            outage.pause(fault),
            tokio::time::sleep(crate::endpoint::backoff(std::time::Duration::from_secs(1), failures))
        );
    }
}

/// A message may be deleted before its object is checked, since polling finds whatever a crash loses.
async fn read_once(services: &Services, conn: Option<&str>, url: &str) -> Result<(), Fault> {
    let queue = services.clients.sqs(conn, url).await?;
    let messages = queue.receive().await?;
    let mut letters = Vec::new();
    for message in &messages {
        match notification::s3::parse(message.body.as_bytes()) {
            Ok(notifications) => {
                for chunk in notifications.chunks(Notice::OBJECTS) {
                    services.bus.notify(Notice::Landed(chunk.into()));
                }
            }
            Err(cause) => {
                let cause = cause.to_string();
                let input = services.clients.vault().mask(&message.body);
                letters.push(Submission::DeadLetter(DeadLetter::new(time::now(), url, &cause, input.as_bytes())));
            }
        }
    }
    if !letters.is_empty() {
        services.bus.submit(letters).await;
    }
    queue.delete(&Vec::from_iter(messages.into_iter().map(|message| message.receipt))).await
}
