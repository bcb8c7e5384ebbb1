//! One module for each command, or family of commands.

mod airflow;
mod approval;
mod audit;
mod backfill;
mod bulk;
mod check;
mod dags;
mod events;
mod folder;
mod init;
mod login;
mod one_task;
mod open;
mod pools;
mod preview;
mod progress;
mod projects;
mod restart;
mod role;
mod run;
mod run_attempt;
mod runs;
mod search;
mod secrets;
mod status;
mod store;
mod tasks;
mod throwaway;
mod tokens;
mod trace;
mod translation;
mod up;
mod wait;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Subcommand};
use pitot_model::JsonMap;

use crate::node::Role;
use crate::settings::{Context, Settings};
use preview::{Preview, report};

#[derive(Subcommand)]
pub enum Command {
    /// Make a starter project
    Init(init::Init),
    /// Run every role in one process
    Up(Settings),
    /// Print a link that signs a browser in to the web page, once
    Open,
    /// Sign in through the server's identity provider; later commands act in your name
    Login,
    /// End the session that `login` has begun
    Logout,
    /// Run a scheduler of a cluster; one leads, and the others stand by
    Scheduler(Settings),
    /// Run a triggerer of a cluster, which takes a share of the waits and watchers
    Triggerer(Settings),
    /// Run a worker of a cluster
    Worker(Settings),
    /// Run an API server of a cluster, which also takes events from NATS
    Server(Settings),
    /// Restart in place, on the binary and the settings now on disk; running tasks go on
    Restart(restart::Restart),
    /// Report every problem in the definitions; exit 1 if there is an error
    Check(check::Check),
    /// Run one DAG in the foreground, on a throwaway store; exit 1 if it fails
    Run(run::Run),
    /// Show the first runs of a DAG's schedule
    Schedule(check::Schedule),
    /// Work beside a running Airflow
    #[command(subcommand)]
    Airflow(airflow::Airflow),
    /// Publish a dataset event
    Publish(events::Publish),
    /// List dataset events with what became of them, or follow all that happens
    Events(events::Events),
    /// Say why a DAG, run or task has not started or finished
    Why(status::Why),
    /// Print what a run's tasks printed
    Logs(tasks::Logs),
    /// List the projects, with the commit in force in each
    Projects(projects::Projects),
    /// List, trigger, pause and cancel DAGs
    Dags(dags::Dags),
    /// List, trigger, cancel, clear and mark runs
    Runs(runs::Runs),
    /// Run, inspect, render, clear, mark and approve tasks
    #[command(subcommand)]
    Tasks(tasks::Tasks),
    /// Wait for something without a DAG; exit 1 unless it comes
    Wait(wait::Wait),
    /// List waits: what each seeks, last saw and does next
    Waits(status::Waits),
    /// List datasets, with their freshness and their watchers
    Datasets(status::Datasets),
    /// Run a DAG for a range of past dates
    Backfill(backfill::Backfill),
    /// List and size pools
    Pools(pools::Pools),
    /// Manage variables
    Variables(secrets::Variables),
    /// Manage and test connections
    Connections(secrets::Connections),
    /// Make, list and revoke API tokens
    Tokens(tokens::Tokens),
    /// List who has changed what, newest first
    Audit(audit::Audit),
    /// Copy the store, as of one moment, into a file; Pitot may be running
    Backup(store::Backup),
    /// Fill a new store from a backup
    Restore(store::Restore),
    /// Move a stopped Pitot's SQLite store to PostgreSQL
    Move(store::Move),
    /// Make this store the owner of its NATS prefix, in place of another installation
    TakeOver(Settings),
    /// Print the JSON Schema of the YAML files, for editors
    Schema,
    /// Print a script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Kill the task processes of a worker that has died
    #[command(hide = true)]
    Reap { worker: String },
    /// Run the one attempt that PITOT_TASK_TOKEN names, through the server at PITOT_TASK_URL
    #[command(hide = true)]
    RunAttempt(run_attempt::RunAttempt),
}

impl Command {
    pub fn log_level(&self) -> &'static str {
        match self {
            Self::Up(_) | Self::Scheduler(_) | Self::Triggerer(_) | Self::Worker(_) | Self::Server(_) => "info",
            _ => "warn",
        }
    }

    pub async fn run(self, context: Context) -> Result<ExitCode> {
        let listing = match self {
            Self::Pools(_) => "`pitot pools` lists them",
            Self::Variables(_) => "`pitot variables` lists them",
            Self::Connections(_) => "`pitot connections` lists them",
            Self::Wait(_) => "`pitot wait --list` lists them",
            Self::Tokens(_) => "`pitot tokens` lists them",
            Self::Backfill(_) => "`pitot backfill list` lists backfills, and `pitot dags` the DAGs",
            Self::Events(_) => "`pitot events` lists events, and `pitot dags` the DAGs",
            _ => "`pitot dags` lists the DAGs, and `pitot runs DAG` their runs",
        };
        self.dispatch(context).await.map_err(|error| match error.downcast_ref() {
            Some(pitot_client::Error::Refused(problem)) if problem.status == 404 && !problem.detail.ends_with('?') => {
                anyhow::anyhow!("{error}\n  help: {listing}")
            }
            _ => error,
        })
    }

    async fn dispatch(self, context: Context) -> Result<ExitCode> {
        let done = match self {
            Self::Check(check) => return check.run(context).await,
            Self::Airflow(airflow) => return airflow.run(context).await,
            Self::Run(run) => return run.run(context).await,
            Self::RunAttempt(attempt) => return attempt.run().await,
            Self::Backfill(backfill) => return backfill.run(&context).await,
            Self::Wait(wait) => return wait.run(&context).await,
            Self::Tasks(tasks) => return tasks.run(context).await,
            Self::Up(flags) => return up::run(context.with(flags)).await,
            Self::Scheduler(flags) => return role::run(Role::Scheduler, context.with(flags)).await,
            Self::Triggerer(flags) => return role::run(Role::Triggerer, context.with(flags)).await,
            Self::Worker(flags) => return role::run(Role::Worker, context.with(flags)).await,
            Self::Server(flags) => return role::run(Role::Server, context.with(flags)).await,
            Self::Restart(restart) => restart.run(&context).await,
            Self::Init(init) => init.run(&context),
            Self::Open => open::run(&context).await,
            Self::Login => login::login(&context).await,
            Self::Logout => login::logout(&context).await,
            Self::Schema => Ok(std::io::stdout().write_all(pitot_dags::json_schema().as_bytes())?),
            Self::Completions { shell } => {
                // The generator would panic on a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Arguments::command(), "pitot", &mut script);
                Ok(std::io::stdout().write_all(&script)?)
            }
            Self::Tokens(tokens) => tokens.run(&context).await,
            Self::Audit(audit) => audit.run(&context).await,
            Self::Backup(backup) => backup.run(context).await,
            Self::Restore(restore) => restore.run(context).await,
            Self::Move(moving) => moving.run(context).await,
            Self::TakeOver(flags) => store::take_over(context.with(flags)).await,
            Self::Schedule(schedule) => schedule.run(context).await,
            Self::Publish(publish) => publish.run(&context).await,
            Self::Events(events) => events.run(&context).await,
            Self::Why(why) => why.run(&context).await,
            Self::Logs(logs) => logs.run(&context).await,
            Self::Projects(projects) => projects.run(&context).await,
            Self::Dags(dags) => dags.run(&context).await,
            Self::Runs(runs) => runs.run(&context).await,
            Self::Waits(waits) => waits.run(&context).await,
            Self::Datasets(datasets) => datasets.run(&context).await,
            Self::Pools(pools) => pools.run(&context).await,
            Self::Variables(variables) => variables.run(&context).await,
            Self::Connections(connections) => connections.run(&context).await,
            Self::Reap { worker } => {
                pitot_worker::reap(&worker);
                Ok(())
            }
        };
        done.map(|()| ExitCode::SUCCESS)
    }
}

/// The word that may follow a command that lists, as in `pitot waits list`.
#[derive(Subcommand)]
enum OnlyList {
    /// The same as without it
    List,
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.to_owned(), Into::into)
}

fn exit_code(success: bool) -> ExitCode {
    if success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn json_object(text: &str) -> Result<JsonMap, String> {
    pitot_model::json::parse(text)
        .map_err(|error| format!(r#"it must be a JSON object, such as '{{"key": "value"}}': {error}"#))
}

fn utc_time(text: &str) -> Result<pitot_model::time::Time, pitot_model::time::BadTime> {
    pitot_model::time::parse(text, chrono_tz::UTC)
}
