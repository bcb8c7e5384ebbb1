//! `pitot init`: writes a starter project.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use clap::Args;

use super::quoted;
use crate::settings::Context;

const FOLDERS: [&str; 3] = ["dags", "inbox", "approved"];

/// Returns the name and text of each file of a starter project.
fn starter_files(schema: &str) -> [(&str, &str); 6] {
    [
        ("README.md", include_str!("../../starter/README.md")),
        (".gitignore", include_str!("../../starter/gitignore")),
        ("pitot.toml", include_str!("../../starter/pitot.toml")),
        ("pitot.schema.json", schema),
        ("dags/count_words.yaml", include_str!("../../starter/dags/count_words.yaml")),
        ("dags/report.yaml", include_str!("../../starter/dags/report.yaml")),
    ]
}

#[derive(Args)]
pub struct Init {
    /// It is made if it is missing; no file in it is overwritten
    #[arg(default_value = ".")]
    folder: PathBuf,
}

impl Init {
    pub fn run(self, context: &Context) -> Result<()> {
        let schema = pitot_dags::json_schema();
        let files = starter_files(&schema);
        let paths = files.map(|(name, _)| self.folder.join(name));
        if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
            bail!(
                "{} exists, so nothing was written; name a new folder, as in `pitot init my-project`",
                taken.display()
            );
        }
        for folder in FOLDERS.map(|name| self.folder.join(name)) {
            fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        }
        for (path, (_, text)) in paths.iter().zip(files) {
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        let folder = quoted(&self.folder.to_string_lossy());
        let enter = if folder == "." { String::new() } else { format!("cd {folder} && ") };
        context.output.print(&paths, |paths| {
            let made: String = paths.iter().map(|path| format!("  {}\n", path.display())).collect();
            format!("Made a starter project:\n{made}\nStart it with:\n  {enter}pitot up")
        })
    }
}
