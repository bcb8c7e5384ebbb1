//! Pitot's sessions with a database, held against those of the database's own client.

mod mariadb;
mod poolers;
mod settings;
mod tls;

use pitot_integration_tests::{Pitot, PitotBuilder, Postgres};
use serde_json::{Value, json};

use crate::sources::support::*;

/// With the DAG `ask`, whose task `cN` runs `query` on the Nth of `urls`. The query gives one text, named `answer`.
fn asking(urls: &[String], query: &str) -> PitotBuilder {
    let mut builder = Pitot::builder();
    let mut tasks = json!({});
    for (number, url) in urls.iter().enumerate() {
        let id = format!("c{number}");
        builder = builder.conn(&id, url);
        tasks[id.as_str()] = json!({"sql": {"conn": id, "query": query}});
    }
    builder.dags(&json!({"dag": "ask", "tasks": tasks}).to_string())
}

/// Runs the DAG of [`asking`], which must agree with psql on every URL. Gives the answers, and `refused` for none.
async fn answers_as_psql(pitot: &Pitot, urls: &[String], query: &str) -> Vec<String> {
    let run = Run::start(pitot, "ask").await;
    let verdicts = run.verdicts().await;
    let tasks: Value = pitot.run("ask", &run.id).await["tasks"].take();
    let mut answers = Vec::new();
    for (number, url) in urls.iter().enumerate() {
        let id = format!("c{number}");
        let answer = tasks[id.as_str()]["output"][0]["answer"].as_str();
        let expected = Postgres::psql(url, query).await;
        assert_eq!(answer, expected.as_deref().ok(), "{url}\npsql: {expected:?}\nPitot: {}", verdicts[&id]);
        answers.push(answer.unwrap_or("refused").to_owned());
    }
    answers
}

/// The log of a Pitot that must refuse to start.
async fn refusal(builder: PitotBuilder) -> String {
    let mut pitot = builder.port(pitot_integration_tests::Port::reserve()).build();
    pitot.launch();
    assert_eq!(pitot.wait_for_exit().await.code(), Some(1));
    pitot.log()
}
