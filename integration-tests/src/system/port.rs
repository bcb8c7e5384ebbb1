//! Loopback ports that stay with one test, even while its server is down.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use tokio::net::TcpSocket;

/// Ports are chosen below the range from which the kernel numbers outgoing connections and binds to port 0.
const CANDIDATES: Range<u16> = 10_000..20_000;

/// A free TCP port, which no other test process takes until this is dropped.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number is the lock: it holds across users, and ends with its process.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        CANDIDATES.clone().find_map(|_| Self::claim(fastrand::u16(CANDIDATES))).expect("find a free loopback port")
    }

    fn claim(number: u16) -> Option<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let lock = UdpSocket::bind(address).ok()?;
        let trial = TcpSocket::new_v4().ok()?;
        trial.set_reuseaddr(true).ok()?;
        trial.bind(address).ok()?;
        Some(Self { address, _lock: lock })
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }

    /// `127.0.0.1:PORT`
    pub fn address(&self) -> String {
        self.address.to_string()
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}
