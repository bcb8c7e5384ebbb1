//! A TCP proxy on loopback, which stands for the network between a process and a server.

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::system::Port;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Whole,
    Cut,
    Stalled,
}

pub struct Link {
    state: watch::Sender<State>,
    _serving: JoinSet<()>,
    port: Port,
}

impl Link {
    /// Starts a proxy to the server at `address`, which is `HOST:PORT`.
    pub async fn to(address: String) -> Self {
        let port = Port::reserve();
        let state = watch::Sender::new(State::Whole);
        let mut serving = JoinSet::new();
        let listener = TcpListener::bind(port.address()).await.expect("listen on a reserved port");
        let states = state.subscribe();
        serving.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, address.clone(), states.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { state, _serving: serving, port }
    }

    pub fn address(&self) -> String {
        self.port.address()
    }

    /// Closes every connection, and each new one.
    pub fn cut(&self) {
        self.state.send_replace(State::Cut);
    }

    /// Carries nothing and closes nothing, like a network that drops packets.
    pub fn stall(&self) {
        self.state.send_replace(State::Stalled);
    }

    pub fn mend(&self) {
        self.state.send_replace(State::Whole);
    }
}

async fn carry(mut client: TcpStream, address: String, mut states: watch::Receiver<State>) {
    let mut copying = std::pin::pin!(async {
        let mut server = TcpStream::connect(address).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    });
    loop {
        let state = *states.borrow_and_update();
        tokio::select! {
            () = std::future::ready(()), if state == State::Cut => return,
            _ = &mut copying, if state == State::Whole => return,
            _ = states.changed() => {}
        }
    }
}
