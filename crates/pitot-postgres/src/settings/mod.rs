//! Reads libpq's connection parameters. Each one is either honoured or refused, and never ignored.

mod parameters;
mod passfile;
#[cfg(test)]
mod tests;
mod url;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use crate::{Error, Result};

const DEFAULT_PORT: u16 = 5432;
/// Where builds of PostgreSQL put their socket.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];
/// libpq waits for ever by default, which a service cannot afford.
const DEFAULT_CONNECT_TIMEOUT: u32 = 10;

/// Where a server is, and how to sign in. It displays as its hosts and ports, without credentials.
#[derive(Clone)]
pub struct Settings {
    values: BTreeMap<String, String>,
    /// The hosts to try, in order. There is at least one.
    hosts: Vec<Host>,
    user: String,
}

#[derive(Clone)]
pub(crate) struct Host {
    /// A name, an address or a socket's folder. It is empty if only `address` was given.
    pub name: String,
    /// The address from `hostaddr`, which is used instead of looking up the name.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Settings {
    /// Checks parameters by name and value. If a name is repeated, the later value wins. libpq's environment variables
    /// supply those that are missing.
    pub fn new(given: Vec<(String, String)>) -> Result<Self> {
        let mut values = parameters::from_environment();
        values.extend(given.into_iter().filter(|(_, value)| !value.is_empty()));
        for (name, value) in &values {
            parameters::check(name, value).map_err(Error::Refused)?;
        }
        let hosts = read_hosts(&values).map_err(|problem| Error::Refused(problem.into()))?;
        let user = values.get("user").cloned().or_else(|| whoami::username().ok());
        let user = user.ok_or_else(|| Error::Refused("no user is given".into()))?;
        let settings = Self { values, hosts, user };
        if settings.trusts_the_system() && settings.ssl_mode() != "verify-full" {
            return Err(Error::Refused("sslrootcert=system needs sslmode=verify-full".into()));
        }
        Ok(settings)
    }

    /// Reads `postgres://user:password@host:port,host:port/database?name=value`. No error shows the password.
    pub fn from_url(url: &str) -> Result<Self> {
        let advice = "percent-encode any / ? % or @ in its password";
        Self::new(url::parameters(url).map_err(|problem| Error::Refused(format!("{problem}; {advice}")))?)
    }

    /// Returns the database's name, which by default is the user's, as in libpq.
    pub fn database(&self) -> &str {
        self.get("dbname").unwrap_or(&self.user)
    }

    /// Returns the longest time that trying each host once can take, or `None` for one host without `connect_timeout`.
    pub fn search_time(&self) -> Option<Duration> {
        let is_stated = self.hosts.len() > 1 || self.number("connect_timeout").is_some();
        is_stated.then(|| self.connect_timeout() * self.hosts.len() as u32)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// Returns a parameter's value if it is a number above zero. Any other value stands for the default.
    pub(crate) fn number(&self, name: &str) -> Option<u32> {
        self.get(name)?.trim().parse::<u32>().ok().filter(|number| *number > 0)
    }

    /// Returns the file that a parameter names, or else `default` in the home folder.
    pub(crate) fn file(&self, name: &str, default: &str) -> PathBuf {
        self.get(name).map_or_else(|| env::home_dir().unwrap_or_else(|| "/".into()).join(default), PathBuf::from)
    }

    pub(crate) fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    pub(crate) fn user(&self) -> &str {
        &self.user
    }

    pub(crate) fn password(&self, host: &Host) -> Option<String> {
        self.get("password").map(str::to_owned).or_else(|| {
            let name = if SOCKET_FOLDERS.contains(&host.name.as_str()) { "localhost".to_owned() } else { host.label() };
            let port = host.port.to_string();
            passfile::find(&self.file("passfile", ".pgpass"), [name.as_str(), &port, self.database(), self.user()])
        })
    }

    /// Returns the time limit for connecting to one address.
    pub(crate) fn connect_timeout(&self) -> Duration {
        Duration::from_secs(self.number("connect_timeout").unwrap_or(DEFAULT_CONNECT_TIMEOUT).into())
    }

    pub(crate) fn ssl_mode(&self) -> &str {
        self.get("sslmode").unwrap_or(if self.trusts_the_system() { "verify-full" } else { "prefer" })
    }

    pub(crate) fn trusts_the_system(&self) -> bool {
        self.get("sslrootcert") == Some("system")
    }

    /// Returns the parameters of the start-up message. Any more would override the database's and the role's settings.
    pub(crate) fn start_up_parameters(&self) -> Vec<(&'static str, String)> {
        let application = self.get("application_name").or(self.get("fallback_application_name")).unwrap_or("pitot");
        let mut parameters = vec![
            ("user", self.user.clone()),
            ("database", self.database().to_owned()),
            ("application_name", application.to_owned()),
            ("client_encoding", "UTF8".to_owned()),
        ];
        parameters.extend(self.get("options").map(|options| ("options", options.to_owned())));
        for (name, variable) in [("timezone", "PGTZ"), ("datestyle", "PGDATESTYLE")] {
            let value = env::var(variable).ok().filter(|value| !value.eq_ignore_ascii_case("default"));
            parameters.extend(value.map(|value| (name, value)));
        }
        parameters
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places: Vec<_> = self.hosts.iter().map(|host| format!("{}:{}", host.label(), host.port)).collect();
        out.write_str(&places.join(","))
    }
}

impl Host {
    fn label(&self) -> String {
        self.address.filter(|_| self.name.is_empty()).map_or_else(|| self.name.clone(), |address| address.to_string())
    }
}

fn read_hosts(values: &BTreeMap<String, String>) -> std::result::Result<Vec<Host>, &'static str> {
    let names = list(values, "host");
    let addresses = list(values, "hostaddr");
    let ports = list(values, "port");
    let count = names.len().max(addresses.len()).max(1);
    if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
        return Err("hostaddr needs an address for each host");
    }
    if ports.len() > 1 && ports.len() != count {
        return Err("port needs one number, or one for each host");
    }
    let mut hosts = Vec::new();
    for index in 0..count {
        let port = match ports.get(index).or(ports.first()).copied().unwrap_or_default() {
            "" => DEFAULT_PORT,
            text => text.parse::<u16>().map_err(|_| "port needs a number up to 65535")?,
        };
        let address = match addresses.get(index).copied().unwrap_or_default() {
            "" => None,
            text => Some(text.parse::<IpAddr>().map_err(|_| "hostaddr needs an IP address")?),
        };
        let name = match names.get(index).copied().unwrap_or_default() {
            "" if address.is_none() => default_host(port),
            name => name,
        };
        hosts.push(Host { name: name.to_owned(), address, port });
    }
    Ok(hosts)
}

fn list<'a>(values: &'a BTreeMap<String, String>, name: &str) -> Vec<&'a str> {
    values.get(name).map(|text| text.split(',').map(str::trim).collect()).unwrap_or_default()
}

fn default_host(port: u16) -> &'static str {
    let socket = format!(".s.PGSQL.{port}");
    SOCKET_FOLDERS.into_iter().find(|folder| Path::new(folder).join(&socket).exists()).unwrap_or("localhost")
}
