//! The limit of open files. Pitot raises its own, and starts tasks under the one that it was given, because programs
//! that use `select` break on a descriptor above 1,023.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::process::Command;

use super::program::is_program;
use super::{Exit, find_program};

static ORIGINAL: OnceLock<Original> = OnceLock::new();

struct Original {
    soft_limit: u64,
    /// The program that sets a limit and then becomes the task. For Pitot to do that itself it would have to fork,
    /// which is slow in a large process.
    prlimit: PathBuf,
}

/// Raises this process's soft limit to its hard limit, unless tasks could then not be given the original one.
pub fn raise() -> io::Result<()> {
    let limit = getrlimit(Resource::Nofile);
    let Some(soft_limit) = limit.current.filter(|_| limit.current != limit.maximum) else { return Ok(()) };
    let find = |path: Option<&OsStr>| find_program(Path::new("prlimit"), path, Path::new("/"));
    let prlimit = find(None).or_else(|_| find(std::env::var_os("PATH").as_deref())).map_err(io::Error::other)?;
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, maximum: limit.maximum })?;
    ORIGINAL.get_or_init(|| Original { soft_limit, prlimit });
    Ok(())
}

/// For a process that has inherited a raised limit: notes `soft_limit` as the original one.
pub fn inherit(soft_limit: u64) -> io::Result<()> {
    setrlimit(Resource::Nofile, Rlimit { current: Some(soft_limit), ..getrlimit(Resource::Nofile) })?;
    raise()
}

/// The soft limit that this process was started with, if it has been raised since.
pub fn original() -> Option<u64> {
    ORIGINAL.get().map(|original| original.soft_limit)
}

/// Makes a command run under the original limit. The command must inherit no variables.
pub(crate) fn restore_for(command: Command) -> Command {
    let Some(Original { soft_limit, prlimit }) = ORIGINAL.get() else { return command };
    let task = command.as_std();
    let mut limited = Command::new(prlimit);
    limited.arg(format!("--nofile={soft_limit}:")).arg("--").arg(task.get_program()).args(task.get_args());
    limited.env_clear().envs(task.get_envs().filter_map(|(name, value)| Some((name, value?))));
    if let Some(folder) = task.get_current_dir() {
        limited.current_dir(folder);
    }
    limited
}

/// Returns why `program` never began, if `exit` is that of a `prlimit` which could not execute it.
pub(crate) fn failure_to_start(program: &Path, exit: &Exit) -> Option<io::Error> {
    ORIGINAL.get()?;
    let complaint = exit.stderr.as_ref()?.strip_prefix("prlimit: ")?;
    let (_, cause) = complaint.split_once(&format!("{}: ", program.display()))?;
    match exit.status.code()? {
        127 => Some(ErrorKind::NotFound.into()),
        126 if !is_program(program) => Some(ErrorKind::PermissionDenied.into()),
        126 => Some(io::Error::other(cause.to_owned())),
        _ => None,
    }
}
