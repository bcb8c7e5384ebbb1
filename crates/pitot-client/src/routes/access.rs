//! The routes of tokens and browser sessions.

use pitot_model::record::Token;

use crate::api::{Done, MadeToken, NewToken, Session, SignIn, SignInCode};
use crate::{Client, Result};

impl Client {
    /// Lists the tokens and sessions that are in force, without their secrets.
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.get(&["tokens"]).items(usize::MAX).await
    }

    /// Makes a token. No later request returns its secret.
    pub async fn create_token(&self, token: &NewToken) -> Result<MadeToken> {
        self.post(&["tokens"]).json(token).send().await
    }

    /// Makes a token or a session stop working at once.
    pub async fn revoke_token(&self, name: &str) -> Result<Done> {
        self.delete(&["tokens", name]).send().await
    }

    /// Makes a code that signs one browser in.
    pub async fn create_sign_in_code(&self) -> Result<SignInCode> {
        self.post(&["sign-in-codes"]).send().await
    }

    /// Exchanges a code for a session's token. The client's own token is neither checked nor replaced.
    pub async fn sign_in(&self, code: &str) -> Result<MadeToken> {
        self.post(&["session"]).json(&SignIn { code: code.to_owned() }).send().await
    }

    /// Returns the name and the scopes of the client's token.
    pub async fn session(&self) -> Result<Session> {
        self.get(&["session"]).send().await
    }

    /// Revokes the client's token if it is a browser's session. Any other token stays in force.
    pub async fn sign_out(&self) -> Result<Done> {
        self.delete(&["session"]).send().await
    }
}
