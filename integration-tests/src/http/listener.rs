//! An HTTP server on the test's own runtime, whose open connections end when it stops.

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;

use crate::system::Port;

const BACKLOG: u32 = 4096;

pub(crate) struct Listener {
    accepting: JoinSet<()>,
    router: Router,
    port: Port,
}

impl Listener {
    pub(crate) fn start(router: Router) -> Self {
        let mut listener = Self { accepting: JoinSet::new(), router, port: Port::reserve() };
        listener.resume();
        listener
    }

    pub(crate) fn url(&self) -> String {
        self.port.url()
    }

    pub(crate) async fn stop(&mut self) {
        self.accepting.shutdown().await;
    }

    pub(crate) fn resume(&mut self) {
        let socket = TcpSocket::new_v4().expect("open a socket");
        socket.set_reuseaddr(true).expect("allow the port's reuse");
        socket.bind(self.port.address().parse().expect("a valid address")).expect("bind the reserved port");
        self.accepting.spawn(accept(socket.listen(BACKLOG).expect("listen"), self.router.clone()));
    }
}

async fn accept(listener: TcpListener, router: Router) {
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await.expect("accept a connection");
        stream.set_nodelay(true).ok();
        let service = TowerToHyperService::new(router.clone());
        connections.spawn(async move {
            // A client that hangs up is no fault of the server's.
            Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await.ok();
        });
        while connections.try_join_next().is_some() {}
    }
}
