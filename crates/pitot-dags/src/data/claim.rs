//! Which folder the path of a file watch or a `wait_file` makes a data folder.

use std::path::{Path, PathBuf};

use pitot_model::definition::{Action, Dag, Match, Sensor};
use pitot_model::pattern::{KeyPattern, Segment};
use pitot_model::text::Template;

use crate::across::Mention;
use crate::links::{Links, simplified};
use crate::read::Field;
use crate::report::{Diagnostic, quote};

enum Claim {
    Data(PathBuf),
    /// The path lies outside the DAG folder, or only its rendering will tell.
    Nothing,
    AmongDefinitions,
}

/// Notes the claim of the path in `field`, or reports why it cannot be granted.
pub fn claim_in_yaml(field: Field, path: &str, matching: Match) {
    match claim(&field.reader.root, &field.reader.folder, path, matching) {
        Claim::Data(path) => field.mention(Mention::ReadsData(path)),
        Claim::Nothing => {}
        Claim::AmongDefinitions => {
            let message = format!("{} takes data from a folder that holds definitions", quote(path));
            let help =
                "a file that lands there could be loaded as a DAG; give the data a folder of its own, such as `inbox/`";
            field.reader.report.error(field.at(), Diagnostic::new(message).help(help));
        }
    }
}

/// The claims of a DAG from a Python file. A wait whose claim cannot be granted fails when it begins.
pub fn claims_of(root: &Path, dag: &Dag) -> Vec<PathBuf> {
    let mut claims = Vec::new();
    for task in &dag.tasks {
        let Action::Wait(sensor) = &task.action else { continue };
        let Sensor::WaitFile(wait) = &**sensor else { continue };
        for path in &wait.paths {
            if let Claim::Data(path) = claim(root, &dag.folder, &path.0, wait.matching) {
                claims.push(path);
            }
        }
    }
    claims
}

/// Whether `rendered` surely stays within what `template` has claimed. `home` is its file's folder.
pub fn is_settled_by_its_definition(home: &Path, template: &Template, rendered: &KeyPattern) -> bool {
    let written = written_part(&template.0);
    let prefix = rendered.prefix();
    let folder = folder_of(written);
    let is_one_fixed_name = template.is_plain() && rendered.literal().is_some();
    let stays_below = prefix.strip_prefix(folder).is_some_and(|rest| !rest.contains(".."));
    is_one_fixed_name || (stays_below && !home.starts_with(simplified(&home.join(folder))))
}

fn claim(root: &Path, home: &Path, path: &str, matching: Match) -> Claim {
    let written = written_part(path);
    let is_plain = written.len() == path.len();
    let pattern = match KeyPattern::new(written, matching) {
        Ok(pattern) if is_plain || !written.is_empty() => pattern,
        _ => return Claim::Nothing,
    };
    let mut links = Links::default();
    let real_root = links.resolve(root);
    let real_home = links.resolve(home);
    let holds_definitions = |real: &Path| real_home.starts_with(real) || real_root.starts_with(real);

    let folder = home.join(folder_of(&pattern.prefix()));
    let real = links.resolve(&folder);
    if !holds_definitions(&real) {
        return Claim::Data(folder);
    }
    // One fixed name beside the definitions claims only itself.
    if let Some(name) = pattern.literal().filter(|_| is_plain) {
        let named = home.join(&*name);
        return if holds_definitions(&links.resolve(&named)) { Claim::AmongDefinitions } else { Claim::Data(named) };
    }
    let is_among =
        real == real_home || real.starts_with(&real_root) || (is_plain && reaches(&pattern, &real, &real_root));
    if is_among { Claim::AmongDefinitions } else { Claim::Nothing }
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

/// The text before the first template.
fn written_part(path: &str) -> &str {
    &path[..["{{", "{%", "{#"].iter().filter_map(|opener| path.find(opener)).min().unwrap_or(path.len())]
}

/// Up to and including the last slash.
pub(super) fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}
