//! HTTPS in front of a plain server, with a certificate that the system does not trust.

use std::fs;

use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::system::{Port, Process, programs, temp_folder};

const NEW_CERTIFICATE: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
const SERVER: &str = "-subj /CN=server -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.pem";

pub struct TlsFront {
    _process: Process,
    port: Port,
    authority: String,
    _folder: TempDir,
}

impl TlsFront {
    /// Starts in front of the loopback server at `url`, with a certificate from an authority of its own.
    pub async fn start(url: &str) -> Self {
        let authority = "-subj /CN=authority -keyout ca.key -out ca.pem";
        let server = format!("{SERVER} -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE");
        Self::start_with(url, &[authority, &server], "ca.pem").await
    }

    /// Starts with a self-signed certificate.
    pub async fn self_signed(url: &str) -> Self {
        Self::start_with(url, &[SERVER], "server.pem").await
    }

    async fn start_with(url: &str, certificates: &[&str], authority: &str) -> Self {
        let folder = temp_folder("tls");
        for certificate in certificates {
            let mut openssl = programs::command(&programs::system("openssl"), folder.path());
            openssl.args(NEW_CERTIFICATE.split(' ')).args(certificate.split(' '));
            programs::run(openssl).await;
        }
        let port = Port::reserve();
        let upstream = url.rsplit(':').next().expect("a port");
        let mut command = programs::command(&programs::venv_program("python"), folder.path());
        command.args(["-c", include_str!("tls_front.py"), &port.number().to_string(), upstream]);
        let mut process = Process::new("TLS", command, folder.path().join("log"));
        let address = port.address();
        process.start(async || TcpStream::connect(&address).await).await;
        let authority = fs::read_to_string(folder.path().join(authority)).expect("read the certificate");
        Self { _process: process, port, authority, _folder: folder }
    }

    /// `https://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }

    /// The certificate that a client must trust, in PEM.
    pub fn authority(&self) -> &str {
        &self.authority
    }
}
