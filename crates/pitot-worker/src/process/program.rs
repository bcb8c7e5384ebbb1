//! Finds programs. The standard library would fork, which is slow in a large process, to search a changed `PATH`.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Looks for `name` as a shell in `cwd` would.
pub fn find_program(name: &Path, path: Option<&OsStr>, cwd: &Path) -> Result<PathBuf, String> {
    if name.as_os_str().as_encoded_bytes().contains(&b'/') {
        return Ok(cwd.join(name));
    }
    let folders = std::env::split_paths(path.unwrap_or(USUAL_PATH.as_ref()));
    folders.map(|folder| cwd.join(folder).join(name)).find(|file| is_program(file)).ok_or_else(|| {
        let name = name.display();
        let hint = if cwd.join(name.to_string()).is_file() { format!("; write ./{name}") } else { String::new() };
        format!("there is no program {name} on the PATH{hint}")
    })
}

pub fn is_program(file: &Path) -> bool {
    file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}
