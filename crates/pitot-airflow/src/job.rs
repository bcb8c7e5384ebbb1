//! One fork, from its order to its end. Dropping it kills the fork.

use pitot_model::definition::AirflowFile;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::task_api::TaskRequest;
use crate::{Airflow, TaskApi};

pub(crate) struct Job {
    lines: Lines<BufReader<OwnedReadHalf>>,
    /// Unbounded, since a fork that is busy writing to Pitot reads nothing.
    pub orders: mpsc::UnboundedSender<Value>,
    _writing: JoinSet<()>,
}

/// Whoever a job's process and output concern.
pub trait Observer: Sync {
    /// The process leads a group with all that the job starts.
    fn started(&self, _pid: u32) {}
    fn printed(&self, text: String) -> impl Future<Output = ()> + Send;
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Message {
    Started(u32),
    Log(String),
    TaskRequest(TaskRequest),
    Report(Value),
    Ended(i32),
}

/// How a job's process ended: with an exit code, or with the number of a signal, negated.
pub(crate) struct Exit(pub Option<i32>);

impl std::fmt::Display for Exit {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            Some(signal @ ..0) => write!(out, "its Python process was killed by signal {}", -signal),
            Some(code) => write!(out, "its Python process exited with code {code}"),
            None => out.write_str("its Python process was killed"),
        }
    }
}

impl Job {
    /// `order` is an object, with what this `kind` of job needs beside its file.
    pub async fn start(airflow: &Airflow, kind: &str, file: &AirflowFile, mut order: Value) -> Result<Self, String> {
        let (reading, mut writing) = airflow.fork(&file.root).await?.into_split();
        let (orders, mut unsent) = mpsc::unbounded_channel::<Value>();
        let mut tasks = JoinSet::new();
        order["kind"] = kind.into();
        order["file"] = json!(file);
        _ = orders.send(order);
        tasks.spawn(async move {
            while let Some(message) = unsent.recv().await
                && writing.write_all(format!("{message}\n").as_bytes()).await.is_ok()
            {}
        });
        Ok(Self { lines: BufReader::new(reading).lines(), orders, _writing: tasks })
    }

    /// Answers its questions until it reports something, or ends. Not safe to cancel and call again.
    pub async fn next_report(
        &mut self,
        task_api: &TaskApi,
        observer: &impl Observer,
    ) -> Result<Result<Value, Exit>, String> {
        while let Ok(Some(line)) = self.lines.next_line().await {
            match pitot_model::json::parse(&line)
                .map_err(|error| format!("Python said something unreadable: {error}"))?
            {
                Message::Started(pid) => observer.started(pid),
                Message::Log(text) => observer.printed(text).await,
                Message::TaskRequest(ask) => _ = self.orders.send(json!({"answer": task_api.answer(ask).await?})),
                Message::Report(report) => return Ok(Ok(report)),
                Message::Ended(code) => return Ok(Err(Exit(Some(code)))),
            }
        }
        Ok(Err(Exit(None)))
    }

    /// Gives all of its reports, merged.
    pub async fn finish(mut self, task_api: &TaskApi, observer: &impl Observer) -> Result<(Value, Exit), String> {
        let mut reports = serde_json::Map::new();
        loop {
            match self.next_report(task_api, observer).await? {
                Ok(Value::Object(report)) => reports.extend(report),
                Ok(_) => {}
                Err(exit) => return Ok((reports.into(), exit)),
            }
        }
    }
}

/// For output that belongs in no task's log.
pub(crate) struct DebugLog<'a>(pub &'a TaskApi);

impl Observer for DebugLog<'_> {
    async fn printed(&self, text: String) {
        tracing::debug!("Python: {}", self.0.vault.mask(text.trim_end()));
    }
}
