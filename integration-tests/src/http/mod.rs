//! HTTP: a JSON client, and servers that record requests and answer as a test tells them to.

mod client;
mod listener;
mod message;
mod proxy;
mod scripted;
mod tls_front;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub use client::{Answer, HttpClient};
pub(crate) use listener::Listener;
pub use message::{Reply, Request};
pub use proxy::CountingProxy;
pub use scripted::{ScriptedServer, StubHttp};
pub use tls_front::TlsFront;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Makes `text` safe as one path segment, query value or password in a URL.
pub fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub(crate) fn percent_decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}
