//! Keeps the secrets that this process was started with from tasks, which run as the same user.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

/// The flags whose URL may hold a password, each with the variable that means the same.
const URL_FLAGS: [(&str, &str); 2] = [("--db", "PITOT_DB"), ("--nats", "PITOT_NATS")];

/// Closes this process's environment and memory to others of its user. Call it before any thread is started.
pub fn hide_secrets() -> Result<()> {
    // A worker finds the processes of its tasks by their environment, so a `pitot` that a task runs stays open.
    #[cfg(target_os = "linux")]
    if std::env::var_os(pitot_worker::MARKER).is_none() {
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
            .context("cannot close this process's environment to tasks")?;
    }
    move_passwords_to_the_environment()
}

/// Anyone may read a command line. So if it holds a password, the process starts again, under the same id, with that
/// flag given as a variable.
fn move_passwords_to_the_environment() -> Result<()> {
    let mut arguments = Vec::from_iter(std::env::args_os());
    let mut variables = Vec::new();
    for (flag, variable) in URL_FLAGS {
        if let Some(url) = take_url_with_password(&mut arguments, flag) {
            variables.push((variable, url));
        }
    }
    if variables.is_empty() {
        return Ok(());
    }
    let error = Command::new(std::env::current_exe()?).arg0(&arguments[0]).args(&arguments[1..]).envs(variables).exec();
    Err(error).context("cannot take the password off the command line; give its URL as PITOT_DB or PITOT_NATS")
}

/// Removes `FLAG URL` or `FLAG=URL` from the arguments, if that URL may hold a password or a token.
fn take_url_with_password(arguments: &mut Vec<OsString>, flag: &str) -> Option<String> {
    let joined_prefix = format!("{flag}=");
    let mut flags = arguments.iter().take_while(|word| *word != "--");
    let start = flags.position(|word| word == flag || word.to_string_lossy().starts_with(&joined_prefix))?;
    let (url, end) = match arguments[start].to_str()?.strip_prefix(&joined_prefix) {
        Some(url) => (url.to_owned(), start + 1),
        None => (arguments.get(start + 1)?.to_str()?.to_owned(), start + 2),
    };
    if !url.contains('@') && !url.contains("password=") {
        return None;
    }
    arguments.drain(start..end);
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_flag_with_a_password_is_taken() {
        let cases = [
            ("up --db pg://u:p@h --slots 2", Some("pg://u:p@h"), "up --slots 2"),
            ("up --db=pg://h?password=p --json", Some("pg://h?password=p"), "up --json"),
            ("up --db sqlite://pitot.db", None, "up --db sqlite://pitot.db"),
            ("variables set -- --db a@b", None, "variables set -- --db a@b"),
        ];
        for (line, url, rest) in cases {
            let mut arguments = Vec::from_iter(line.split(' ').map(OsString::from));
            assert_eq!(take_url_with_password(&mut arguments, "--db").as_deref(), url);
            assert_eq!(arguments, Vec::from_iter(rest.split(' ').map(OsString::from)));
        }
    }
}
