//! Finds and ends all that a task started, wherever it has moved to.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, getpgid, kill_process_group};
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::marker::MarkerFilter;

/// The time between SIGTERM and SIGKILL.
pub const TERM_GRACE: Duration = Duration::from_secs(3);
/// A process that is stuck in the kernel outlasts SIGKILL, and must not hold the worker up.
const KILL_WAIT: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(5);

/// The processes that carry a marker, their descendants, and the groups of both. Its methods block.
pub struct Tree {
    filter: MarkerFilter,
    /// A task's main process, which may have cleared its environment.
    leader: Option<Pid>,
    /// The members found so far, with their start times. They are remembered because the death of its parent can cut a
    /// process's only tie to the tree.
    seen: HashSet<(sysinfo::Pid, u64)>,
    /// The members' process groups. The leader's comes first, so that a task gets its signal before it sees its
    /// children die.
    groups: Vec<Pid>,
}

impl Tree {
    pub fn new(filter: MarkerFilter, leader: Option<Pid>) -> Self {
        Self { filter, leader, seen: HashSet::new(), groups: leader.into_iter().collect() }
    }

    /// Sends SIGTERM, and SIGKILL to whatever is left after [`TERM_GRACE`].
    pub fn terminate(mut self) {
        self.find_members();
        self.signal(Signal::TERM);
        self.signal(Signal::CONT);
        repeat_while(TERM_GRACE, || self.find_members());
        self.kill();
    }

    /// Sends SIGKILL, and repeats that for processes that have moved to a new group meanwhile.
    pub fn kill(mut self) {
        repeat_while(KILL_WAIT, || {
            let any_alive = self.find_members();
            self.signal(Signal::KILL);
            any_alive
        });
    }

    fn signal(&mut self, signal: Signal) {
        self.groups.retain(|&group| kill_process_group(group, signal).is_ok());
    }

    /// Notes the live members and their groups, and says whether there are any.
    fn find_members(&mut self) -> bool {
        let Ok(mut system) = System::new().inspect_err(|error| tracing::warn!("cannot list processes: {error}")) else {
            return false;
        };
        let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let living = || system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie);
        let mut children = HashMap::<_, Vec<&Process>>::new();
        for process in living() {
            children.entry(process.parent()).or_default().push(process);
        }

        let leader = self.leader.take();
        let mut found = Vec::from_iter(living().filter(|process| {
            leader.is_some_and(|leader| to_pid(process.pid().as_u32()) == Some(leader))
                || self.seen.contains(&(process.pid(), process.start_time()))
                || process.environ().iter().any(|variable| self.filter.accepts(variable))
        }));
        let any_alive = !found.is_empty();
        while let Some(process) = found.pop() {
            self.seen.insert((process.pid(), process.start_time()));
            let group = to_pid(process.pid().as_u32()).and_then(|pid| getpgid(Some(pid)).ok());
            // A signal to group 1 would go to every process there is.
            let new = group.filter(|group| !group.is_init() && !self.groups.contains(group));
            self.groups.extend(new);
            found.extend(children.remove(&Some(process.pid())).unwrap_or_default());
        }
        any_alive
    }
}

pub fn to_pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}

fn repeat_while(limit: Duration, mut again: impl FnMut() -> bool) {
    let deadline = Instant::now() + limit;
    let mut pause = FIRST_PAUSE;
    while again()
        && let Some(left) = deadline.checked_duration_since(Instant::now())
    {
        std::thread::sleep(pause.min(left));
        pause *= 2;
    }
}
