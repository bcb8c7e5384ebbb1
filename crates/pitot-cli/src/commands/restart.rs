//! `pitot restart`: restarts in place what runs on the state folder, and waits for the outcome.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use pitot_client::api::Done;

use crate::node::Role;
use crate::settings::Context;
use crate::{restart, state};

#[derive(Args)]
pub struct Restart {
    /// Restart only the processes of this role [default: all that run on the state folder, one after another]
    role: Option<Role>,
}

impl Restart {
    pub async fn run(self, context: &Context) -> Result<()> {
        let state = context.settings.state();
        let mut parts: Vec<(String, PathBuf)> = Vec::new();
        if self.role.is_none() {
            parts.push(("Pitot".to_owned(), state.to_owned()));
        }
        for role in Role::ALL.into_iter().filter(|role| self.role.is_none_or(|chosen| chosen == *role)) {
            parts.extend(state::parts(state, role).map(|part| (format!("the {role}"), part)));
        }
        let mut restarted = Vec::new();
        for (name, part) in parts {
            let outcome = restart::request(&part).await.with_context(|| format!("{name} was not restarted"))?;
            restarted.extend(outcome.map(|summary| format!("{name} {summary}")));
        }
        ensure!(
            !restarted.is_empty(),
            "no {} is running on the state folder {}; run this on its machine, as its user, with its --state",
            self.role.map_or_else(|| "Pitot".to_owned(), |role| format!("`pitot {role}`")),
            state.display()
        );
        context.output.print(&Done { message: restarted.join("\n") }, |done| done.message.clone())
    }
}
