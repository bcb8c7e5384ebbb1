//! Holding a task in its running state for as long as a scenario needs.

use std::fs;
use std::path::{Path, PathBuf};

use crate::system::complete_lines;
use crate::system::tree::is_alive;
use crate::wait::eventually_ok;

/// A task that runs `$ROOT/gate NAME` blocks there until the gate of that name is opened.
pub struct Gate {
    name: String,
    open: PathBuf,
    arrivals: PathBuf,
}

impl Gate {
    pub(super) fn new(root: &Path, name: &str) -> Self {
        let file = |kind: &str| root.join(format!("gates/{name}.{kind}"));
        Self { name: name.into(), open: file("open"), arrivals: file("arrivals") }
    }

    /// Opens the gate, for the tasks that wait at it and all that come later.
    pub fn open(&self) {
        fs::write(&self.open, "").expect("open the gate");
    }

    pub fn close(&self) {
        fs::remove_file(&self.open).expect("close an open gate");
    }

    /// The ids of all processes that have reached the gate, in order.
    pub fn arrivals(&self) -> Vec<u32> {
        complete_lines(&self.arrivals).iter().map(|pid| pid.parse().expect("a process id")).collect()
    }

    /// Returns how many of the processes that reached the gate are still alive.
    pub fn waiting(&self) -> usize {
        self.arrivals().into_iter().filter(|&pid| is_alive(pid)).count()
    }

    /// Waits until at least `count` processes have reached the gate, and returns them all.
    pub async fn wait_for_arrivals(&self, count: usize) -> Vec<u32> {
        eventually_ok(&format!("{count} tasks at gate {}", self.name), async || match self.arrivals() {
            arrivals if arrivals.len() >= count => Ok(arrivals),
            arrivals => Err(format!("{} tasks", arrivals.len())),
        })
        .await
    }
}
