//! Finding and ending a process's descendants, whatever groups and sessions they have made.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

/// A thread that waits for a stopped child, as in `vfork`, never stops itself.
const STOP_WAIT: std::time::Duration = std::time::Duration::from_secs(5);

/// A process. Its start time tells it from a later one with the same number.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Member {
    pid: u32,
    started: u64,
}

/// What `/proc/PID/stat` says.
pub(crate) struct Stat {
    pub(crate) member: Member,
    pub(crate) ended: bool,
    pub(crate) cpu_ticks: u64,
    parent: u32,
}

pub(crate) fn stat(pid: u32) -> Option<Stat> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    // The second field, the name, may hold spaces and brackets. The others are numbered as in proc(5).
    let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
    let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
    Some(Stat {
        member: Member { pid, started: number(22)? },
        ended: matches!(fields[0], "Z" | "X"),
        cpu_ticks: number(14)? + number(15)?,
        parent: number(4)?.try_into().ok()?,
    })
}

/// Whether the process exists and has not ended.
pub fn is_alive(pid: u32) -> bool {
    stat(pid).is_some_and(|stat| !stat.ended)
}

pub(crate) fn signal(pid: u32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(pid.cast_signed()) {
        // Signalling fails only for a process that has just gone.
        kill_process(pid, signal).ok();
    }
    // On a busy machine, a process's other threads go on for a while after it was told to stop.
    let began = std::time::Instant::now();
    while signal == Signal::STOP && has_a_live_thread(pid) && began.elapsed() < STOP_WAIT {
        std::thread::yield_now();
    }
}

/// Whether any thread of the process has neither stopped nor ended.
fn has_a_live_thread(pid: u32) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut stats = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
    stats.any(|stat| stat.rsplit_once(") ").is_some_and(|(_, fields)| !fields.starts_with(['T', 'Z', 'X'])))
}

/// Those of `roots` that still exist, and all their descendants.
pub(crate) fn family(roots: &[Member]) -> Vec<Member> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all: Vec<_> = entries.filter_map(|entry| stat(entry.file_name().to_str()?.parse().ok()?)).collect();
    let mut family: Vec<_> = all.iter().map(|stat| stat.member).filter(|member| roots.contains(member)).collect();
    let mut next = 0;
    while let Some(&parent) = family.get(next) {
        let children = all.iter().filter(|stat| stat.parent == parent.pid).map(|stat| stat.member);
        family.extend(children.filter(|child| !roots.contains(child)));
        next += 1;
    }
    family
}

pub(crate) fn descendants(pid: u32) -> Vec<u32> {
    let family = family(&Vec::from_iter(stat(pid).map(|stat| stat.member)));
    family.iter().map(|member| member.pid).filter(|&other| other != pid && is_alive(other)).collect()
}

/// Stops the processes and all their descendants before killing them, so that none can start a child unseen.
pub(crate) fn kill(roots: &[Member]) {
    let mut frozen = Vec::new();
    loop {
        let found = family(roots);
        if found.iter().all(|member| frozen.contains(member)) {
            break;
        }
        found.iter().for_each(|member| signal(member.pid, Signal::STOP));
        frozen = found;
    }
    frozen.iter().for_each(|member| signal(member.pid, Signal::KILL));
}
