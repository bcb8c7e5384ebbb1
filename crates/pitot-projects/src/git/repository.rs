//! Runs the `git` program on a bare repository. That way a remote is reached just as the machine's own git reaches it.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use pitot_model::Name;
use tokio::process::Command;
use tokio::sync::Mutex;

use super::Remote;
use crate::{Error, Result};

const LATEST: &str = "refs/pitot/latest";
/// A first fetch of a large repository may take this long.
const TIMEOUT: Duration = Duration::from_secs(600);
/// After a failed fetch, those who need a commit get the same error for this long.
const RETRY_DELAY: Duration = Duration::from_secs(2);
const OPTIONS: [&str; 6] = [
    // A pack is kept whole or not at all, so a transfer that is cut off leaves no commit without its files.
    "fetch.unpackLimit=1",
    // A transfer that has stalled for 30 seconds is given up.
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=30",
    // No process outlives its command.
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
    "core.hooksPath=/dev/null",
];
/// Pitot may have been started by git, as from a hook, with these set for another repository.
const FOREIGN_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_QUARANTINE_PATH"];

pub struct Repository {
    path: PathBuf,
    remote: Remote,
    reference: String,
    /// Held during a fetch. It holds the latest failure to get a commit, with its time.
    fetching: Mutex<Option<(Error, Instant)>>,
}

/// Fails unless `commit` is the full id of a commit, and so is safe in a path and a command.
pub fn check_id(commit: &str) -> Result<()> {
    let is_id = commit.len() >= 40 && commit.bytes().all(|digit| digit.is_ascii_hexdigit());
    if is_id { Ok(()) } else { Err(Error::Git(format!("{commit:?} is not the id of a commit"))) }
}

impl Repository {
    pub fn new(path: PathBuf, remote: Remote, reference: String) -> Self {
        Self { path, remote, reference, fetching: Mutex::default() }
    }

    /// Fetches the followed branch or tag, and returns its commit.
    pub async fn fetch_latest(&self) -> Result<Name> {
        let _fetching = self.fetching.lock().await;
        self.fetch(&self.reference, LATEST).await?;
        Ok(self.resolve(LATEST).await?.into())
    }

    /// Makes sure that the repository has `commit`, and keeps it even if the remote's history is rewritten.
    pub async fn require(&self, commit: &str) -> Result<()> {
        check_id(commit)?;
        let kept = format!("refs/pitot/commits/{commit}");
        if self.resolve(commit).await.is_err() {
            let mut failure = self.fetching.lock().await;
            if let Some((error, _)) = failure.as_ref().filter(|(_, at)| at.elapsed() < RETRY_DELAY) {
                return Err(error.clone());
            }
            let fetched = self.fetch_commit(commit, &kept).await;
            *failure = fetched.clone().err().map(|error| (error, Instant::now()));
            fetched?;
        }
        if self.resolve(&kept).await.is_err() {
            // This fails if another has made the reference meanwhile, which is as good.
            _ = self.run("keep a commit", self.git().args(["update-ref", &kept, commit])).await;
        }
        Ok(())
    }

    /// Not every server gives a commit by its id, so the followed branch is tried first.
    async fn fetch_commit(&self, commit: &str, kept: &str) -> Result<()> {
        if self.resolve(commit).await.is_ok() {
            return Ok(());
        }
        let with_branch = self.fetch(&self.reference, LATEST).await;
        if self.resolve(commit).await.is_ok() {
            return Ok(());
        }
        self.fetch(commit, kept).await.map_err(|error| with_branch.err().unwrap_or(error))
    }

    /// Makes `files` hold `commit`, and nothing else. It touches only the files that differ from what it wrote there
    /// before.
    pub async fn write_files(&self, commit: &str, files: &Path) -> Result<()> {
        std::fs::create_dir_all(files)?;
        let index = files.with_file_name("index");
        // Only one call at a time writes a folder, so a lock is left from a process that was killed.
        _ = std::fs::remove_file(index.with_extension("lock"));
        for arguments in [&["read-tree", "--reset", "-u", commit][..], &["clean", "-ffdxq"]] {
            let mut git = self.git();
            git.current_dir(files).env("GIT_INDEX_FILE", &index).arg("--work-tree").arg(files).args(arguments);
            self.run("write the commit's files", &mut git).await?;
        }
        Ok(())
    }

    async fn fetch(&self, from: &str, to: &str) -> Result<()> {
        if !self.path.join("objects").is_dir() {
            std::fs::create_dir_all(&self.path)?;
            self.run("make a repository", self.git().args(["init", "--quiet", "--bare", "--template="])).await?;
        }
        // Only one fetch runs at a time, so a lock is left from a process that was killed.
        _ = std::fs::remove_file(self.path.join(format!("{to}.lock")));
        let mut git = self.git();
        self.remote.sign_in(&mut git);
        git.args(["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--"]);
        git.arg(self.remote.url()).arg(format!("+{from}:{to}"));
        self.run(&format!("fetch {from} from {}", self.remote.url()), &mut git).await.map(drop)
    }

    async fn resolve(&self, name: &str) -> Result<String> {
        let commit = format!("{name}^{{commit}}");
        self.run("find a commit", self.git().args(["rev-parse", "--verify", &commit])).await
    }

    fn git(&self) -> Command {
        let is_wanted = |name: &str| !pitot_connect::is_own_variable(name) && !FOREIGN_VARIABLES.contains(&name);
        let mut git = Command::new("git");
        git.env_clear().envs(std::env::vars_os().filter(|(name, _)| is_wanted(&name.to_string_lossy())));
        // Nobody is there to answer a prompt.
        git.envs([("GIT_TERMINAL_PROMPT", "0"), ("SSH_ASKPASS_REQUIRE", "force"), ("SSH_ASKPASS", "false")]);
        git.args(OPTIONS.iter().flat_map(|option| ["-c", option])).arg("--git-dir").arg(&self.path);
        git.stdin(Stdio::null()).kill_on_drop(true);
        git
    }

    /// Returns what git has printed. `purpose` completes the sentence "cannot …".
    async fn run(&self, purpose: &str, git: &mut Command) -> Result<String> {
        let failure = |cause: &str| {
            Error::Git(pitot_model::text::note(&format!("cannot {purpose}: {}", self.remote.mask(cause))).into())
        };
        let output = tokio::time::timeout(TIMEOUT, git.output()).await;
        let output = output.map_err(|_| failure(&format!("git did not finish within {TIMEOUT:?}")))?;
        let output = output.map_err(|error| failure(&format!("the program git cannot be run: {error}")))?;
        if !output.status.success() {
            return Err(failure(&Vec::from_iter(String::from_utf8_lossy(&output.stderr).split_whitespace()).join(" ")));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}
