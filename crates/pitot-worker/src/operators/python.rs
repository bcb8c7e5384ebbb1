//! `python`: a function in the author's file.

use pitot_model::definition::PythonCall;
use pitot_model::record::Outcome;
use pitot_model::text::JsonTemplate;
use serde_json::{Value, json};

use super::launch::Launch;
use super::scratch::ScratchFile;
use super::{Halt, Job, Result};
use crate::process::{Exit, find_program};
use crate::work_folder::check_readable;

const RUNNER: &str = include_str!("python_runner.py");

pub async fn run(job: &Job<'_>, call: &PythonCall) -> Result<Outcome> {
    let checkout = job.checkout().await?;
    let folder = checkout.folder_of(&job.context.run.dag);
    check_readable(&folder).map_err(Halt::Postponed)?;
    let file = folder.join(&call.file);
    if !file.is_file() {
        return Err(format!("there is no Python file {}", file.display()).into());
    }
    let render = |given: &Option<JsonTemplate>, none: Value| given.as_ref().map_or(Ok(none), |it| job.scope.json(it));
    let args = render(&call.args, json!([]))?;
    let kwargs = render(&call.kwargs, json!({}))?;
    if !args.is_array() || !kwargs.is_object() {
        return Err("`args` must give a list, and `kwargs` a mapping".into());
    }
    let request = json!({"file": file.to_string_lossy(), "function": call.function, "args": args, "kwargs": kwargs});
    let request = ScratchFile::holding(job, "call", &request.to_string())?;
    let launch = Launch::prepare(job, &call.process).await?;
    // The interpreter is looked up on the project's `PATH`, whatever the task sets.
    let path = checkout.setup().variable("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
    let python = find_program(&checkout.setup().python, path.as_deref(), &folder);
    let mut command = launch.command(&python.map_err(|error| format!("{error}; name an interpreter with --python"))?);
    // Python 3.13 imports from the working folder before the runner's first line. The runner takes this away again.
    if !command.as_std().get_envs().any(|(name, _)| name == "PYTHONSAFEPATH") {
        command.env("PYTHONSAFEPATH", "pitot");
    }
    // Unbuffered, so that the log is live. No bytecode, so that nothing is written into the DAG folder.
    command.args(["-u", "-B", "-c", RUNNER]).arg(request.path());
    let exit = launch.run(command).await?;
    launch.conclude(Exit { stdout: None, ..exit }).await
}
