//! What the unit tests share.

use std::sync::{Arc, Mutex};

use pitot_model::text::Piece;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::{Clients, SecretKey, Vault, lock};

/// Returns clients that know one connection, `c`.
pub fn clients(uri: &str) -> Clients {
    let environment = [("PITOT_CONN_C".to_owned(), uri.to_owned())];
    Clients::new(Arc::new(Vault::new(SecretKey::generate(), environment.into_iter(), Vec::new())))
}

/// Returns `sql` in pieces, with `value` as outside text at each `§`.
pub fn pieces(sql: &str, value: &Value) -> Vec<Piece> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let outside = Piece::Outside { text, value: value.clone() };
    sql.split('§').flat_map(|own| [outside.clone(), Piece::Own(own.into())]).skip(1).collect()
}

/// An HTTP server on a loopback port. A request is its whole text; an answer is the status, headers and body.
pub struct Server {
    pub address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub async fn start(answer: impl Fn(&str) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = server.requests.clone();
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let request = read_request(&mut socket).await;
                let answer = answer(&request);
                lock(&requests).push(request);
                let (head, body) = answer.split_once("\n\n").unwrap_or((&answer, ""));
                let head = head.replace('\n', "\r\n");
                let length = body.len();
                let reply = format!("HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}");
                // A client may hang up on a body that is too long.
                socket.write_all(reply.as_bytes()).await.ok();
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<String> {
        lock(&self.requests).clone()
    }
}

async fn read_request(socket: &mut TcpStream) -> String {
    let mut reader = BufReader::new(socket);
    let mut request = String::new();
    while reader.read_line(&mut request).await.unwrap() > "\r\n".len() {}
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut request).await.unwrap();
    request
}
