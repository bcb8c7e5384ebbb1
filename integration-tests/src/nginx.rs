//! nginx as a reverse proxy, with its default settings.

use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::system::{Port, Process, programs, temp_folder};

pub struct Nginx {
    _process: Process,
    port: Port,
    _folder: TempDir,
}

impl Nginx {
    /// Passes every request on to the server at `upstream`, a URL.
    pub async fn before(upstream: &str) -> Self {
        let folder = temp_folder("nginx");
        let port = Port::reserve();
        let address = port.address();
        let temporary_folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
            http {{
                access_log off; {temporary_folders}
                server {{ listen {address}; location / {{ proxy_pass {upstream}; }} }}
            }}"
        );
        std::fs::write(folder.path().join("nginx.conf"), config).expect("write the configuration");
        let mut command = programs::command(&programs::system("nginx"), folder.path());
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        let mut process = Process::new("nginx", command, folder.path().join("log"));
        process.start(async || TcpStream::connect(&address).await).await;
        Self { _process: process, port, _folder: folder }
    }

    pub fn url(&self) -> String {
        self.port.url()
    }
}
