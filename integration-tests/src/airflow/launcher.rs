//! Starts and kills the services of one Airflow, which are children of `launcher.py`.

use std::collections::HashMap;
use std::fs;
use std::io::{self, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::START_DEADLINE;
use crate::system::{Process, complete_lines, tree};
use crate::{eventually, eventually_within};

pub(super) const SCRIPT: &str = include_str!("launcher.py");
const SHOWN_LOG_LINES: usize = 150;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Service {
    /// The web server of Airflow 2, or the API server of Airflow 3.
    Server,
    DagProcessor,
    /// The scheduler, with the workers of its `LocalExecutor`.
    Scheduler,
    Triggerer,
}

impl Service {
    pub const ALL: [Self; 4] = [Self::Server, Self::DagProcessor, Self::Scheduler, Self::Triggerer];
}

/// Dropping this ends all the services. They share one log.
pub(super) struct Launcher {
    process: Process,
    orders: PipeWriter,
    home: PathBuf,
    server_command: String,
    running: HashMap<Service, u32>,
}

impl Launcher {
    /// `command` runs `launcher.py` in the folder `home`.
    pub(super) fn spawn(command: Command, home: &Path, server_command: String) -> Self {
        let (input, orders) = io::pipe().expect("make a pipe");
        let mut process = Process::new("Airflow", command, home.join("services.log"));
        process.shown_lines = SHOWN_LOG_LINES;
        process.command.stdin(input);
        process.spawn();
        Self { process, orders, home: home.to_owned(), server_command, running: HashMap::new() }
    }

    /// Returns once the service's process exists.
    pub(super) async fn start(&mut self, service: Service) {
        assert!(!self.running.contains_key(&service), "Airflow's {service:?} is already running");
        let command = match service {
            Service::Server => self.server_command.as_str(),
            Service::DagProcessor => "airflow dag-processor",
            Service::Scheduler => "airflow scheduler --skip-serve-logs",
            Service::Triggerer => "airflow triggerer --skip-serve-logs",
        };
        let pid_file = self.home.join(format!("{service:?}.pid"));
        fs::remove_file(&pid_file).ok();
        writeln!(self.orders, "{service:?} {command}").expect("write to Airflow's launcher");
        let pid = eventually_within(START_DEADLINE, &format!("Airflow's {service:?} to start"), async || {
            assert!(self.process.is_running(), "Airflow's launcher has ended");
            complete_lines(&pid_file).pop().ok_or_else(String::new)
        })
        .await;
        self.running.insert(service, pid.parse().expect("a process id"));
    }

    pub(super) async fn kill(&mut self, service: Service) {
        let processes = self.processes(service);
        assert!(!processes.is_empty(), "Airflow's {service:?} is not running");
        tree::kill(&Vec::from_iter(processes.iter().filter_map(|&pid| tree::stat(pid)).map(|stat| stat.member)));
        let have_ended = async || (!processes.iter().any(|&pid| tree::is_alive(pid))).then_some(());
        eventually(&format!("Airflow's {service:?} to end"), have_ended).await;
        self.running.remove(&service);
    }

    /// Returns the living processes of the service.
    pub(super) fn processes(&self, service: Service) -> Vec<u32> {
        let Some(&pid) = self.running.get(&service) else { return Vec::new() };
        tree::descendants(pid).into_iter().chain([pid]).filter(|&pid| tree::is_alive(pid)).collect()
    }
}
