//! The key that encrypts stored connections and variables, and the secrets in data.

use std::sync::Arc;

use aws_lc_rs::aead::{
    AES_256_GCM, AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, RandomizedNonceKey, UnboundKey,
};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE, URL_SAFE_NO_PAD};
use pitot_model::record::{Sealed, SecretKind};
use secrecy::{ExposeSecret, SecretBox};

use crate::Fault;

/// The kinds of value that a token can stand for. Stored tokens depend on these spellings.
const TEXT: &str = "text";
const NUMBER: &str = "number";

/// The key from `PITOT_SECRET_KEY`: 32 bytes, for AES-256-GCM.
#[derive(Clone, Debug)]
pub struct SecretKey(Arc<SecretBox<[u8; 32]>>);

impl SecretKey {
    /// Reads either base64 alphabet, so that an Airflow Fernet key is a valid key too.
    pub fn parse(base64: &str) -> Result<Self, Fault> {
        let text = base64.trim();
        let bytes = STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).ok();
        bytes.and_then(|bytes| bytes.try_into().ok()).map(Self::from_bytes).ok_or_else(|| {
            Fault::permanent("PITOT_SECRET_KEY must be 32 bytes in base64; make one with `openssl rand -base64 32`")
        })
    }

    /// Makes a new key from the system's random source.
    pub fn generate() -> Self {
        let mut bytes = [0; 32];
        aws_lc_rs::rand::fill(&mut bytes).expect("the system has a random source");
        Self::from_bytes(bytes)
    }

    /// Returns the key itself in base64, as [`Self::parse`] reads it.
    pub fn encode(&self) -> String {
        STANDARD.encode(self.0.expose_secret())
    }

    fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(Arc::new(SecretBox::new(Box::new(bytes))))
    }

    fn cipher(&self) -> RandomizedNonceKey {
        RandomizedNonceKey::new(&AES_256_GCM, self.0.expose_secret()).expect("the key has the cipher's length")
    }

    pub(super) fn seal(&self, kind: SecretKind, key: &str, plain: &str) -> Sealed {
        let mut bytes = plain.as_bytes().to_vec();
        let nonce = self.cipher().seal_in_place_append_tag(label(&kind, key), &mut bytes).expect("GCM takes any text");
        Sealed { kind, key: key.to_owned(), sealed: STANDARD.encode([nonce.as_ref().as_slice(), &bytes].concat()) }
    }

    pub(super) fn open(&self, record: &Sealed) -> Option<String> {
        let mut bytes = STANDARD.decode(&record.sealed).ok()?;
        let (nonce, body) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let plain = self.cipher().open_in_place(Nonce::from(&*nonce), label(&record.kind, &record.key), body).ok()?;
        String::from_utf8(plain.to_vec()).ok()
    }

    /// Encrypts a text as the body of a token. Equal texts have equal bodies.
    pub(super) fn seal_text(&self, text: &str) -> String {
        self.seal_token(TEXT, text)
    }

    pub(super) fn open_text(&self, body: &str) -> Option<String> {
        self.open_token(TEXT, body)
    }

    pub(super) fn seal_number(&self, digits: &str) -> String {
        self.seal_token(NUMBER, digits)
    }

    pub(super) fn open_number(&self, body: &str) -> Option<String> {
        self.open_token(NUMBER, body)
    }

    /// Returns the cipher for tokens. With a fixed nonce, GCM-SIV reveals only which texts are equal. Its key is
    /// derived, so that no key serves two ciphers.
    fn token_cipher(&self) -> LessSafeKey {
        let key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, self.0.expose_secret()), b"tokens");
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, key.as_ref()).expect("the digest has the cipher's length"))
    }

    fn seal_token(&self, kind: &str, plain: &str) -> String {
        let mut bytes = plain.as_bytes().to_vec();
        let nonce = Nonce::assume_unique_for_key([0; NONCE_LEN]);
        self.token_cipher()
            .seal_in_place_append_tag(nonce, Aad::from(kind), &mut bytes)
            .expect("GCM-SIV takes any text");
        URL_SAFE_NO_PAD.encode(bytes)
    }

    fn open_token(&self, kind: &str, body: &str) -> Option<String> {
        let mut bytes = URL_SAFE_NO_PAD.decode(body).ok()?;
        let nonce = Nonce::assume_unique_for_key([0; NONCE_LEN]);
        let plain = self.token_cipher().open_in_place(nonce, Aad::from(kind), &mut bytes).ok()?;
        String::from_utf8(plain.to_vec()).ok()
    }
}

pub(super) fn noun(kind: &SecretKind) -> &'static str {
    match kind {
        SecretKind::Connection => "connection",
        SecretKind::Variable => "variable",
    }
}

/// Ties a sealed value to its name, so that it cannot be moved to another row. Stored values depend on this spelling.
fn label(kind: &SecretKind, key: &str) -> Aad<String> {
    Aad::from(format!("{}:{key}", noun(kind)))
}
