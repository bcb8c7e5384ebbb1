//! What a worker's processes have in common, worked out once.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use pitot_connect::is_own_variable;

use crate::process::marker::{MARKER, MarkerFilter};
use crate::process::{Environment, Groups, Tree, find_program};

pub struct Host {
    /// Names this start of the worker: see [`crate::process::marker`].
    pub incarnation: String,
    /// The variables that tasks inherit.
    pub environment: Environment,
    /// Bash is looked up on Pitot's own `PATH`, whatever a task sets. If it is missing, only the tasks that need it fail.
    pub bash: Result<PathBuf, String>,
    pub scratch: PathBuf,
    pub groups: Groups,
}

impl Host {
    /// Clears away the processes and files of the node's earlier incarnations. This blocks the thread.
    pub fn prepare(incarnation: String, scratch: &Path) -> io::Result<Self> {
        Tree::new(MarkerFilter::NodeOf(incarnation.clone()), None).kill();
        _ = std::fs::remove_dir_all(scratch);
        Self::beside_earlier_workers(incarnation, scratch)
    }

    /// Like [`Self::prepare`], but leaves the processes and files of the workers that still run on the node.
    pub fn beside_earlier_workers(incarnation: String, scratch: &Path) -> io::Result<Self> {
        let scratch = std::path::absolute(scratch)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&scratch).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot make the folder {}: {error}", scratch.display()))
        })?;
        let is_own = |name: &str| name == MARKER || is_own_variable(name);
        let environment = std::env::vars_os().filter(|(name, _)| !is_own(&name.to_string_lossy())).collect();
        let path = std::env::var_os("PATH");
        let bash = find_program("bash".as_ref(), path.as_deref(), &std::env::current_dir()?);
        Ok(Self { incarnation, environment, bash, scratch, groups: Groups::default() })
    }
}
