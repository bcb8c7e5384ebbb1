//! Writes to standard error from a thread of its own. If the stream is closed, full or unread, lines are lost and
//! nothing else happens.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Further lines are dropped while this much is waiting to be written.
const BACKLOG_BYTES: usize = 4 * 1024 * 1024;
/// A pipe takes a write of this size whole, so the lines of processes that share it do not mix.
const WRITE_BYTES: usize = 4096;
/// Nobody waits for a stream that has taken nothing for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);

static BACKLOG: LazyLock<Mutex<Backlog>> = LazyLock::new(|| Mutex::new(Backlog::new()));
static BACKLOG_CHANGED: Condvar = Condvar::new();

/// Starts the thread that writes, and sends the messages of panics through it too.
pub fn start() -> io::Result<()> {
    std::thread::Builder::new().name("stderr".to_owned()).spawn(write_forever)?;
    std::panic::set_hook(Box::new(|panic| say(&format!("{panic}\n{}", std::backtrace::Backtrace::capture()))));
    Ok(())
}

/// Takes the place of `eprintln!`. Returns once the line is written, or the stream has stalled.
pub fn say(line: &str) {
    enqueue(format!("{line}\n").as_bytes());
    flush();
}

/// Returns once every line is written, or the stream has stalled.
pub fn flush() {
    let mut backlog = lock();
    while !backlog.bytes.is_empty()
        && let Some(time_left) = STALL_TIMEOUT.checked_sub(backlog.moved_at.elapsed())
    {
        backlog = BACKLOG_CHANGED.wait_timeout(backlog, time_left).unwrap_or_else(PoisonError::into_inner).0;
    }
}

/// The writer of the log, which never waits and never fails.
pub struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        enqueue(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn lock() -> MutexGuard<'static, Backlog> {
    BACKLOG.lock().unwrap_or_else(PoisonError::into_inner)
}

fn enqueue(line: &[u8]) {
    lock().push(line);
    BACKLOG_CHANGED.notify_all();
}

fn write_forever() {
    loop {
        let backlog = BACKLOG_CHANGED.wait_while(lock(), |backlog| backlog.bytes.is_empty());
        let lines = backlog.unwrap_or_else(PoisonError::into_inner).first_lines();
        _ = io::stderr().write_all(&lines);
        lock().remove(lines.len());
        BACKLOG_CHANGED.notify_all();
    }
}

/// What has not been written yet.
struct Backlog {
    bytes: VecDeque<u8>,
    lost_lines: usize,
    /// When the stream last took something, or had nothing to take.
    moved_at: Instant,
}

impl Backlog {
    fn new() -> Self {
        Self { bytes: VecDeque::new(), lost_lines: 0, moved_at: Instant::now() }
    }

    fn push(&mut self, line: &[u8]) {
        if self.bytes.len() >= BACKLOG_BYTES {
            self.lost_lines += 1;
            return;
        }
        if self.bytes.is_empty() {
            self.moved_at = Instant::now();
        }
        if self.lost_lines > 0 {
            let notice = format!("{} lines were lost, because standard error was not read\n", self.lost_lines);
            self.bytes.extend(notice.as_bytes());
            self.lost_lines = 0;
        }
        self.bytes.extend(line);
    }

    /// As many whole lines as fit in one write, or the start of a longer line.
    fn first_lines(&self) -> Vec<u8> {
        let mut lines = Vec::from_iter(self.bytes.iter().take(WRITE_BYTES).copied());
        if let Some(last_end) = lines.iter().rposition(|&byte| byte == b'\n') {
            lines.truncate(last_end + 1);
        }
        lines
    }

    fn remove(&mut self, written_bytes: usize) {
        self.bytes.drain(..written_bytes);
        self.moved_at = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_backlog_drops_lines_and_later_says_how_many() {
        let mut backlog = Backlog::new();
        backlog.push(&vec![b'\n'; BACKLOG_BYTES]);
        backlog.push(b"one\n");
        backlog.push(b"two\n");
        backlog.remove(BACKLOG_BYTES);
        backlog.push(b"three\n");
        assert_eq!(backlog.first_lines(), b"2 lines were lost, because standard error was not read\nthree\n");
    }
}
