//! The routes of tokens and browser sessions.

use pitot_model::record::Token;

use crate::api::{
    BegunSignIn, Done, MadeToken, NewProviderSignIn, NewToken, ProviderName, ProviderReply, Session, SignIn, SignInCode,
};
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

    /// Makes a token or a session stop working at once. A person's name stands for all their sessions.
    pub async fn revoke_token(&self, name: &str) -> Result<Done> {
        self.delete(&["tokens", name]).send().await
    }

    /// Makes a code that signs one browser in.
    pub async fn create_sign_in_code(&self) -> Result<SignInCode> {
        self.post(&["sign-in-codes"]).send().await
    }

    /// Exchanges a code for a session's token. The client's own token is neither checked nor replaced.
    pub async fn sign_in(&self, code: &str) -> Result<MadeToken> {
        self.post(&["session"]).json(&SignIn { code: Some(code.to_owned()), ..SignIn::default() }).send().await
    }

    /// Names the server's identity provider. This needs no token.
    pub async fn provider(&self) -> Result<ProviderName> {
        self.get(&["provider"]).send().await
    }

    /// Begins a sign-in at the identity provider. This needs no token.
    pub async fn begin_provider_sign_in(&self, options: &NewProviderSignIn) -> Result<BegunSignIn> {
        self.post(&["provider", "sign-ins"]).json(options).send().await
    }

    /// Exchanges the identity provider's reply for a session's token. This needs no token.
    pub async fn finish_provider_sign_in(&self, reply: ProviderReply) -> Result<MadeToken> {
        self.post(&["session"]).json(&SignIn { provider: Some(reply), ..SignIn::default() }).send().await
    }

    /// Returns the name and the scopes of the client's token.
    pub async fn session(&self) -> Result<Session> {
        self.get(&["session"]).send().await
    }

    /// Revokes the client's token if it is a session. Any other token stays in force.
    pub async fn sign_out(&self) -> Result<Done> {
        self.delete(&["session"]).send().await
    }
}
