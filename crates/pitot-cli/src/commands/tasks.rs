//! `pitot tasks` and `pitot logs`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use pitot_client::api::{NewRun, TaskDetail};
use pitot_model::JsonMap;
use pitot_model::record::EndedBy;
use pitot_model::time::{self, Time};

use super::folder::ProjectFlags;
use super::run::RunTask;
use super::runs::{self, LATEST, RunName};
use super::search::Search;
use super::throwaway::Throwaway;
use super::{approval, json_object, utc_time};
use crate::output::{printable, table, took, when};
use crate::settings::Context;

#[derive(Subcommand)]
pub enum Tasks {
    /// Run one task without its upstream tasks, on a throwaway store; exit 1 if it fails
    Run(Box<RunTask>),
    /// List a run's tasks
    List {
        dag: String,
        #[arg(default_value = LATEST)]
        run: String,
    },
    /// Show a task's tries and its output
    Show {
        #[command(flatten)]
        run: RunName,
        task: String,
    },
    /// Print what a run's tasks printed
    Logs(Logs),
    /// Show a task with its templates rendered
    Render(Box<Render>),
    /// Run tasks again
    Clear(runs::Clear),
    /// Mark tasks as success or failed
    Mark(runs::Mark),
    /// Show what a task asks of a person
    Approval(approval::TaskName),
    /// Approve a task that waits for a person, or choose among its options
    Approve(approval::Approve),
    /// Reject a task that waits for a person
    Reject(approval::TaskName),
}

impl Tasks {
    pub async fn run(self, context: Context) -> Result<ExitCode> {
        let done = match self {
            Self::Run(run) => return run.run(context).await,
            Self::List { dag, run } => runs::show(&context, &RunName { dag, run }).await,
            Self::Show { run, task } => {
                let client = context.client()?;
                let run_id = run.run_id(&client).await?;
                context.output.print(&client.task(&run.dag, &run_id, &task).await?, describe)
            }
            Self::Logs(logs) => logs.run(&context).await,
            Self::Render(render) => render.run(context).await,
            Self::Clear(clear) => clear.run(&context).await,
            Self::Mark(mark) => mark.run(&context).await,
            Self::Approval(task) => task.show(&context).await,
            Self::Approve(approve) => approve.run(&context).await,
            Self::Reject(task) => task.reject(&context).await,
        };
        done.map(|()| ExitCode::SUCCESS)
    }
}

pub fn describe(TaskDetail { task, past_tries, links, .. }: &TaskDetail) -> String {
    let current = Some(task).filter(|task| past_tries.last().is_none_or(|last| last.try_number < task.try_number));
    let rows = past_tries.iter().chain(current).map(|one| {
        let note = one.note.as_deref().unwrap_or("").to_owned();
        [
            one.try_number.to_string(),
            one.state.to_string(),
            when(one.started_at),
            took(one.started_at, one.ended_at),
            note,
        ]
    });
    let output = task.output.as_ref().map(|output| format!("\n\nOutput: {output:#}")).unwrap_or_default();
    let marked = (task.ended_by == Some(EndedBy::Mark)).then(|| format!(", marked by hand at {}", when(task.ended_at)));
    let links = String::from_iter(links.iter().map(|link| format!("\n{}: {}", link.name, link.url)));
    format!(
        "State: {}{}{links}\n\n{}{output}",
        task.state,
        marked.unwrap_or_default(),
        table(["TRY", "STATE", "STARTED", "TOOK", "NOTE"], rows)
    )
}

#[derive(Args)]
pub struct Logs {
    dag: String,
    /// A run id, or `latest`
    #[arg(default_value = LATEST)]
    run: String,
    /// [default: every task]
    task: Option<String>,
    /// [default: the latest]
    #[arg(long = "try", value_name = "N", requires = "task")]
    try_number: Option<u32>,
}

impl Logs {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let name = RunName { dag: self.dag, run: self.run };
        let run = client.run(&name.dag, &name.run_id(&client).await?).await?;
        let tried = runs::tasks_in_order(&run).into_iter().filter(|(_, task)| task.try_number > 0);
        let tasks = match &self.task {
            Some(task) => vec![task.clone()],
            None => tried.map(|(id, _)| id.to_string()).collect(),
        };
        let mut logs = JsonMap::new();
        for task in tasks {
            let log = client.log(&run.dag, &run.run_id, &task, self.try_number).await?;
            logs.insert(task, log.into());
        }
        if context.output.json {
            return context.output.print(&logs, |_| String::new());
        }
        if logs.values().all(|log| log == "") {
            crate::stderr::say(&format!("nothing has been printed; run {} is {}", run.run_id, run.state));
        }
        let mut stdout = std::io::stdout();
        for (task, log) in logs.iter().filter_map(|(task, log)| Some((task, log.as_str()?))) {
            let log = if stdout.is_terminal() { printable(&log.replace("\r\n", "\n")) } else { log.to_owned() };
            match self.task {
                Some(_) => write!(stdout, "{log}")?,
                None => log.lines().try_for_each(|line| writeln!(stdout, "{task} | {line}"))?,
            }
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Render {
    dag: String,
    task: String,
    /// As it ran, or would run, in this run: a run id, or `latest`
    #[arg(long, conflicts_with_all = ["date", "conf", "dags"])]
    run: Option<String>,
    /// As in a manual run with this logical date [default: now]
    #[arg(long, value_name = "TIME", value_parser = utc_time)]
    date: Option<Time>,
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    conf: Option<JsonMap>,
    /// As in the run of one event with this extra
    #[arg(long, value_name = "JSON", value_parser = json_object, requires = "dags")]
    extra: Option<JsonMap>,
    /// Read this folder instead of asking a server
    #[arg(long, value_name = "DIR")]
    dags: Option<PathBuf>,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Render {
    async fn run(self, context: Context) -> Result<()> {
        let Self { dag, task, run, date, conf, extra, dags, project } = self;
        let output = context.output;
        let fields: JsonMap = match (dags.is_some() || project.names_one(), run) {
            (true, _) => {
                let (context, project) = project.open(context, dags, Default::default()).await?;
                let definition = Search::open(&context, &project).await?.find(&dag).await?;
                let date = date.unwrap_or_else(time::now);
                let throwaway = Throwaway::open(&context, &project).await?;
                let resources = &throwaway.resources;
                let projects = &resources.projects;
                let task_api = resources.task_api();
                let sample =
                    pitot_server::sample_context(definition, &task, date, conf, extra, projects, &task_api).await?;
                pitot_server::render(&sample, &resources.vault, projects, &task_api).await?
            }
            (false, Some(run)) => {
                let client = context.client()?;
                let name = RunName { dag, run };
                let run_id = name.run_id(&client).await?;
                client.render(&name.dag, &run_id, &task).await?
            }
            (false, None) => {
                let sample = NewRun { logical_date: date.map(time::show), conf, ..NewRun::default() };
                context.client()?.render_sample(&dag, &task, &sample).await?
            }
        };
        output.print(&fields, |fields| {
            let texts = fields.iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
            texts
                .map(|(name, text)| format!("{name}:{}{text}\n", if text.contains('\n') { "\n" } else { " " }))
                .collect()
        })
    }
}
