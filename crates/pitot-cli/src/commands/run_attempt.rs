//! `pitot run-attempt`, which is the command of a pod.

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Args;
use pitot_connect::{SecretKey, Vault};
use pitot_worker::{AttemptEnd, AttemptRunner, TASK_TOKEN, TASK_URL};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use tokio_util::sync::CancellationToken;

use crate::node::Signals;
use crate::settings;

/// The code with which shells report an end by SIGTERM.
const STOPPED: u8 = 143;

#[derive(Args)]
pub struct RunAttempt {
    /// The interpreter of Python tasks [default: the project's]
    #[arg(long, env = "PITOT_PYTHON")]
    python: Option<PathBuf>,
}

impl RunAttempt {
    pub async fn run(self) -> Result<ExitCode> {
        if std::process::id() == 1 {
            return run_as_init().await;
        }
        let required = |name| settings::variable(name).with_context(|| format!("{name} is not set"));
        let url = required(TASK_URL)?;
        let token = required(TASK_TOKEN)?;
        let environment =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let vault = Vault::new(SecretKey::generate(), environment, vec![token.clone()]);
        let python = match self.python {
            Some(path) if path.components().count() > 1 => Some(std::path::absolute(path)?),
            name => name,
        };
        let runner = AttemptRunner { url, token, vault, python, own_exe: std::env::current_exe()? };

        let mut signals = Signals::catch()?;
        let stop = CancellationToken::new();
        let stop_on_signal = stop.clone();
        tokio::spawn(async move {
            signals.next().await;
            stop_on_signal.cancel();
        });
        Ok(match Box::pin(runner.run(stop)).await? {
            AttemptEnd::Settled => ExitCode::SUCCESS,
            AttemptEnd::Stopped => ExitCode::from(STOPPED),
        })
    }
}

/// A container's first process inherits every orphan, and must reap it. Otherwise a script that waits for a daemon to
/// go would wait for ever. So that process runs the command again as its child, and passes on the signal to stop.
async fn run_as_init() -> Result<ExitCode> {
    let mut signals = Signals::catch()?;
    let child = Command::new(std::env::current_exe()?).args(std::env::args_os().skip(1)).spawn()?;
    let child = Pid::from_child(&child);
    let mut reaping = tokio::task::spawn_blocking(move || {
        loop {
            match wait(WaitOptions::empty()) {
                Ok(Some((pid, status))) if pid == child => return Ok(status),
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error),
            }
        }
    });
    let status = loop {
        tokio::select! {
            status = &mut reaping => break status??,
            () = signals.next() => kill_process(child, Signal::TERM).unwrap_or_default(),
        }
    };
    let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(code.unwrap_or(1) as u8))
}
