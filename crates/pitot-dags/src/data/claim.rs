//! Works out which folders the path of a file watch or a `wait_file` claims, that is, makes data folders.

use std::path::{Path, PathBuf};

use pitot_model::definition::{Action, Dag, Match, Sensor};
use pitot_model::pattern::{KeyPattern, Segment};
use pitot_model::text::Template;

use crate::cross_file::Mention;
use crate::read::Field;
use crate::report::{Diagnostic, quote};
use crate::symlinks::{SymlinkResolver, simplified};

enum Claim {
    Data(PathBuf),
    /// The path lies outside the DAG folder, or only its rendering will tell.
    Nothing,
    /// The files that match would lie beside definitions.
    AmongDefinitions,
    /// A wildcard chooses among the folders beside definitions, as in `in*/x.csv`. Granting that would stop a folder
    /// of DAGs from loading as soon as its name happened to match.
    UnnamedFolders,
}

/// Records the data folders that the path in `field` claims, and reports a claim that cannot be granted.
pub fn claim_in_yaml(field: Field, path: &str, matching: Match) {
    for claim in claims_of_path(&field.reader.root, &field.reader.folder, path, matching) {
        let help = match claim {
            Claim::Data(folder) => {
                field.mention(Mention::ReadsData(folder));
                continue;
            }
            Claim::Nothing => continue,
            Claim::AmongDefinitions => {
                "a file that lands there could be loaded as a DAG; give the data a folder of its own, such as `inbox/`"
            }
            Claim::UnnamedFolders => {
                "the pattern could match a folder of DAGs; name each folder, as in `{inbox,incoming}/*.csv`, \
                 or put them all in one, as in `data/in*/*.csv`"
            }
        };
        let message = format!("{} takes data from a folder that holds definitions", quote(path));
        field.error(Diagnostic::new(message).help(help));
    }
}

/// Returns the claims of a DAG from a Python file. A wait whose claim cannot be granted fails when it begins.
pub fn claims_of(root: &Path, dag: &Dag) -> Vec<PathBuf> {
    let mut claims = Vec::new();
    for task in &dag.tasks {
        let Action::Wait(sensor) = &task.action else { continue };
        let Sensor::WaitFile(wait) = &**sensor else { continue };
        for path in &wait.paths {
            for claim in claims_of_path(root, &dag.folder_in(root), &path.0, wait.matching) {
                if let Claim::Data(folder) = claim {
                    claims.push(folder);
                }
            }
        }
    }
    claims
}

/// Whether `rendered` surely stays within the data folder that `template` has claimed, so that it needs no check with
/// [`DefinitionFolders`](super::Places). `home` is the folder of the DAG's file.
pub fn stays_in_its_data_folder(home: &Path, template: &Template, rendered: &KeyPattern) -> bool {
    let written = written_part(&template.0);
    let prefix = rendered.prefix();
    let folder = folder_of(written);
    let is_one_fixed_name = template.is_plain() && rendered.literal().is_some();
    let stays_below = prefix.strip_prefix(folder).is_some_and(|rest| !rest.contains(".."));
    is_one_fixed_name || (stays_below && !home.starts_with(simplified(&home.join(folder))))
}

/// Returns the one claim of `path`, or one for each alternative where only its braces lead away from the definitions.
fn claims_of_path(root: &Path, home: &Path, path: &str, matching: Match) -> Vec<Claim> {
    let written = written_part(path);
    let is_plain = written.len() == path.len();
    let pattern = match KeyPattern::new(written, matching) {
        Ok(pattern) if is_plain || !written.is_empty() => pattern,
        _ => return Vec::new(),
    };
    let mut symlinks = SymlinkResolver::default();
    let whole = claim(root, home, &pattern, is_plain, &mut symlinks);
    if matches!(whole, Claim::Data(_)) {
        return vec![whole];
    }
    pattern.alternatives().iter().map(|alternative| claim(root, home, alternative, is_plain, &mut symlinks)).collect()
}

/// Returns the claim of one pattern. `is_plain` is false if a template follows the pattern in the path.
fn claim(root: &Path, home: &Path, pattern: &KeyPattern, is_plain: bool, symlinks: &mut SymlinkResolver) -> Claim {
    let real_root = symlinks.resolve(root);
    let real_home = symlinks.resolve(home);
    let holds_definitions = |real: &Path| real_home.starts_with(real) || real_root.starts_with(real);

    let folder = home.join(folder_of(&pattern.prefix()));
    let real = symlinks.resolve(&folder);
    if !holds_definitions(&real) {
        return Claim::Data(folder);
    }
    // One fixed name beside the definitions claims only itself.
    if let Some(name) = pattern.literal().filter(|_| is_plain) {
        let named = home.join(&*name);
        return if holds_definitions(&symlinks.resolve(&named)) { Claim::AmongDefinitions } else { Claim::Data(named) };
    }
    let is_among =
        real == real_home || real.starts_with(&real_root) || (is_plain && reaches(pattern, &real, &real_root));
    if !is_among {
        return Claim::Nothing;
    }
    if has_wildcard_folder(pattern) { Claim::UnnamedFolders } else { Claim::AmongDefinitions }
}

/// Whether a glob has a wildcard in the name of a folder, and not only in that of the file.
fn has_wildcard_folder(pattern: &KeyPattern) -> bool {
    let segments = pattern.segments().unwrap_or_default();
    segments.iter().rev().skip(1).any(|segment| matches!(segment, Segment::Pattern(_)))
}

/// Whether a pattern whose fixed folder is `folder` may match files in `below`.
pub(super) fn reaches(pattern: &KeyPattern, folder: &Path, below: &Path) -> bool {
    let Ok(way) = below.strip_prefix(folder) else { return false };
    let prefix = pattern.prefix();
    let fixed = folder_of(&prefix);
    let Some(segments) = pattern.segments() else {
        return format!("{}/", way.display()).starts_with(&prefix[fixed.len()..]);
    };
    let mut open = segments.into_iter().skip(fixed.matches('/').count());
    for name in way.iter().map(|name| name.to_string_lossy()) {
        match open.next() {
            Some(Segment::Rest) => return true,
            Some(Segment::Literal(literal)) if literal == name => {}
            Some(Segment::Pattern(segment)) if segment.matches(&name) => {}
            _ => return false,
        }
    }
    open.next().is_some()
}

/// Returns the text before the first template.
fn written_part(path: &str) -> &str {
    &path[..["{{", "{%", "{#"].iter().filter_map(|opener| path.find(opener)).min().unwrap_or(path.len())]
}

/// Returns the path up to and including its last slash.
pub(super) fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}
