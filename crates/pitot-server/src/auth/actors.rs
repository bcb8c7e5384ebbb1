//! Keeps the names of actors apart, since the audit trail, sessions and standalone waits know an actor only by name.
//!
//! A person's name always has an `@`, Pitot's own actors have fixed names or forms, and a token may have any other name.

/// The actor of the installation's own token.
pub const ROOT: &str = "root";
/// The actor that ends the session of someone who has lost their last role.
pub const PROVIDER: &str = "the identity provider";
const FIXED_NAMES: [&str; 4] = [ROOT, PROVIDER, "pitot", "a dag file"];
const REVOKED: &str = " (revoked)";

/// Returns the owner of the waits that a revoked token has left. No token can have that name.
pub fn of_revoked_token(name: &str) -> String {
    format!("{name}{REVOKED}")
}

/// Returns a person's name as an actor. `issuer` is the host of the identity provider.
pub fn of_person(name: &str, issuer: &str) -> String {
    if name.contains('@') { name.to_owned() } else { format!("{name}@{issuer}") }
}

/// Returns whom a token with this name could be taken for, if anyone. Case and spacing make no difference.
pub fn mistaken_for(name: &str) -> Option<&'static str> {
    let name = Vec::from_iter(name.split_whitespace()).join(" ").to_lowercase();
    let is_session_id = |id: &str| id.len() == 8 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    if name.contains('@') {
        Some("a person, because it has an @")
    } else if FIXED_NAMES.contains(&name.as_str()) {
        Some("Pitot itself")
    } else if name.starts_with("task ") && (name.contains('/') || name.ends_with(" of a deleted run")) {
        Some("a task")
    } else if name.strip_prefix("browser-").is_some_and(is_session_id) {
        Some("a browser's session")
    } else if name.ends_with(REVOKED) {
        Some("a revoked token")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_of_other_actors_are_taken() {
        let person = of_person("ci", "login.example.com");
        for name in [
            "Root",
            "op@example.com",
            person.as_str(),
            PROVIDER,
            "task s/r1/t",
            "a  DAG file",
            "browser-1a2b3c4d",
            "ci (revoked)",
        ] {
            assert!(mistaken_for(name).is_some(), "{name}");
        }
        for name in ["ci", "ci-deploy", "ops.bot", "Alice Smith", "team/ci", "task runner", "browser-tests"] {
            assert_eq!(mistaken_for(name), None, "{name}");
        }
    }
}
