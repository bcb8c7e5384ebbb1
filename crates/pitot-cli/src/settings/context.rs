//! The flags that every command takes, and the context that is made from them.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::Args;
use pitot_client::Client;

use super::{Settings, variable};
use crate::login::Login;
use crate::output::Output;
use crate::restart::Link;
use crate::state;

const DEFAULT_FILE: &str = "pitot.toml";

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

pub struct Context {
    pub settings: Settings,
    pub output: Output,
    /// In a process that a restart in place has started, this leads to the process that started it.
    pub keeper: Option<Link>,
}

impl Global {
    pub fn load(self) -> Result<Context> {
        let path = self.config.or_else(|| Some(PathBuf::from(DEFAULT_FILE)).filter(|path| path.exists()));
        let file = path.map(|path| Settings::read(&path)).transpose()?.unwrap_or_default();
        let listen = variable("PITOT_LISTEN");
        let settings = Settings { state: self.state, url: self.url, listen, ..Settings::default() }.or(file);
        Ok(Context { settings, output: Output { json: self.json }, keeper: None })
    }
}

impl Context {
    /// Returns the context with a command's own flags taking precedence over its settings.
    pub fn with(self, flags: Settings) -> Self {
        Self { settings: flags.or(self.settings), ..self }
    }

    pub fn server_url(&self) -> String {
        let settings = &self.settings;
        let url = settings.url.clone().or_else(|| state::address(settings.state()));
        url.unwrap_or_else(|| format!("http://{}", settings.listen()))
    }

    /// Returns a client with `PITOT_TOKEN`, else the session of `pitot login`, else the state folder's token.
    pub fn client(&self) -> Result<Client> {
        let url = self.server_url();
        let session = Login::at(&url).filter(|_| variable("PITOT_TOKEN").is_none()).and_then(|login| login.token());
        let token = match session {
            Some(token) => token,
            None => state::TOKEN.find(self.settings.state()).context("there is no token, and no `pitot login`")?,
        };
        Ok(Client::new(&url, &token)?)
    }
}
