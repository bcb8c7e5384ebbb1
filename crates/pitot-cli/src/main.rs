//! The `pitot` binary. It parses arguments and settings, starts the roles of a process, and prints results.
//!
//! Commands that need a running Pitot reach it through `pitot-client`. This crate makes no scheduling decision, and
//! builds no API path itself. The doc comments of clap's types are the public `--help` texts.

// These macros panic or block when their stream is closed or unread. See `stderr` and `output`.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod commands;
mod executor;
mod login;
mod node;
mod output;
mod prefix;
mod privacy;
mod resources;
mod restart;
mod settings;
mod state;
mod stderr;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser};
use tracing_subscriber::EnvFilter;

use crate::commands::Command;
use crate::restart::RestartedAs;
use crate::settings::Global;

/// Tokio wakes its spare threads in turn, so with its default of 10 s even light work keeps every one of them alive.
const SPARE_THREAD_KEEP_ALIVE: Duration = Duration::from_millis(250);

/// An event-driven dataset and trigger engine.
///
/// Settings come from flags, PITOT_* variables and pitot.toml, in that order.
#[derive(Parser)]
#[command(name = "pitot", version, max_term_width = 110)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
    /// Pitot adds this to its own command line when it restarts in place
    #[arg(long, global = true, hide = true)]
    restarted_as: Option<RestartedAs>,
}

fn main() -> ExitCode {
    let matches = settings::with_trimmed_variables(Arguments::command()).get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Err(error) = privacy::hide_secrets().and_then(|()| stderr::start().context("cannot start a thread")) {
        _ = writeln!(std::io::stderr(), "{}", error_line(&error));
        return ExitCode::FAILURE;
    }
    let code = match run(arguments) {
        Ok(code) => code,
        // Whoever reads the output has seen enough, as `head` does.
        Err(error)
            if error.downcast_ref().is_some_and(|io: &std::io::Error| io.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            stderr::say(&error_line(&error));
            ExitCode::FAILURE
        }
    };
    stderr::flush();
    code
}

fn error_line(error: &anyhow::Error) -> String {
    format!("error: {}", output::printable(&output::with_causes(error)))
}

fn start_logging(level: &str) -> anyhow::Result<()> {
    // The NATS client logs every failed attempt to connect, where the bus logs the outage once.
    let quiet_libraries = format!("error,async_nats=off,pitot={level}");
    let filter = settings::variable("PITOT_LOG").unwrap_or(quiet_libraries);
    // Any other bare word would be taken for the name of a library, and silence the log.
    let is_sound = filter.contains('=') || filter.parse::<tracing::level_filters::LevelFilter>().is_ok();
    anyhow::ensure!(is_sound, "PITOT_LOG must be error, warn, info, debug or trace, or a filter such as pitot=debug");
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_new(filter).context("PITOT_LOG cannot be read")?)
        .with_writer(|| stderr::LogWriter)
        .with_ansi(console::colors_enabled_stderr())
        .with_target(false)
        .init();
    Ok(())
}

fn run(Arguments { command, global, restarted_as }: Arguments) -> anyhow::Result<ExitCode> {
    start_logging(command.log_level())?;
    if restarted_as == Some(RestartedAs::Keeper) {
        return tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(restart::run_as_keeper());
    }
    if let Err(error) = pitot_worker::file_limit::raise() {
        tracing::info!("the limit of open files stays as it is: {error}");
    }
    let runtime =
        tokio::runtime::Builder::new_multi_thread().thread_keep_alive(SPARE_THREAD_KEEP_ALIVE).enable_all().build()?;
    let run_command = async |keeper| command.run(settings::Context { keeper, ..global.load()? }).await;
    let outcome = runtime.block_on(async {
        match restarted_as {
            Some(_) => restart::run_as_generation(run_command).await,
            None => run_command(None).await,
        }
    });
    // A blocking call, such as a read from a dead mount, must not keep the process alive.
    runtime.shutdown_background();
    outcome
}
