//! Sends and receives whole protocol messages over a socket.

use bytes::BytesMut;
use postgres_protocol::message::backend::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{Error, Result};

const READ_SIZE: usize = 8 << 10;
/// After a message longer than this, the buffer is reallocated to free its memory.
const LONG_MESSAGE: usize = 256 << 10;

pub(crate) trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Transport for T {}

pub(crate) type Socket = Box<dyn Transport>;

pub(crate) struct Wire {
    socket: Socket,
    received: BytesMut,
    /// Whether a write is in progress. It stays set if the write was cancelled halfway, after which the session is
    /// unusable.
    is_writing: bool,
}

impl Wire {
    pub fn new(socket: Socket) -> Self {
        Self { socket, received: BytesMut::new(), is_writing: false }
    }

    pub async fn send(&mut self, messages: &[u8]) -> Result<()> {
        if std::mem::replace(&mut self.is_writing, true) {
            return Err(Error::closed());
        }
        self.socket.write_all(messages).await?;
        self.socket.flush().await?;
        self.is_writing = false;
        Ok(())
    }

    pub async fn receive(&mut self) -> Result<Message> {
        loop {
            let buffered = self.received.len();
            if let Some(message) = Message::parse(&mut self.received)? {
                if buffered - self.received.len() > LONG_MESSAGE {
                    self.received = BytesMut::from(&self.received[..]);
                }
                return Ok(message);
            }
            self.read_more().await?;
        }
    }

    /// Returns the first byte of the next message, which tells its kind, without consuming it.
    pub async fn peek(&mut self) -> Result<u8> {
        if self.received.is_empty() {
            self.read_more().await?;
        }
        Ok(self.received[0])
    }

    async fn read_more(&mut self) -> Result<()> {
        self.received.reserve(READ_SIZE);
        match self.socket.read_buf(&mut self.received).await? {
            0 => Err(Error::closed()),
            _ => Ok(()),
        }
    }
}
