//! What one process costs, without its children.

use std::fs;
use std::time::Duration;

use super::tree;

/// Linux reports CPU time in hundredths of a second, whatever its real tick.
const TICK_MILLIS: u64 = 10;

/// A process's memory, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub rss: u64,
    pub peak_rss: u64,
}

pub fn memory(pid: u32) -> Memory {
    Memory { rss: bytes(pid, "status", "VmRSS:"), peak_rss: bytes(pid, "status", "VmHWM:") }
}

/// Resident bytes, with each shared page divided among its users. Only root can read this of Pitot itself.
pub(crate) fn proportional_memory(pid: u32) -> u64 {
    bytes(pid, "smaps_rollup", "Pss:")
}

fn bytes(pid: u32, file: &str, label: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).expect("the process is running");
    let value = text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    1024 * value.and_then(|kib| kib.parse::<u64>().ok()).expect("the process is running")
}

pub(crate) fn cpu_time(pid: u32) -> Duration {
    Duration::from_millis(TICK_MILLIS * tree::stat(pid).expect("the process is running").cpu_ticks)
}
