//! Follows `docs/tutorial.md` from an empty folder, by reading its code blocks in order.
//!
//! - A `yaml` block is saved under the path in the comment on its first line.
//! - An `sh` block is run in a shell.
//! - A `text` block is an excerpt of what the `sh` block before it prints.

use std::path::PathBuf;
use std::process::Stdio;
use std::{env, fs};

use pitot_integration_tests::{Pitot, Port, Signal, eventually_ok, in_time};
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

const PAGE: &str = include_str!("../../../docs/tutorial.md");

/// The address that the page shows. The test listens on a free port instead.
const DEFAULT_ADDRESS: &str = "127.0.0.1:7480";

/// Commands that change nothing, and so can be repeated until Pitot has caught up with the page.
const QUERIES: [&str; 5] = ["pitot datasets", "pitot events", "pitot why ", "pitot logs ", "pitot tasks show "];

/// The reader's folder and environment.
struct Terminal {
    root: TempDir,
    port: Port,
}

impl Terminal {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("project")).unwrap();
        fs::create_dir(root.path().join("bin")).unwrap();
        // The binary under test may have any name, and the page calls it `pitot`.
        let command = Pitot::builder().build().command(&[]);
        std::os::unix::fs::symlink(command.get_program(), root.path().join("bin/pitot")).unwrap();
        Self { root, port: Port::reserve() }
    }

    fn folder(&self) -> PathBuf {
        self.root.path().join("project")
    }

    fn shell(&self, script: &str) -> Command {
        let path = format!("{}:{}", self.root.path().join("bin").display(), env::var("PATH").unwrap());
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", script]).current_dir(self.folder()).stdin(Stdio::null()).kill_on_drop(true);
        shell.env_clear().env("PATH", path).env("HOME", self.root.path()).env("PITOT_LISTEN", self.port.address());
        shell
    }

    fn save(&self, yaml: &str) {
        let path = yaml.lines().next().and_then(|line| line.strip_prefix("# ")).expect("a comment names the file");
        fs::write(self.folder().join(path), yaml).unwrap();
    }

    /// Starts the server and checks the first line that it prints.
    async fn start(&self, script: &str, excerpt: &str) -> Child {
        let mut server = self.shell(&format!("exec {script}")).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(server.stdout.as_mut().unwrap()).lines();
        let greeting = in_time("the server's greeting", lines.next_line()).await.unwrap();
        assert_eq!(greeting.as_deref(), Some(excerpt));
        server
    }

    /// Runs a script once. Returns an error if it fails, or if its output lacks the excerpt.
    async fn run(&self, script: &str, excerpt: &str) -> Result<(), String> {
        let output = self.shell(script).output().await.unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        if output.status.success() && has_excerpt(&stdout, excerpt) {
            return Ok(());
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        Err(format!("`{script}` gave {}:\n{stdout}{stderr}\nThe page shows:\n{excerpt}", output.status))
    }
}

/// Returns the language and the text of each code block.
fn code_blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.trim_end().split_once('\n').unwrap()).collect()
}

/// Whether the excerpt's lines all occur in the output, in the same order.
fn has_excerpt(output: &str, excerpt: &str) -> bool {
    let mut printed = output.lines().map(single_spaced);
    excerpt.lines().map(single_spaced).all(|pattern| printed.any(|line| fits(&line, &pattern)))
}

fn single_spaced(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether the whole line fits the pattern, in which `…` stands for any text.
fn fits(line: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('…') else {
        return line == pattern;
    };
    let Some(tail) = line.strip_prefix(start) else {
        return false;
    };
    (0..=tail.len()).filter_map(|at| tail.get(at..)).any(|end| fits(end, rest))
}

#[tokio::test]
async fn each_command_does_what_the_page_says() {
    let terminal = Terminal::new();
    let page = PAGE.replace(DEFAULT_ADDRESS, &terminal.port.address());
    let mut blocks = code_blocks(&page).into_iter().peekable();
    let mut server = None;

    while let Some((language, text)) = blocks.next() {
        if language == "yaml" {
            terminal.save(text);
            continue;
        }
        assert_eq!(language, "sh", "this block is neither a file, a command nor a command's output:\n{text}");
        let excerpt = blocks.next_if(|block| block.0 == "text").map_or("", |block| block.1);
        if text == "pitot up" {
            server = Some(terminal.start(text, excerpt).await);
        } else if text == "pitot runs" || QUERIES.iter().any(|query| text.starts_with(*query)) {
            eventually_ok("the output that the page shows", async || terminal.run(text, excerpt).await).await;
        } else {
            in_time(text, terminal.run(text, excerpt)).await.unwrap_or_else(|problem| panic!("{problem}"));
        }
    }

    // The page ends with Ctrl-C.
    let mut server = server.expect("the page starts a server");
    let pid = Pid::from_raw(i32::try_from(server.id().unwrap()).unwrap()).unwrap();
    kill_process(pid, Signal::INT).unwrap();
    assert!(in_time("the server to stop", server.wait()).await.unwrap().success());
}
