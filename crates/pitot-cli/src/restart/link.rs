//! A socket between two of Pitot's processes, which carries small messages in JSON, and open files with them.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    Shutdown, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::Interest;
use tokio::net::UnixStream;

const MAX_FILES: usize = 32;
/// The kernel delivers a write of this size in one piece. So a message is read whole, and none waits half read in a
/// buffer when the keeper executes another binary.
const MAX_BYTES: usize = 30_000;
/// A task that is started between the arrival of a file and its marking must not inherit it.
#[cfg(target_os = "linux")]
const RECEIVE_FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const RECEIVE_FLAGS: RecvFlags = RecvFlags::empty();

/// One end of the socket. Clones share it.
#[derive(Clone)]
pub struct Link(Arc<UnixStream>);

impl Link {
    pub fn new(socket: UnixStream) -> Self {
        Self(Arc::new(socket))
    }

    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (Self::new(one), Self::new(other)))
    }

    /// Takes the socket that is this process's standard input, so that no child inherits it.
    pub fn from_stdin() -> io::Result<Self> {
        let socket = io::stdin().as_fd().try_clone_to_owned()?;
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        stream_of(socket).map(Self::new)
    }

    /// Sends a message. A failure is ignored, since the end of the other process shows when its link is read.
    pub async fn tell(&self, message: &impl Serialize) {
        _ = self.send(message, &[]).await;
    }

    /// Sends a message, with copies of `files`.
    pub async fn send(&self, message: &impl Serialize, files: &[BorrowedFd<'_>]) -> io::Result<()> {
        let body = serde_json::to_vec(message)?;
        if body.len() > MAX_BYTES || files.len() > MAX_FILES {
            return Err(io::Error::other("a message between Pitot's processes is too large"));
        }
        let length = (body.len() as u32).to_be_bytes();
        let send = || -> io::Result<usize> {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
            let mut attached = SendAncillaryBuffer::new(&mut space);
            if !files.is_empty() {
                attached.push(SendAncillaryMessage::ScmRights(files));
            }
            Ok(sendmsg(self, &[IoSlice::new(&length), IoSlice::new(&body)], &mut attached, SendFlags::empty())?)
        };
        let sent = self.0.async_io(Interest::WRITABLE, send).await?;
        if sent == length.len() + body.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
    }

    /// Waits for a message and its files. Fails once the other end is closed. It is safe to cancel.
    pub async fn receive<Message: DeserializeOwned>(&self) -> io::Result<(Message, Vec<OwnedFd>)> {
        let (body, files) = self.0.async_io(Interest::READABLE, || self.read_message()).await?;
        Ok((serde_json::from_slice(&body)?, files))
    }

    fn read_message(&self) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
        let mut length = [0; 4];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        let received = recvmsg(self, &mut [IoSliceMut::new(&mut length)], &mut attached, RECEIVE_FLAGS)?;
        let mut files = Vec::new();
        for message in attached.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                files.extend(received);
            }
        }
        for file in &files {
            fcntl_setfd(file, FdFlags::CLOEXEC)?;
        }
        let mut body = vec![0; (u32::from_be_bytes(length) as usize).min(MAX_BYTES)];
        if received.bytes < length.len() || rustix::io::read(self, &mut body[..]) != Ok(body.len()) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok((body, files))
    }

    /// Closes this end for all its clones.
    pub fn close(&self) {
        _ = rustix::net::shutdown(self, Shutdown::Both);
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Makes a socket that has come from another process usable here.
pub fn stream_of(socket: OwnedFd) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(socket);
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}
