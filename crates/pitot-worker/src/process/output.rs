//! Copies what a process prints to its log.

use std::os::fd::AsFd;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStderr, ChildStdout};
use tokio_util::sync::CancellationToken;

use super::final_line::FinalLine;
use super::last_line::LastLine;
use crate::log::{CHUNK_BYTES, Log, Stream};

/// The most that a pipe holds.
const PIPE_BYTES: usize = 1024 * 1024;

/// Copies until both pipes close, and then cancels `ended`, or until the caller cancels `ended`. Returns the last line
/// of each pipe. `final_line`, if given, is shown all of stdout.
pub async fn copy(
    stdout: ChildStdout,
    stderr: ChildStderr,
    log: &Log,
    ended: &CancellationToken,
    final_line: Option<&mut FinalLine>,
) -> [Option<String>; 2] {
    let mut stdout = Pipe::new(stdout, log, final_line);
    let mut stderr = Pipe::new(stderr, log, None);
    while stdout.is_open || stderr.is_open {
        // When both pipes have output, its order is lost. An error usually comes last, so stdout is read first.
        tokio::select! {
            biased;
            () = ended.cancelled() => break,
            () = stdout.read(), if stdout.is_open => stdout.pass_on().await,
            () = stderr.read(), if stderr.is_open => stderr.pass_on().await,
        }
    }
    ended.cancel();
    [stdout.finish().await, stderr.finish().await]
}

struct Pipe<'a, Reader> {
    reader: Reader,
    is_open: bool,
    bytes: Vec<u8>,
    stream: Stream,
    last_line: LastLine,
    final_line: Option<&'a mut FinalLine>,
    log: &'a Log,
}

impl<'a, Reader: AsyncRead + AsFd + Unpin> Pipe<'a, Reader> {
    fn new(reader: Reader, log: &'a Log, final_line: Option<&'a mut FinalLine>) -> Self {
        let bytes = Vec::with_capacity(CHUNK_BYTES);
        Self { reader, is_open: true, bytes, stream: log.stream(), last_line: LastLine::default(), final_line, log }
    }

    /// This is safe to cancel.
    async fn read(&mut self) {
        self.is_open = matches!(self.reader.read_buf(&mut self.bytes).await, Ok(1..));
    }

    async fn pass_on(&mut self) {
        let text = if self.is_open { self.stream.push(&self.bytes) } else { self.stream.finish(&self.bytes) };
        self.last_line.push(&self.bytes);
        if let Some(final_line) = &mut self.final_line {
            final_line.push(&self.bytes);
        }
        self.bytes.clear();
        self.log.write(text).await;
    }

    /// Returns the last line. If another process still holds the pipe open, reads what is in it now without waiting for
    /// more.
    async fn finish(mut self) -> Option<String> {
        if std::mem::take(&mut self.is_open) {
            self.bytes = vec![0; PIPE_BYTES];
            let length = rustix::io::read(&self.reader, &mut self.bytes[..]).unwrap_or(0);
            self.bytes.truncate(length);
            self.pass_on().await;
        }
        self.last_line.finish()
    }
}
