//! The `pitot` binary: arguments and wiring.

mod commands;
mod foundation;
mod node;
mod output;
mod settings;
mod state;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

use crate::commands::Command;
use crate::settings::Global;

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
}

fn main() -> ExitCode {
    let Arguments { command, global } = Arguments::parse();
    // The NATS client logs every failed attempt to connect, where the bus logs the outage once.
    let quiet_libraries = || EnvFilter::new(format!("error,async_nats=off,pitot={}", command.log_level()));
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_env("PITOT_LOG").unwrap_or_else(|_| quiet_libraries()))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .init();
    match run(command, global) {
        Ok(code) => code,
        // Whoever reads the output has seen enough, as `head` does.
        Err(error)
            if error.downcast_ref().is_some_and(|io: &std::io::Error| io.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", output::printable(&output::with_causes(&error)));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, global: Global) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command.run(global.load()?));
    // A blocking call, such as a read from a dead mount, must not keep the process alive.
    runtime.shutdown_background();
    outcome
}
