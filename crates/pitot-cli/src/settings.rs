//! Settings: flags, then `PITOT_*` variables, then `pitot.toml`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::Args;
use pitot_client::Client;
use serde::Deserialize;

use crate::output::Output;
use crate::state;

const DEFAULT_FILE: &str = "pitot.toml";
const DEFAULT_LISTEN: &str = "127.0.0.1:7480";

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// The settings file [default: pitot.toml, if there is one]
    #[arg(long, global = true, env = "PITOT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The folder for the store, the token and the secret key [default: .pitot]
    #[arg(long, global = true, env = "PITOT_STATE", value_name = "DIR")]
    state: Option<PathBuf>,
    /// The server to talk to [default: the one that runs on the state folder]
    #[arg(long, global = true, env = "PITOT_URL")]
    url: Option<String>,
}

/// What the roles run with. `pitot.toml` has the same names.
#[derive(Args, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The folder of DAG files [default: dags]
    #[arg(long, env = "PITOT_DAGS", value_name = "DIR")]
    pub dags: Option<PathBuf>,
    /// Where the HTTP API listens [default: 127.0.0.1:7480]
    #[arg(long, env = "PITOT_LISTEN", value_name = "ADDR")]
    pub listen: Option<String>,
    /// The store: postgres://… or sqlite://PATH [default: SQLite in the state folder]
    #[arg(long, env = "PITOT_DB", hide_env_values = true, value_name = "URL")]
    pub db: Option<String>,
    /// A NATS server with JetStream [default: a bus within the process]
    #[arg(long, env = "PITOT_NATS", hide_env_values = true, value_name = "URL")]
    pub nats: Option<String>,
    /// What every NATS subject starts with [default: pitot]
    #[arg(long, env = "PITOT_NATS_PREFIX", value_name = "NAME")]
    pub nats_prefix: Option<String>,
    /// Tasks that run at once; waits take none [default: 32]
    #[arg(long, env = "PITOT_SLOTS", value_name = "N")]
    pub slots: Option<NonZeroU32>,
    /// The queues to serve, parted by commas [default: every queue]
    #[arg(long, env = "PITOT_QUEUES", value_delimiter = ',', value_name = "NAMES")]
    pub queues: Option<Vec<String>>,
    /// The interpreter for Python tasks [default: python3]
    #[arg(long, env = "PITOT_PYTHON", value_name = "PATH")]
    pub python: Option<PathBuf>,
    /// Requests that waits and watchers have in flight to one endpoint [default: 64]
    #[arg(long, env = "PITOT_MAX_REQUESTS", value_name = "N")]
    pub max_requests: Option<NonZeroUsize>,
    /// How long finished runs, their logs and their events are kept, or `forever` [default: 90d]
    #[arg(long, env = "PITOT_RETENTION", value_name = "DURATION")]
    pub retention: Option<Span>,
    /// How long running tasks may go on after a stop is asked for, or `forever` [default: 10s]
    #[arg(long, env = "PITOT_GRACE", value_name = "DURATION")]
    pub grace: Option<Span>,
    #[arg(skip)]
    state: Option<PathBuf>,
    #[arg(skip)]
    url: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A retention of 90 taken as seconds would delete history.
        if text.parse::<f64>().is_ok_and(|number| number != 0.0) {
            return Err(format!("give a unit, as in {text}s or {text}d"));
        }
        let parsed =
            if text == "forever" { Ok(pitot_core::limits::DURATION) } else { pitot_core::time::parse_duration(text) };
        parsed.map(Self).map_err(|error| error.to_string())
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Settings {
    fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut settings: Self = toml::from_str(&text).map_err(|error| {
            // The line itself is left out, since it may hold a password.
            let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
            let key = text
                .lines()
                .nth(line - 1)
                .and_then(|line| line.split_once('='))
                .map(|(key, _)| format!("{}: ", key.trim()));
            anyhow::anyhow!("{}:{line}: {}{}", path.display(), key.unwrap_or_default(), error.message())
        })?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let python = settings.python.as_mut().filter(|python| python.components().count() > 1);
        for relative in [settings.dags.as_mut(), settings.state.as_mut(), python].into_iter().flatten() {
            *relative = folder.join(&relative);
        }
        Ok(settings)
    }

    fn or(self, other: Self) -> Self {
        Self {
            dags: self.dags.or(other.dags),
            listen: self.listen.or(other.listen),
            db: self.db.or(other.db),
            nats: self.nats.or(other.nats),
            nats_prefix: self.nats_prefix.or(other.nats_prefix),
            slots: self.slots.or(other.slots),
            queues: self.queues.or(other.queues),
            python: self.python.or(other.python),
            max_requests: self.max_requests.or(other.max_requests),
            retention: self.retention.or(other.retention),
            grace: self.grace.or(other.grace),
            state: self.state.or(other.state),
            url: self.url.or(other.url),
        }
    }

    pub fn dags(&self) -> &Path {
        self.dags.as_deref().unwrap_or(Path::new("dags"))
    }

    pub fn state(&self) -> &Path {
        self.state.as_deref().unwrap_or(Path::new(".pitot"))
    }

    pub fn listen(&self) -> &str {
        self.listen.as_deref().unwrap_or(DEFAULT_LISTEN)
    }
}

/// What every command is given.
pub struct Context {
    pub settings: Settings,
    pub output: Output,
}

impl Global {
    pub fn load(self) -> Result<Context> {
        let path = self.config.or_else(|| Some(PathBuf::from(DEFAULT_FILE)).filter(|path| path.exists()));
        let file = path.map(|path| Settings::read(&path)).transpose()?.unwrap_or_default();
        let listen = std::env::var("PITOT_LISTEN").ok();
        let settings = Settings { state: self.state, url: self.url, listen, ..Settings::default() }.or(file);
        Ok(Context { settings, output: Output { json: self.json } })
    }
}

impl Context {
    /// Lays a command's own flags over the rest.
    pub fn with(self, flags: Settings) -> Self {
        Self { settings: flags.or(self.settings), ..self }
    }

    pub fn with_dags(self, dags: Option<PathBuf>) -> Self {
        self.with(Settings { dags, ..Settings::default() })
    }

    pub fn client(&self) -> Result<Client> {
        let (settings, state) = (&self.settings, self.settings.state());
        let url = settings
            .url
            .clone()
            .or_else(|| state::address(state))
            .unwrap_or_else(|| format!("http://{}", settings.listen()));
        Ok(Client::new(&url, &state::TOKEN.find(state)?)?)
    }
}
