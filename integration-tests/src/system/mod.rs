//! Programs, processes, ports and folders: what every server is made of. Linux only, since it reads `/proc`.

mod port;
pub(crate) mod prepared;
mod process;
pub(crate) mod programs;
mod provider;
pub(crate) mod tree;
mod usage;

use std::path::Path;

use tempfile::TempDir;

pub use port::Port;
pub(crate) use process::Process;
pub use usage::{Memory, memory};
pub(crate) use usage::{cpu_time, proportional_memory};

pub(crate) fn temp_folder(name: &str) -> TempDir {
    TempDir::with_prefix(format!("pitot-test-{name}-")).expect("make a temporary folder")
}

/// The lines of a file that another process appends to: none if it is missing, and never half of one.
pub fn complete_lines(path: &Path) -> Vec<String> {
    let bytes = std::fs::read(path).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(String::from).collect()
}
