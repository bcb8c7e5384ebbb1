//! Holds the waits whose templates cannot be rendered until the outside source of secrets has answered.
//!
//! They are kept as any other wait is, so they show what they lack, and time out. When one is met, the intake renders
//! it again.

use std::fmt;
use std::sync::Arc;

use pitot_connect::SecretName;
use serde_json::Value;

use crate::Services;
use crate::poller::{Observation, Round, Source, Style};

pub struct Secrets(pub Arc<Services>);

#[derive(PartialEq, Eq, Hash)]
pub struct Target(pub SecretName);

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}, without which it cannot begin", self.0)
    }
}

impl Source for Secrets {
    const STYLE: Style = Style::Pushed;
    type Target = Target;

    fn name(&self) -> &'static str {
        "secret"
    }

    fn endpoint(&self, _: &Target) -> String {
        self.0.vault.source_label().unwrap_or_default().to_owned()
    }

    async fn check(&self, round: &Round<Self>) {
        let vault = &self.0.vault;
        round
            .each(async |target: &Target| vault.prefetch(&target.0).await.map(|()| Observation::Met(Value::Null)))
            .await;
    }
}
