//! The keeper's signals. Their handlers write to sockets, so that none is lost when the keeper executes a binary.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::sys::signal::{SigSet, Signal};
use tokio::net::UnixStream;

use super::link::stream_of;

const RESTART: [Signal; 1] = [Signal::SIGHUP];
const STOP: [Signal; 2] = [Signal::SIGINT, Signal::SIGTERM];

pub struct KeptSignals {
    pub restart: SignalCount,
    pub stop: SignalCount,
}

impl KeptSignals {
    pub fn catch() -> io::Result<Self> {
        let (restart_reader, restart_writer) = std::os::unix::net::UnixStream::pair()?;
        let (stop_reader, stop_writer) = std::os::unix::net::UnixStream::pair()?;
        Self::catch_in([restart_reader, restart_writer, stop_reader, stop_writer].map(OwnedFd::from))
    }

    /// Goes on with the [`Self::sockets`] from before an execution, and releases the signals that were held back.
    pub fn catch_in([restart_reader, restart_writer, stop_reader, stop_writer]: [OwnedFd; 4]) -> io::Result<Self> {
        let restart = SignalCount::catch(&RESTART, restart_reader, restart_writer)?;
        let stop = SignalCount::catch(&STOP, stop_reader, stop_writer)?;
        Self::release()?;
        Ok(Self { restart, stop })
    }

    pub fn sockets(&self) -> [BorrowedFd<'_>; 4] {
        [self.restart.reader.as_fd(), self.restart.writer.as_fd(), self.stop.reader.as_fd(), self.stop.writer.as_fd()]
    }

    /// Holds the signals back from this thread. They would kill a binary that has not installed its handlers yet.
    pub fn hold_back() -> io::Result<()> {
        Ok(all().thread_block()?)
    }

    pub fn release() -> io::Result<()> {
        Ok(all().thread_unblock()?)
    }
}

fn all() -> SigSet {
    RESTART.into_iter().chain(STOP).collect()
}

/// A socket that gets one byte for each signal.
pub struct SignalCount {
    reader: UnixStream,
    writer: OwnedFd,
}

impl SignalCount {
    fn catch(signals: &[Signal], reader: OwnedFd, writer: OwnedFd) -> io::Result<Self> {
        for signal in signals {
            signal_hook::low_level::pipe::register(*signal as i32, writer.try_clone()?)?;
        }
        Ok(Self { reader: stream_of(reader)?, writer })
    }

    /// Waits for a signal, and returns how many have come. It is safe to cancel.
    pub async fn next(&self) -> io::Result<usize> {
        loop {
            self.reader.readable().await?;
            match self.reader.try_read(&mut [0; 64]) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
        }
    }
}
