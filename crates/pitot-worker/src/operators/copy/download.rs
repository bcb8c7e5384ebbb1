//! Reads an object, and retries after transient failures.

use std::io::{self, Cursor};
use std::time::Duration;

use pitot_connect::{Bucket, Fault, Object};
use tokio::io::AsyncReadExt;
use tokio_util::io::StreamReader;

use super::records::Input;

const CHUNK_BYTES: usize = 64 * 1024;
/// The pauses between the tries of one request, unless the store asks for longer ones.
const PAUSES_IN_MILLISECONDS: [u64; 7] = [100, 300, 1_000, 2_000, 4_000, 8_000, 16_000];
/// The copy's transaction stays open during a pause.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Counts the failures of one request.
#[derive(Default)]
pub struct Retries {
    failures: usize,
}

impl Retries {
    /// Waits until the next try is due, or returns the fault if it is permanent or the tries are used up.
    pub async fn pause_after(&mut self, fault: Fault) -> Result<(), Fault> {
        if !fault.is_transient() {
            return Err(fault);
        }
        let Some(&milliseconds) = PAUSES_IN_MILLISECONDS.get(self.failures) else {
            return Err(fault.context(format!("gave up after {} tries", self.failures + 1)));
        };
        self.failures += 1;
        let retry_after = fault.retry_after().unwrap_or_default().min(LONGEST_PAUSE);
        tracing::info!(%fault, "a copy from a bucket will try again");
        tokio::time::sleep(Duration::from_millis(milliseconds).max(retry_after)).await;
        Ok(())
    }
}

/// Streams the object's content. After a failure it resumes at the next byte, so its reader sees each byte once.
pub fn open(bucket: &Bucket, object: &Object) -> Input {
    let download = Download { bucket: bucket.clone(), object: object.clone(), offset: 0, body: None };
    Box::new(StreamReader::new(Box::pin(futures::stream::try_unfold(download, Download::next_chunk))))
}

struct Download {
    bucket: Bucket,
    object: Object,
    /// How many bytes the reader has been given.
    offset: u64,
    /// The rest of the reply, while its connection lasts.
    body: Option<Input>,
}

impl Download {
    async fn next_chunk(mut self) -> io::Result<Option<(Cursor<Vec<u8>>, Self)>> {
        let mut retries = Retries::default();
        loop {
            let outcome = self.try_chunk().await;
            match outcome {
                Ok(chunk) if chunk.is_empty() => return Ok(None),
                Ok(chunk) => return Ok(Some((Cursor::new(chunk), self))),
                Err(fault) => retries.pause_after(fault).await.map_err(io::Error::other)?,
            }
        }
    }

    /// Reads the next chunk, which is empty at the object's end.
    async fn try_chunk(&mut self) -> Result<Vec<u8>, Fault> {
        let mut body: Input = match self.body.take() {
            Some(body) => body,
            None => self.bucket.read(&self.object, self.offset).await?,
        };
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let outcome = body.read_buf(&mut chunk).await;
        let broke_off = |cause: String| {
            Fault::transient(format!(
                "the download broke off after {} of {} bytes: {cause}",
                self.offset, self.object.size
            ))
        };
        match outcome {
            Err(error) => return Err(broke_off(error.to_string())),
            Ok(0) if self.offset < self.object.size => return Err(broke_off("the reply ended".to_owned())),
            Ok(_) => {}
        }
        self.offset += chunk.len() as u64;
        self.body = Some(body);
        Ok(chunk)
    }
}
