//! The socket over which `pitot restart` asks the keeper for a restart, and hears how it went.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::SocketAddr;
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::net::{UnixListener, UnixStream};

use super::link::{Link, stream_of};
use crate::{state, stderr};

/// What the keeper says to `pitot restart`. To connect is to ask.
#[derive(Serialize, Deserialize)]
pub enum Progress {
    Note(String),
    Restarted(String),
    Refused(String),
}

/// The socket is not in the state folder, whose path may be too long for one, and which must stay easy to copy.
#[cfg(target_os = "linux")]
fn address(name: &str) -> io::Result<SocketAddr> {
    use std::os::linux::net::SocketAddrExt;
    SocketAddr::from_abstract_name(format!("pitot-{name}"))
}

#[cfg(not(target_os = "linux"))]
fn address(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_pathname(std::env::temp_dir().join(format!("pitot-{name}")))
}

/// Listens for the Pitot that holds the part `own` of the state folder.
pub fn listen(own: &Path) -> Result<UnixListener> {
    let address = address(&state::unique_name(own)?)?;
    if let Some(left_behind) = address.as_pathname() {
        _ = std::fs::remove_file(left_behind);
    }
    let listener = std::os::unix::net::UnixListener::bind_addr(&address)?;
    listener.set_nonblocking(true)?;
    Ok(UnixListener::from_std(listener)?)
}

/// Waits for a request from someone who could also send this process a signal. It is safe to cancel.
pub async fn accept(listener: &UnixListener) -> Link {
    loop {
        match listener.accept().await {
            Ok((socket, _)) if is_root_or(rustix::process::geteuid().as_raw(), &socket) => return Link::new(socket),
            Ok(_) => {}
            // The process has run out of files.
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
        }
    }
}

fn is_root_or(user: u32, socket: &UnixStream) -> bool {
    socket.peer_cred().is_ok_and(|peer| [0, user].contains(&peer.uid()))
}

/// Restarts the Pitot that holds the part `own` of a state folder. Returns what it says of that, or `None` if none runs.
pub async fn request(own: &Path) -> Result<Option<String>> {
    let name = match state::unique_name(own) {
        Err(error) if error.downcast_ref().is_some_and(|io: &io::Error| io.kind() == ErrorKind::NotFound) => {
            return Ok(None);
        }
        outcome => outcome.with_context(|| format!("cannot read the state folder {}", own.display()))?,
    };
    let socket = match std::os::unix::net::UnixStream::connect_addr(&address(&name)?) {
        Err(error) if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound) => return Ok(None),
        outcome => stream_of(outcome?.into())?,
    };
    ensure!(is_root_or(own.metadata()?.uid(), &socket), "it runs as another user than the owner of its state folder");
    let keeper = Link::new(socket);
    loop {
        match keeper.receive::<Progress>().await {
            Ok((Progress::Note(note), _)) => stderr::say(&note),
            Ok((Progress::Restarted(summary), _)) => return Ok(Some(summary)),
            Ok((Progress::Refused(cause), _)) => bail!(cause),
            Err(_) => bail!("it has stopped, or runs as another user"),
        }
    }
}
