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
    /// The interpreters are looked up on Pitot's own `PATH`, whatever a task sets. One that is missing fails only the
    /// tasks that need it.
    pub bash: Result<PathBuf, String>,
    pub python: Result<PathBuf, String>,
    pub scratch: PathBuf,
    pub groups: Groups,
}

impl Host {
    /// Clears away the processes and files of the node's earlier incarnations. This blocks the thread.
    pub fn prepare(incarnation: String, python: &Path, scratch: &Path) -> io::Result<Self> {
        Tree::new(MarkerFilter::NodeOf(incarnation.clone()), None).kill();
        _ = std::fs::remove_dir_all(scratch);
        Self::beside_earlier_workers(incarnation, python, scratch)
    }

    /// Like [`Self::prepare`], but leaves the processes and files of the workers that still run on the node.
    pub fn beside_earlier_workers(incarnation: String, python: &Path, scratch: &Path) -> io::Result<Self> {
        let scratch = std::path::absolute(scratch)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&scratch).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot make the folder {}: {error}", scratch.display()))
        })?;
        let is_own = |name: &str| name == MARKER || is_own_variable(name);
        let environment = std::env::vars_os().filter(|(name, _)| !is_own(&name.to_string_lossy())).collect();
        let path = std::env::var_os("PATH");
        let cwd = std::env::current_dir()?;
        let find = |name: &Path| find_program(name, path.as_deref(), &cwd);
        let python = find(python).map_err(|error| format!("{error}; name an interpreter with --python"));
        Ok(Self { incarnation, environment, bash: find("bash".as_ref()), python, scratch, groups: Groups::default() })
    }
}
