//! One run, seen through its waits.

use std::collections::BTreeMap;

use chrono::Utc;
use pitot_integration_tests::{Pitot, eventually_ok, percent_encode};
use serde_json::{Value, json};

use super::{assert_loaded, items, mentions, text, time};

const ENDS: [&str; 4] = ["success", "failed", "skipped", "upstream_failed"];

pub struct Run<'a> {
    pitot: &'a Pitot,
    dag: String,
    pub id: String,
}

fn has_ended(task: &Value) -> bool {
    ENDS.iter().any(|end| task["state"] == *end)
}

impl<'a> Run<'a> {
    pub fn of(pitot: &'a Pitot, dag: &str, id: &str) -> Self {
        Self { pitot, dag: dag.into(), id: id.into() }
    }

    pub async fn start(pitot: &'a Pitot, dag: &str) -> Self {
        Self::start_with(pitot, dag, json!({})).await
    }

    pub async fn dated(pitot: &'a Pitot, dag: &str, logical_date: &str) -> Self {
        Self::start_with(pitot, dag, json!({"logical_date": logical_date})).await
    }

    pub async fn start_with(pitot: &'a Pitot, dag: &str, body: Value) -> Self {
        assert_loaded(pitot).await;
        Self::of(pitot, dag, &pitot.trigger(dag, body).await)
    }

    /// The first run that a schedule or an event has started.
    pub async fn first(pitot: &'a Pitot, dag: &str) -> Self {
        assert_loaded(pitot).await;
        let first = async || pitot.runs(dag).await.into_iter().next().ok_or_else(String::new);
        Self::of(pitot, dag, text(&eventually_ok(&format!("a run of {dag}"), first).await["run_id"]))
    }

    /// The task, or why it is not found: a mapped instance exists only once its task has expanded.
    async fn task(&self, task: &str) -> Value {
        self.pitot.try_get(&self.pitot.task_path(&self.dag, &self.id, task)).await.unwrap_or_else(Value::from)
    }

    /// Waits for the task's end, which must be `state`.
    pub async fn ends(&self, task: &str, state: &str) -> Value {
        let ended =
            eventually_ok(&format!("{task} of {} to end in {state}", self.dag), async || match self.task(task).await {
                seen if has_ended(&seen) => Ok(seen),
                seen => Err(format!("{seen}, waiting as {:?}", self.waits().await.get(task))),
            })
            .await;
        assert_eq!(ended["state"], state, "{task} of {}: {ended}", self.dag);
        ended
    }

    /// Waits for the task's success.
    pub async fn output(&self, task: &str) -> Value {
        self.ends(task, "success").await["output"].take()
    }

    /// Waits for the task's failure, and gives its cause.
    pub async fn failure(&self, task: &str) -> String {
        text(&self.ends(task, "failed").await["note"]).into()
    }

    pub async fn succeeds(&self) {
        self.pitot.wait_for_run(&self.dag, &self.id, "success").await;
    }

    async fn waits(&self) -> BTreeMap<String, Value> {
        let waits = items(self.pitot, "waits", &format!("dag={}", percent_encode(&self.dag))).await.into_iter();
        waits.filter(|wait| wait["run_id"] == self.id).map(|wait| (text(&wait["task"]).into(), wait)).collect()
    }

    /// The task's entry in `/waits`, once `holds` is true of it. The task must not end meanwhile.
    pub async fn wait_where(&self, task: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually_ok(&format!("the wait {task} of {} to show {what}", self.dag), async || {
            match self.waits().await.remove(task) {
                Some(wait) if holds(&wait) => Ok(wait),
                Some(wait) => Err(wait.to_string()),
                None => {
                    let seen = self.task(task).await;
                    assert!(!has_ended(&seen), "{task} of {} has ended instead of showing {what}: {seen}", self.dag);
                    Err(seen.to_string())
                }
            }
        })
        .await
    }

    /// Waits until a check has answered that it is not met.
    pub async fn unmet(&self, task: &str) -> Value {
        let holds = |wait: &Value| wait["checked_at"].is_string() && wait["error"].is_null();
        self.wait_where(task, "an answer", holds).await
    }

    /// Like [`Self::unmet`], for a check that begins from now on. The first to end may have begun earlier.
    pub async fn still_unmet(&self, task: &str) -> Value {
        let answered_after = async |since| {
            let holds = |wait: &Value| wait["checked_at"].is_string() && time(&wait["checked_at"]) > since;
            self.wait_where(task, "a new answer", |wait| holds(wait) && wait["error"].is_null()).await
        };
        answered_after(time(&answered_after(Utc::now()).await["checked_at"])).await
    }

    pub async fn sees(&self, task: &str, part: &str) -> Value {
        self.wait_where(task, &format!("{part:?}"), |wait| mentions(&wait["last_seen"], part)).await
    }

    /// Waits until the task shows a passing error that mentions `part`.
    pub async fn troubled(&self, task: &str, part: &str) -> Value {
        self.wait_where(task, &format!("the error {part:?}"), |wait| mentions(&wait["error"], part)).await
    }

    /// What each task's first check came to: `met`, `unmet`, or the cause of a fault.
    pub async fn verdicts(&self) -> BTreeMap<String, String> {
        eventually_ok(&format!("a verdict on every task of {}", self.dag), async || {
            let waits = self.waits().await;
            let run = self.pitot.run(&self.dag, &self.id).await;
            let tasks = run["tasks"].as_object().filter(|tasks| !tasks.is_empty()).ok_or("no tasks yet")?;
            let verdict = |(id, task): (&String, &Value)| {
                let verdict = match waits.get(id) {
                    _ if task["state"] == "success" => "met",
                    _ if has_ended(task) => text(&task["note"]),
                    // A check that has been answered with neither is met, and its result is on its way.
                    Some(wait) if wait["error"].is_string() => text(&wait["error"]),
                    Some(wait) if wait["checked_at"].is_string() && wait["last_seen"].is_string() => "unmet",
                    _ => return Err(format!("{id} is {task}")),
                };
                Ok((id.clone(), verdict.to_owned()))
            };
            tasks.iter().filter(|(id, _)| !tasks.contains_key(&format!("{id}[0]"))).map(verdict).collect()
        })
        .await
    }

    /// Compares [`Self::verdicts`] with recorded rows, whose tasks are named by their position.
    pub async fn assert_agrees_with(&self, rows: &[Value]) {
        let verdicts = self.verdicts().await;
        let mut differences = Vec::new();
        for (number, row) in rows.iter().enumerate() {
            let verdict = &verdicts[&number.to_string()];
            if verdict != if row["met"] == true { "met" } else { "unmet" } {
                differences.push(format!("{row} gave: {verdict}"));
            }
        }
        assert!(differences.is_empty(), "{}", differences.join("\n"));
    }
}
