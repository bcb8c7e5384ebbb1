//! Whole messages over a socket.

use bytes::BytesMut;
use postgres_protocol::message::backend::Message;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{Error, Result};

const READ_SIZE: usize = 8 << 10;
/// The memory that a longer message took is given back.
const LONG_MESSAGE: usize = 256 << 10;

pub(crate) trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Transport for T {}

pub(crate) type Socket = Box<dyn Transport>;

pub(crate) struct Wire {
    socket: Socket,
    received: BytesMut,
    /// Stays set if a write was given up halfway, after which the server can understand nothing.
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

    /// The first byte of the next message, which tells its kind.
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
