//! Standard output and error that are closed, full or unread.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use pitot_integration_tests::{Pitot, in_time};

use crate::basics::support::run_to;

const DAGS: &str = "
dag: good
tasks: {talk: {bash: echo hello}}
---
dag: bad
tasks: {talk: {bash: echo hello; false}}
";

fn closed() -> OwnedFd {
    let (_reader, writer) = std::io::pipe().unwrap();
    writer.into()
}

fn full_disk() -> OwnedFd {
    File::options().write(true).open("/dev/full").unwrap().into()
}

/// A stream on which every write blocks, and its other end, which must be kept.
fn unread() -> (OwnedFd, UnixStream) {
    let (mut writer, reader) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    while writer.write_all(b"x").is_ok() {}
    writer.set_nonblocking(false).unwrap();
    (writer.into(), reader)
}

#[tokio::test]
async fn a_server_works_and_stops_cleanly_whatever_becomes_of_its_output() {
    let (blocking, _reader) = unread();
    for stream in [closed(), full_disk(), blocking] {
        let mut pitot = Pitot::builder().dags(DAGS).env("PITOT_LOG", "pitot=debug").build();
        pitot.send_output_to(stream);
        pitot.start().await;

        run_to(&pitot, "good", "success").await;
        assert!(pitot.terminate().await.success());
    }
}

#[tokio::test]
async fn a_run_in_the_foreground_exits_with_its_own_outcome_whatever_becomes_of_its_output() {
    let pitot = Pitot::builder().dags(DAGS).build();
    let (blocking, _reader) = unread();
    for (dag, stderr, code) in
        [("good", closed(), 0), ("good", full_disk(), 0), ("good", blocking, 0), ("bad", closed(), 1)]
    {
        let mut command = tokio::process::Command::from(pitot.command(&["run", dag]));
        command.stdin(Stdio::null()).stdout(closed()).stderr(stderr).kill_on_drop(true);
        assert_eq!(in_time("the run", command.status()).await.unwrap().code(), Some(code), "{dag}");
    }
}
