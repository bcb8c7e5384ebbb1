//! The address of a repository, with its credentials kept apart from it.

use percent_encoding::percent_decode_str;
use tokio::process::Command;
use url::Url;

/// Git runs this to get the credentials. They reach it in variables, so that no command line shows them.
const HELPER: &str = r#"!f() { printf 'username=%s\npassword=%s\n' "$PITOT_GIT_USER" "$PITOT_GIT_PASSWORD"; }; f"#;
/// Services that take a token as the password accept any user's name with it.
const ANY_USER: &str = "git";

/// A repository that git can fetch from.
#[derive(Clone)]
pub struct Remote {
    /// This holds no credentials.
    url: String,
    credentials: Option<Credentials>,
}

#[derive(Clone)]
struct Credentials {
    /// The scheme, the host and the port that may be given them.
    origin: String,
    user: String,
    password: Option<String>,
}

impl Remote {
    /// `address` is what `git clone` takes. `password` is for an HTTP address that has none in it.
    pub fn new(address: &str, password: Option<String>) -> Result<Self, &'static str> {
        let mut url = match Url::parse(address) {
            Ok(url) if ["http", "https"].contains(&url.scheme()) => url,
            Ok(url) if url.password().is_some() => return Err("only an http or https URL can hold a password"),
            Err(_) if address.contains("://") => {
                return Err("the URL cannot be read; percent-encode the special characters of a password in it");
            }
            _ => return Ok(Self { url: address.to_owned(), credentials: None }),
        };
        // An unencoded `/`, `?` or `#` ends the host early, and would leave the rest of a password in view.
        if url[url::Position::BeforePath..].contains('@') {
            return Err("the URL has an @ after its host; percent-encode the special characters of a password in it");
        }
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let password = url.password().map(decoded).or(password);
        let user = Some(decoded(url.username())).filter(|user| !user.is_empty());
        let credentials = (user.is_some() || password.is_some()).then(|| Credentials {
            origin: url.origin().ascii_serialization(),
            user: user.unwrap_or_else(|| ANY_USER.to_owned()),
            password,
        });
        // These fail only for a URL without a host, which an HTTP URL is not.
        _ = url.set_username("");
        _ = url.set_password(None);
        Ok(Self { url: url.into(), credentials })
    }

    /// Returns the address, which is safe to show.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Returns the password, which is to be masked wherever it appears.
    pub fn password(&self) -> Option<&str> {
        self.credentials.as_ref()?.password.as_deref()
    }

    /// Returns the password or, without one, the user's name, which is then often a token.
    fn secret(&self) -> Option<&str> {
        self.credentials.as_ref().map(|credentials| &**credentials.password.as_ref().unwrap_or(&credentials.user))
    }

    /// Adds the options that give git the credentials. They must come before git's subcommand.
    pub(super) fn sign_in(&self, git: &mut Command) {
        let Some(Credentials { origin, user, password }) = &self.credentials else { return };
        if password.is_some() {
            // An empty value turns off the machine's own helpers, which would store the password.
            git.args(["-c", "credential.helper="]);
        }
        git.args(["-c", &format!("credential.{origin}.helper={HELPER}")]);
        git.env("PITOT_GIT_USER", user).env("PITOT_GIT_PASSWORD", password.as_deref().unwrap_or_default());
    }

    pub(super) fn mask(&self, text: &str) -> String {
        self.secret()
            .filter(|secret| !secret.is_empty())
            .map_or_else(|| text.to_owned(), |secret| text.replace(secret, "***"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_way_to_write_credentials_leaves_them_in_the_address() {
        for (address, given, shown, secret) in [
            ("https://me:p%40ss@host/a.git", None, "https://host/a.git", Some("p@ss")),
            ("https://token@host:8443/a.git", None, "https://host:8443/a.git", Some("token")),
            ("https://host/a.git", Some("given"), "https://host/a.git", Some("given")),
            ("git@host:team/a.git", None, "git@host:team/a.git", None),
            ("ssh://git@host/a.git", None, "ssh://git@host/a.git", None),
            ("/srv/a.git", None, "/srv/a.git", None),
        ] {
            let remote = Remote::new(address, given.map(str::to_owned)).unwrap();
            assert_eq!((remote.url(), remote.secret()), (shown, secret));
        }
        for address in ["https://me:pa/ss@host/a.git", "https://me:12/ss@host/a.git", "ssh://me:pass@host/a.git"] {
            assert!(Remote::new(address, None).is_err(), "{address}");
        }
    }
}
