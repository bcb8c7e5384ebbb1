//! What the operators that start a process share: its folder and environment, and the meaning of its exit.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use pitot_model::JsonMap;
use pitot_model::definition::Process;
use pitot_model::limits::{EXTRA_BYTES, OUTPUT_BYTES, SHORT_OUTPUT_BYTES, XCOM_BYTES};
use pitot_model::record::{Outcome, RunKind};
use pitot_model::text::check_json;
use pitot_model::time::isoformat;
use pitot_projects::Checkout;
use serde_json::Value;
use tokio::process::Command;

use super::scratch::ScratchFile;
use super::{Halt, Job, Result};
use crate::process::marker::marker;
use crate::process::{Exit, Supervisor, file_limit, find_program};
use crate::work_folder::check_readable;

pub struct Launch<'a> {
    job: &'a Job<'a>,
    checkout: &'a Checkout,
    pub process: &'a Process,
    cwd: PathBuf,
    env: Vec<(&'a str, String)>,
    output: ScratchFile,
    extra: ScratchFile,
    /// What the processes of an Airflow file's task take for Airflow's database.
    airflow_database: ScratchFile,
    _new_folder: Option<tempfile::TempDir>,
}

impl<'a> Launch<'a> {
    pub async fn prepare(job: &'a Job<'a>, process: &'a Process) -> Result<Self> {
        let checkout = job.checkout().await?;
        let folder = &checkout.folder_of(&job.context.run.dag);
        let cwd = process.cwd.as_ref().map(|cwd| job.scope.text(cwd)).transpose()?;
        let new_folder =
            process.starts_in_a_new_folder.then(|| tempfile::tempdir_in(&job.site.host().scratch)).transpose()?;
        let cwd = match (&new_folder, cwd) {
            (Some(new), _) => new.path().to_owned(),
            (None, None) => job.work_folder(folder).await?,
            (None, Some(cwd)) if Path::new(&cwd).is_absolute() => PathBuf::from(cwd),
            (None, Some(cwd)) => {
                check_readable(folder).map_err(Halt::Postponed)?;
                folder.join(cwd).components().collect()
            }
        };
        let mut env = Vec::new();
        for (name, template) in &process.env {
            env.push((name.as_str(), job.scope.text(template).map_err(|error| format!("env {name}: {error}"))?));
        }
        let output = ScratchFile::named(job, "output");
        let extra = ScratchFile::named(job, "extra");
        let airflow_database = ScratchFile::named(job, "airflow.db");
        Ok(Self { job, checkout, process, cwd, env, output, extra, airflow_database, _new_folder: new_folder })
    }

    /// Looks for a program on the task's own `PATH`.
    pub fn find(&self, program: &str) -> Result<PathBuf> {
        let own = self.env.iter().find(|(name, _)| *name == "PATH").map(|(_, path)| OsStr::new(path));
        let inherited = self.job.site.host().environment.get(OsStr::new("PATH")).map(|path| &**path);
        let of_project = self.checkout.setup().variable("PATH");
        Ok(find_program(program.as_ref(), own.or(of_project.as_deref().map(OsStr::new)).or(inherited), &self.cwd)?)
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let inherited = self.job.site.host().environment.iter().filter(|_| !self.process.inherits_nothing);
        command.current_dir(&self.cwd).env_clear().envs(inherited).env("PWD", &self.cwd);
        command.envs(self.checkout.setup().variables().filter(|_| !self.process.inherits_nothing));
        if self.job.context.is_from_airflow() && !self.process.inherits_nothing {
            let home = pitot_airflow::Home::of(self.checkout.setup());
            command.envs(home.environment(&self.job.site.host().scratch, self.airflow_database.path()));
        }
        command.envs(self.env.iter().map(|(name, value)| (name, value)));
        command.env("PITOT_OUTPUT", self.output.path()).env("PITOT_EXTRA", self.extra.path());
        command.env("PITOT_DAG_FOLDER", self.checkout.folder_of(&self.job.context.run.dag));
        let context = self.job.context;
        let run = &self.job.context.run.run;
        let try_number = context.instance.try_number.to_string();
        let date = isoformat(run.logical_date);
        let owner = context.task().owner.as_ref().or(context.run.dag.owner.as_ref());
        // Airflow 3 has renamed the variable of the date. A YAML task gets both names.
        let date_names: &[&str] = match (context.is_from_airflow(), context.run.dag.names_runs_by_date) {
            (true, true) => &["PITOT_LOGICAL_DATE", "AIRFLOW_CTX_EXECUTION_DATE"],
            // Airflow 3 gives no date to a run that assets started.
            (true, false) if run.kind == RunKind::Dataset => &["PITOT_LOGICAL_DATE"],
            (true, false) => &["PITOT_LOGICAL_DATE", "AIRFLOW_CTX_LOGICAL_DATE"],
            (false, _) => &["PITOT_LOGICAL_DATE", "AIRFLOW_CTX_LOGICAL_DATE", "AIRFLOW_CTX_EXECUTION_DATE"],
        };
        for (names, value) in [
            (&["PITOT_DAG", "AIRFLOW_CTX_DAG_ID"][..], &*run.dag),
            (&["PITOT_RUN_ID", "AIRFLOW_CTX_DAG_RUN_ID"], &run.run_id),
            (&["PITOT_TASK", "AIRFLOW_CTX_TASK_ID"], &context.task().id),
            (&["PITOT_TRY", "AIRFLOW_CTX_TRY_NUMBER"], &try_number),
            (date_names, &date),
            (&["AIRFLOW_CTX_DAG_OWNER"], owner.map_or("airflow", String::as_str)),
        ] {
            command.envs(names.iter().map(|name| (name, value)));
        }
        command
    }

    pub async fn run(&self, command: Command) -> Result<Exit> {
        let Job { site, attempt, log, stop, .. } = *self.job;
        let program = PathBuf::from(command.as_std().get_program());
        let supervisor = Supervisor {
            marker: marker(&site.host().incarnation, attempt),
            groups: &site.host().groups,
            log,
            stop,
            is_from_airflow: self.job.context.is_from_airflow(),
        };
        let ran = supervisor.run(file_limit::restore_for(command)).await;
        self.job.move_data_folders().await;
        let exit = ran.map_err(|error| self.explain(&program, &error))?.ok_or(Halt::Stopped)?;
        if self.airflow_database.path().exists() {
            return Err("a program of the task has opened Airflow's database, which Pitot does not have; \
                        use a template for a variable or a connection, and `pitot` in place of Airflow's command line"
                .into());
        }
        match file_limit::failure_to_start(&program, &exit) {
            Some(error) => Err(self.explain(&program, &error).into()),
            None => Ok(exit),
        }
    }

    fn explain(&self, program: &Path, error: &io::Error) -> String {
        let cause = match error.kind() {
            ErrorKind::InvalidInput => "an argument or variable holds a NUL character".to_owned(),
            _ if !self.cwd.is_dir() => {
                format!("the task's folder {} does not exist on this worker", self.cwd.display())
            }
            _ if self.cwd.join(".").metadata().is_err() => {
                format!("the task's folder {} may not be entered", self.cwd.display())
            }
            ErrorKind::NotFound if program.exists() => "the interpreter on its #! line does not exist".to_owned(),
            ErrorKind::NotFound => "there is no such file".to_owned(),
            ErrorKind::PermissionDenied => "it may not be executed; try chmod +x".to_owned(),
            ErrorKind::ArgumentListTooLong => "an argument or variable is too long; pass it in a file".to_owned(),
            _ => error.to_string(),
        };
        format!("cannot start {}: {cause}", program.display())
    }

    pub fn skips(&self, exit: &Exit) -> bool {
        exit.status.code().is_some_and(|code| self.process.skip_on_exit_code.contains(&code))
    }

    pub async fn conclude(&self, exit: Exit) -> Result<Outcome> {
        if self.skips(&exit) {
            return Ok(Outcome::Skipped { reason: describe(&exit, exit.stderr.as_ref().or(exit.stdout.as_ref())) });
        }
        let joins_streams = self.process.joins_streams;
        if !exit.status.success() {
            return Err(describe(&exit, if joins_streams { &exit.stdout } else { &exit.stderr }.as_ref()).into());
        }
        let output = match self.output.read_json("the task's output in $PITOT_OUTPUT", OUTPUT_BYTES)? {
            Some(output) => output,
            None if self.process.discards_output => Value::Null,
            None if self.job.context.is_from_airflow() => self.returned_line(&exit).await?,
            None => self.last_line(exit.stdout.into()).await,
        };
        let extra = match self.extra.read_json("the extra in $PITOT_EXTRA", EXTRA_BYTES)? {
            None => JsonMap::new(),
            Some(Value::Object(extra)) => extra,
            Some(_) => return Err("the extra in $PITOT_EXTRA must be a JSON object".into()),
        };
        self.job.success(output, extra)
    }

    /// Returns the last line of stdout as the output, or null if it is too long.
    async fn last_line(&self, line: Value) -> Value {
        let Err(cause) = check_json("its last line", &line, SHORT_OUTPUT_BYTES) else { return line };
        // Of a huge line only the start is kept, so its true size is unknown.
        let cause = if line.as_str().is_some_and(|text| text.len() > SHORT_OUTPUT_BYTES) {
            format!("its last line is longer than the limit of {SHORT_OUTPUT_BYTES} bytes; write it to $PITOT_OUTPUT")
        } else {
            cause.to_string()
        };
        self.job.no_output(cause).await
    }

    /// Returns the output of a `BashOperator`. A line that is too long for an output is pushed as an XCom instead.
    async fn returned_line(&self, exit: &Exit) -> Result<Value> {
        let too_long =
            || format!("its last line is longer than the {XCOM_BYTES} bytes of an XCom; set do_xcom_push=False");
        let line = Value::from(exit.final_line.text().ok_or_else(too_long)?);
        if check_json("its last line", &line, SHORT_OUTPUT_BYTES).is_ok() {
            return Ok(line);
        }
        self.job.push_xcom("return_value", line).await.map(|()| Value::Null)
    }
}

/// Says how a process ended. `line` is a line of its output that may tell why.
pub fn describe(exit: &Exit, line: Option<&String>) -> String {
    let ending = match (exit.status.code(), exit.status.signal()) {
        (Some(code), _) => format!("exit code {code}"),
        (None, Some(_)) => format!("killed by {}", exit.status).replace("signal:", "signal"),
        (None, None) => exit.status.to_string(),
    };
    line.map_or_else(|| ending.clone(), |line| format!("{ending}: {}", line.trim_start()))
}
