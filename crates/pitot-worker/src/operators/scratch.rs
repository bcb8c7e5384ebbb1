//! An attempt's temporary files. They are local, so they are read and written in place.

use std::path::{Path, PathBuf};

use pitot_model::text::check_value_count;
use serde_json::Value;

use super::Job;
use crate::process::marker::attempt_name;

/// A file may be this many times the limit of its value, since that limit does not count spaces.
const ROOM_FOR_LAYOUT: u64 = 8;
/// No larger file is read, whatever the limit of its value.
const FILE_BYTES: u64 = 48 * 1024 * 1024;

/// A path that need not exist. What is there is removed when this is dropped.
pub struct ScratchFile(PathBuf);

impl ScratchFile {
    pub fn named(job: &Job, extension: &str) -> Self {
        Self(job.site.host().scratch.join(format!("{}.{extension}", attempt_name(job.attempt))))
    }

    pub fn holding(job: &Job, extension: &str, content: &str) -> Result<Self, String> {
        let file = Self::named(job, extension);
        std::fs::write(&file.0, content).map_err(|error| format!("cannot write {}: {error}", file.0.display()))?;
        Ok(file)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Returns `None` if nothing was written. `what` names the content in errors.
    pub fn read_json(&self, what: &str, limit: usize) -> Result<Option<Value>, String> {
        let Ok(metadata) = self.0.metadata() else { return Ok(None) };
        if !metadata.is_file() {
            return Err(format!("{what} must be a plain file"));
        }
        if metadata.len() > FILE_BYTES.min(limit as u64 * ROOM_FOR_LAYOUT) {
            return Err(format!("{what} is {} bytes of JSON; the limit is {limit}", metadata.len()));
        }
        let bytes = std::fs::read(&self.0).map_err(|error| format!("cannot read {what}: {error}"))?;
        check_value_count(what, &bytes)?;
        let parse = || pitot_model::json::parse(&bytes).map_err(|error| format!("{what} is not JSON: {error}"));
        (!bytes.trim_ascii().is_empty()).then(parse).transpose()
    }
}

impl Drop for ScratchFile {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.0);
    }
}
