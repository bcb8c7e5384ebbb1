//! Shorthands for the scenarios of this folder.

use pitot_integration_tests::{Output, Pitot, eventually_ok};
use serde_json::{Value, json};

pub use crate::basics::support::{assert_mentions, list, sorted, text, time};

/// Shorthands on a running Pitot. A command is given as one line, which is split at its spaces.
pub trait Shorthands {
    async fn exec(&self, command: &str) -> Output;

    /// The stdout of a command that must succeed.
    async fn says(&self, command: &str) -> String {
        self.exec(command).await.success().stdout
    }

    /// What a command prints with `--json`.
    async fn json(&self, command: &str) -> Value {
        self.exec(&format!("{command} --json")).await.success().json()
    }

    /// The stderr of a command that must exit with 1.
    async fn refuses(&self, command: &str) -> String {
        self.exec(command).await.exit_code(1).stderr
    }

    /// Repeats a command until its stdout holds `text`.
    async fn wait_until_says(&self, command: &str, text: &str) -> String {
        eventually_ok(&format!("{text:?} from `pitot {command}`"), async || match self.exec(command).await {
            output if output.stdout.contains(text) => Ok(output.stdout),
            output => Err(output.text()),
        })
        .await
    }

    /// Publishes events, and returns once the scheduler has given each its fate.
    async fn deliver(&self, events: Value);

    /// Returns the event with this id, together with its fates.
    async fn entry(&self, id: &str) -> Value;

    /// Starts a run with this id, for the logical date 1 March 2026.
    async fn begin(&self, dag: &str, run_id: &str);

    /// The run with its tasks, once it has ended either way.
    async fn ended(&self, dag: &str, run_id: &str) -> Value;

    /// Begins the run `r`, and waits for its end.
    async fn run_once(&self, dag: &str) -> Value {
        self.begin(dag, "r").await;
        self.ended(dag, "r").await
    }
}

impl Shorthands for Pitot {
    async fn exec(&self, command: &str) -> Output {
        self.cli(&Vec::from_iter(command.split(' '))).await
    }

    async fn deliver(&self, events: Value) {
        let receipts = self.publish(events).await;
        let receipt = list(&receipts["events"]).last().expect("a receipt");
        let seq = self.entry(text(&receipt["id"])).await["seq"].as_u64();
        eventually_ok("the scheduler to take in the events", async || {
            let datasets = self.try_get("/api/v1/datasets").await?;
            let is_past = list(&datasets["items"]).iter().any(|dataset| dataset["last_seq"].as_u64() >= seq);
            if is_past { Ok(()) } else { Err(datasets.to_string()) }
        })
        .await;
    }

    async fn entry(&self, id: &str) -> Value {
        let path = format!("/api/v1/events?id={}", pitot_integration_tests::percent_encode(id));
        let page = self.get(&path).await.success().body;
        assert_eq!(list(&page["items"]).len(), 1, "events with the id {id}: {page}");
        page["items"][0].clone()
    }

    async fn begin(&self, dag: &str, run_id: &str) {
        self.trigger(dag, json!({"run_id": run_id, "logical_date": "2026-03-01"})).await;
    }

    async fn ended(&self, dag: &str, run_id: &str) -> Value {
        self.wait_until_run(dag, run_id, "the end", |run| run["state"] == "success" || run["state"] == "failed").await
    }
}

#[track_caller]
pub fn assert_succeeded(run: &Value) {
    assert_eq!(run["state"], "success", "{run:#}");
}

/// Checks that the task failed, and that its note holds all of `causes`.
#[track_caller]
pub fn assert_failed(run: &Value, task: &str, causes: &[&str]) {
    let instance = &run["tasks"][task];
    assert_eq!(instance["state"], "failed", "{task}: {instance:#}");
    assert_mentions(text(&instance["note"]), causes);
}

/// One field of each item.
pub fn column(items: &[Value], field: &str) -> Value {
    items.iter().map(|item| item[field].clone()).collect()
}

/// One field of each task of a run, by task.
pub fn of_tasks(run: &Value, field: &str) -> Value {
    let tasks = run["tasks"].as_object().expect("a run with its tasks");
    tasks.iter().map(|(id, task)| (id.clone(), task[field].clone())).collect()
}

/// The ids of a run's tasks that are in `state`, sorted.
pub fn tasks_in<'a>(run: &'a Value, state: &str) -> Vec<&'a str> {
    let tasks = run["tasks"].as_object().expect("a run with its tasks");
    sorted(tasks.iter().filter(|(_, task)| task["state"] == state).map(|(id, _)| id.as_str()))
}

/// The ids of each run's events.
pub fn claims(runs: &[Value]) -> Value {
    runs.iter().map(|run| column(list(&run["events"]), "id")).collect()
}

pub fn event(dataset: &str, id: &str) -> Value {
    json!({"dataset": dataset, "id": id})
}

pub fn event_for(partition: &str, dataset: &str, id: &str) -> Value {
    json!({"dataset": dataset, "id": id, "partition": partition})
}
