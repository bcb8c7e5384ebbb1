//! `bash`, `exec` and `wait_command`.

use pitot_model::definition::Process;
use pitot_model::record::Outcome;
use pitot_model::text::Template;
use pitot_template::Script;

use super::launch::{Launch, describe};
use super::scratch::ScratchFile;
use super::{Job, Result};
use crate::process::Exit;

/// Linux refuses an argument or variable of 128 KiB.
const INLINE_BYTES: usize = 96 * 1024;
/// The shell's codes for a command that cannot be run or found, which waiting will not mend.
const BROKEN_COMMAND: [i32; 2] = [126, 127];

pub async fn bash(job: &Job<'_>, script: &Template, process: &Process) -> Result<Outcome> {
    let launch = Launch::prepare(job, process).await?;
    launch.conclude(run_script(job, &launch, script).await?).await
}

pub async fn check(job: &Job<'_>, script: &Template, process: &Process) -> Result<Outcome> {
    let launch = Launch::prepare(job, process).await?;
    let exit = run_script(job, &launch, script).await?;
    let is_broken = exit.status.code().is_some_and(|code| BROKEN_COMMAND.contains(&code));
    if exit.status.success() || launch.skips(&exit) || is_broken {
        return launch.conclude(exit).await;
    }
    Ok(Outcome::NotYet { seen: describe(&exit, exit.stdout.as_ref().or(exit.stderr.as_ref())) })
}

pub async fn exec(job: &Job<'_>, argv: &[Template], process: &Process) -> Result<Outcome> {
    let launch = Launch::prepare(job, process).await?;
    let argv = job.scope.command(argv, process)?;
    let (program, arguments) = argv.split_first().ok_or("exec names no program")?;
    let mut command = launch.command(&launch.find(program)?);
    command.args(arguments);
    launch.conclude(launch.run(command).await?).await
}

async fn run_script(job: &Job<'_>, launch: &Launch<'_>, template: &Template) -> Result<Exit> {
    let Script { source, data } = job.scope.shell(template, launch.process)?;
    let source = if launch.process.joins_streams { format!("exec 2>&1; {source}") } else { source };
    let bash = job.site.host().bash.as_ref()?;
    let mut command = launch.command(bash);
    if source.len() + data.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() <= INLINE_BYTES {
        // The last argument is `$0`, by which bash calls itself in its messages. Airflow's is the path of bash.
        let name = if job.context.is_from_airflow() { bash.as_os_str() } else { std::ffi::OsStr::new("bash") };
        command.args(["-c", "--", &source]).arg(name).envs(data);
        return launch.run(command).await;
    }
    let assignments = data.iter().map(|(name, value)| format!("{name}='{}'; ", value.replace('\'', r"'\''")));
    let file = ScratchFile::holding(job, "sh", &(String::from_iter(assignments) + &source))?;
    command.arg(file.path());
    launch.run(command).await
}
