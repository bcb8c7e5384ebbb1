//! A git repository that is served over HTTP to those who know its password.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use crate::system::{programs, temp_folder};
use crate::{Reply, StubHttp};

/// The value of the `Authorization` header for the user `deploy` and [`GitRemote::PASSWORD`].
const AUTHORIZATION: &str = "Basic ZGVwbG95Omh1bnRlcjItZ2l0LXNlY3JldA==";

/// A repository whose branch `main` a test commits to. The real git fetches from it, by the protocol for plain files.
pub struct GitRemote {
    /// Stop this for an outage of the remote.
    pub server: StubHttp,
    folder: TempDir,
}

impl GitRemote {
    pub const PASSWORD: &str = "hunter2-git-secret";

    pub fn start() -> Self {
        let remote = Self { server: StubHttp::start(), folder: temp_folder("git") };
        remote.git(&["init", "--initial-branch=main"]);
        let files = remote.folder.path().join(".git");
        remote.server.answer_with(move |request| {
            Some(if request.header("authorization") == Some(AUTHORIZATION) {
                let file = fs::read(files.join(request.path.trim_start_matches('/')));
                file.map_or_else(|_| Reply::status(404), |bytes| Reply::ok().bytes(bytes))
            } else {
                Reply::status(401).header("www-authenticate", r#"Basic realm="git""#)
            })
        });
        remote
    }

    /// Returns the URL with the credentials in it.
    pub fn url(&self) -> String {
        self.server.url().replace("://", &format!("://deploy:{}@", Self::PASSWORD))
    }

    /// Returns a table for `pitot.toml`, to which more keys can be appended.
    pub fn table(&self, project: &str) -> String {
        format!("[projects.{project}]\ngit = \"{}\"\nref = \"main\"\npoll_interval = \"200ms\"\n", self.url())
    }

    /// Writes the files, commits them and returns the commit. A text that begins with `#!` is made executable.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (path, text) in files {
            let path = self.folder.path().join(path);
            fs::create_dir_all(path.parent().expect("a file's path")).expect("make a folder");
            fs::write(&path, text).expect("write a file");
            let mode = if text.starts_with("#!") { 0o755 } else { 0o644 };
            fs::set_permissions(&path, Permissions::from_mode(mode)).expect("set a file's mode");
        }
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message=A change"]);
        self.git(&["update-server-info"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Runs git in the repository, and returns what it has printed.
    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = programs::command(&programs::system("git"), self.folder.path());
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "gc.auto=0"]).args(arguments);
        let output = git.output().expect("run git");
        assert!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}
