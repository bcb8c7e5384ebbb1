//! `PITOT_*` variables as env files and compose files really set them: blank, or with a space or a CR at the end.

use std::ffi::OsStr;

use clap::{Arg, Command};

/// A blank one of these may be a secret that failed to arrive, and Pitot must not start afresh without it.
const NEVER_BLANK: [&str; 2] = ["PITOT_DB", "PITOT_NATS"];

/// A blank one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    tidy(name).filter(|value| !value.is_empty())
}

fn tidy(name: impl AsRef<OsStr>) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned())
}

pub fn with_tidy_variables(command: Command) -> Command {
    command.mut_args(with_tidy_variable).mut_subcommands(with_tidy_variables)
}

fn with_tidy_variable(argument: Arg) -> Arg {
    let Some(name) = argument.get_env() else { return argument };
    match tidy(name) {
        Some(value) if value.is_empty() && !NEVER_BLANK.iter().any(|kept| name == *kept) => argument.env(None),
        Some(value) if std::env::var(name).is_ok_and(|written| written != value) => {
            argument.env(None).default_value(&*value.leak()).hide_default_value(true)
        }
        _ => argument,
    }
}
