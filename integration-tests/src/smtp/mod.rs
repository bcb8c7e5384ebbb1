//! An SMTP server (aiosmtpd) without TLS, and the mail that it has received.

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::system::{Port, Process, complete_lines, programs, temp_folder};
use crate::wait::eventually_ok;

pub struct Smtp {
    process: Process,
    port: Port,
    folder: TempDir,
}

#[derive(Clone, Debug)]
pub struct Mail {
    /// The sender, taken from the envelope, as is `to`.
    pub from: String,
    pub to: Vec<String>,
    /// The subject, decoded, as is `body`.
    pub subject: String,
    pub body: String,
    /// Headers and body as they were sent.
    pub raw: String,
}

impl Smtp {
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// A server that takes mail only from this user.
    pub async fn with_login(login: &str, password: &str) -> Self {
        Self::start_with(&[login, password]).await
    }

    async fn start_with(credentials: &[&str]) -> Self {
        let folder = temp_folder("smtp");
        let port = Port::reserve();
        let mut command = programs::command(&programs::venv_program("python"), folder.path());
        command.args(["-c", include_str!("server.py"), &port.number().to_string()]).args(credentials);
        let mut smtp = Self { process: Process::new("SMTP", command, folder.path().join("log")), port, folder };
        smtp.resume().await;
        smtp
    }

    /// `127.0.0.1:PORT`
    pub fn address(&self) -> String {
        self.port.address()
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn messages(&self) -> Vec<Mail> {
        complete_lines(&self.folder.path().join("mail.jsonl")).iter().map(|line| Mail::parse(line)).collect()
    }

    /// Waits for at least `count` messages, and returns them all.
    pub async fn wait_for_messages(&self, count: usize) -> Vec<Mail> {
        eventually_ok(&format!("{count} mails"), async || match self.messages() {
            messages if messages.len() >= count => Ok(messages),
            messages => Err(format!("{messages:?}")),
        })
        .await
    }

    pub async fn stop(&mut self) {
        self.process.stop(Signal::TERM).await;
    }

    /// Starts a stopped server, with the same port and messages.
    pub async fn resume(&mut self) {
        let address = self.address();
        self.process.start(async || TcpStream::connect(&address).await).await;
    }
}

impl Mail {
    fn parse(line: &str) -> Self {
        let mail: Value = serde_json::from_str(line).expect("a line of JSON");
        let text = |field: &str| mail[field].as_str().expect("a text field").to_owned();
        let to = serde_json::from_value(mail["to"].clone()).expect("a list of recipients");
        Self { from: text("from"), to, subject: text("subject"), body: text("body"), raw: text("raw") }
    }
}
