//! What the page and the terminal are built on. The page itself has its tests in `crates/pitot-server/page`.

mod beyond_one_machine;
mod finding;
mod openapi;
mod openlineage;
mod people;
mod reasons;
mod sign_in;
mod terminal;
mod views;
mod what_happened;

use pitot_integration_tests::{Pitot, in_time};

/// Runs `pitot` on a pseudo-terminal.
fn at_a_terminal(pitot: &Pitot, args: &[&str]) -> tokio::process::Command {
    let plain = pitot.command(args);
    let line = format!("exec '{}' {}", plain.get_program().display(), args.join(" "));
    let mut script = tokio::process::Command::new("script");
    script.args(["--quiet", "--return", "--flush", "--command", &line, "/dev/null"]).env_clear();
    script.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?)))).env("TERM", "xterm");
    script.current_dir(pitot.path("")).kill_on_drop(true);
    script
}

async fn screen_of(mut command: tokio::process::Command) -> String {
    String::from_utf8(in_time("the command", command.output()).await.unwrap().stdout).unwrap()
}
