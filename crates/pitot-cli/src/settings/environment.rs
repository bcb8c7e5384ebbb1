//! Reads `PITOT_*` variables, which env files and compose files often leave blank, or end with a space or a CR.

use std::ffi::OsStr;

use clap::{Arg, Command};

/// These variables do not count as unset when they are blank. A blank one may be a secret that failed to arrive, and
/// Pitot must not start on a new, empty store or bus in its place.
const NEVER_BLANK: [&str; 2] = ["PITOT_DB", "PITOT_NATS"];

/// Returns an environment variable without the space around it. A blank one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    trimmed_variable(name).filter(|value| !value.is_empty())
}

fn trimmed_variable(name: impl AsRef<OsStr>) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned())
}

/// Makes clap read the variables of every argument as [`variable`] does.
pub fn with_trimmed_variables(command: Command) -> Command {
    command.mut_args(with_trimmed_variable).mut_subcommands(with_trimmed_variables)
}

fn with_trimmed_variable(argument: Arg) -> Arg {
    let Some(name) = argument.get_env() else { return argument };
    match trimmed_variable(name) {
        Some(value) if value.is_empty() && !NEVER_BLANK.iter().any(|kept| name == *kept) => argument.env(None),
        Some(value) if std::env::var(name).is_ok_and(|written| written != value) => {
            argument.env(None).default_value(&*value.leak()).hide_default_value(true)
        }
        _ => argument,
    }
}
