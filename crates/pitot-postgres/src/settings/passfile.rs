//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Returns the password for `wanted`, which is the host, port, database and user. As in libpq, a file that others have
/// access to is ignored.
pub(super) fn find(path: &Path, wanted: [&str; 4]) -> Option<String> {
    if fs::metadata(path).ok()?.permissions().mode() & 0o077 != 0 {
        return None;
    }
    fs::read_to_string(path).ok()?.lines().find_map(|line| password_in(line, wanted))
}

fn password_in(line: &str, wanted: [&str; 4]) -> Option<String> {
    let mut fields = fields(line).into_iter();
    for wanted in wanted {
        fields.next().filter(|field| field == "*" || field == wanted)?;
    }
    fields.next()
}

fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match c {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(chars.next().unwrap_or(c)),
            _ => field.push(c),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_matches_by_its_fields_or_stars() {
        let wanted = ["::1", "5432", "dwh", "etl"];
        assert_eq!(password_in(r"\:\:1:*:dwh:etl:a\:b\\", wanted).as_deref(), Some(r"a:b\"));
        assert_eq!(password_in("*:5433:*:*:secret", wanted), None);
        assert_eq!(password_in("*:*:*:etl", wanted), None);
    }
}
