//! Streams the body of a reply, however large it is.

use std::io;
use std::time::Duration;

use futures::Stream;
use pitot_model::time::show_duration;
use reqwest::Response;
use tokio::time::timeout;
use tokio_util::bytes::Bytes;
use tokio_util::io::StreamReader;

use crate::fault::root_cause;
use crate::http::{Http, Reply, Request};
use crate::{Content, Fault};

/// Returns the reply's head, and its body as it arrives. The body of a refusal is in the reply instead. The client's
/// timeout holds for the head, and then for each pause in the body.
pub(super) async fn open(http: &Http, request: &Request) -> Result<(Reply, Content), Fault> {
    let url = http.resolve(&request.url)?;
    let asked = format!("{} {}", request.method, url.origin().ascii_serialization());
    let opened = timeout(http.timeout, Box::pin(begin(http, request, url, &asked))).await;
    let opened =
        opened.unwrap_or_else(|_| Err(Fault::transient(format!("timed out after {}", show_duration(http.timeout)))));
    opened.map_err(|fault| fault.context(&asked))
}

/// Returns a body without bytes.
pub(super) fn nothing() -> Content {
    Box::new(tokio::io::empty())
}

async fn begin(http: &Http, request: &Request, url: url::Url, asked: &str) -> Result<(Reply, Content), Fault> {
    let response = http.follow(request, url).await?;
    if !response.status().is_success() {
        return Ok((http.transport.read(response, asked, http.body_bytes).await?, nothing()));
    }
    let head = http.transport.reply(&response, asked, &[]);
    let content: Content = Box::new(StreamReader::new(Box::pin(chunks(response, http.timeout))));
    Ok((head, content))
}

fn chunks(response: Response, longest_pause: Duration) -> impl Stream<Item = io::Result<Bytes>> + Send {
    futures::stream::try_unfold(response, move |response| next_chunk(response, longest_pause))
}

async fn next_chunk(mut response: Response, longest_pause: Duration) -> io::Result<Option<(Bytes, Response)>> {
    let outcome = timeout(longest_pause, response.chunk()).await;
    match outcome {
        Ok(Ok(chunk)) => Ok(chunk.map(|chunk| (chunk, response))),
        // The URL is left out, since it may hold a signature.
        Ok(Err(error)) => Err(io::Error::other(root_cause(&error.without_url()))),
        Err(_) => Err(io::Error::other(format!("nothing came for {}", show_duration(longest_pause)))),
    }
}
