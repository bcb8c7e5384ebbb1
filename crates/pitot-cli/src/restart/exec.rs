//! Which binary a restart runs, and how the keeper's process changes over to it.
//!
//! The keeper executes the new binary to give back the memory of the first generation, and the file of the old binary.
//! It sends its state to itself over a socket, which becomes the standard input, and so outlasts the execution.

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context as _, Result, anyhow};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

use super::keeper::{Keeper, Memory};
use super::link::{Link, stream_of};
use super::member::Member;
use super::messages::Stage;
use super::signals::KeptSignals;

const FLAG: &str = "--restarted-as=";

/// The part that a process plays after a restart in place.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum RestartedAs {
    Generation,
    Keeper,
}

impl RestartedAs {
    /// Returns this process's command line with this part in it, to be run by `program`.
    pub(super) fn command(self, program: &Path) -> Command {
        let mut arguments = std::env::args_os().filter(|word| !word.to_string_lossy().starts_with(FLAG));
        let mut command = Command::new(program);
        command.arg0(arguments.next().unwrap_or_default()).args(arguments).arg(format!("{FLAG}{self}"));
        command
    }
}

/// Returns the path that this process was started from. Its links are not resolved, since a deploy may change them.
pub fn own_program() -> Result<PathBuf> {
    let running = std::env::current_exe()?;
    let invoked = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let folders = match invoked.components().count() {
        1 => Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())),
        _ => vec![PathBuf::new()],
    };
    let mut paths = folders.into_iter().filter_map(|folder| std::path::absolute(folder.join(&invoked)).ok());
    let found = paths.find(|path| path.canonicalize().is_ok_and(|real| real == running));
    Ok(found.unwrap_or(running))
}

/// A binary that has shown that it works, by running a generation.
#[derive(Serialize, Deserialize)]
pub struct Binary {
    path: OsString,
    stamp: FileStamp,
}

/// A file's device, inode, size and time of change.
type FileStamp = (u64, u64, u64, i64);

impl Binary {
    pub fn own() -> Option<Self> {
        let path = std::env::current_exe().ok()?;
        Some(Self { stamp: stamp_of(&path)?, path: path.into() })
    }

    /// Returns a path to this very binary, if it is still on the disk. The process is named after that path.
    fn find<'a>(&'a self, preferred: &'a Path) -> Option<&'a Path> {
        [preferred, Path::new(&self.path)].into_iter().find(|path| stamp_of(path) == Some(self.stamp))
    }
}

fn stamp_of(path: &Path) -> Option<FileStamp> {
    path.metadata().ok().map(|file| (file.dev(), file.ino(), file.size(), file.mtime()))
}

/// What is carried over of a generation: its process, its stage, and the slots that it holds.
type SavedMember = (i32, Stage, Option<u32>);

impl Keeper {
    /// Makes this process run [`run_as_keeper`] of `binary`. Returns only if it does not.
    pub async fn execute(&self, binary: &Binary) -> Result<()> {
        // If the file has been replaced again, the next restart brings another chance.
        let Some(program) = binary.find(Path::new(&self.memory.program)) else { return Ok(()) };
        let members = Vec::from_iter(self.retired.iter().chain([&self.current]));
        // A process that has been waited for is about to be noted as ended, and its id is no longer its own.
        if members.iter().any(|member| member.exit.is_some()) {
            return Ok(());
        }
        let saved = members.iter().map(|member| (Pid::as_raw(member.pid), member.stage.clone(), member.slots_held));
        let (sender, stdin) = Link::pair()?;
        sender.send(&self.memory, &self.signals.sockets()).await?;
        let links = Vec::from_iter(members.iter().map(|member| member.link.as_fd()));
        sender.send(&Vec::<SavedMember>::from_iter(saved), &links).await?;
        sender.send(&"locks", &Vec::from_iter(self.locks.iter().map(AsFd::as_fd))).await?;
        sender.send(&"listener", self.listener.as_ref().map(AsFd::as_fd).as_slice()).await?;
        sender.send(&"control", self.control.as_ref().map(AsFd::as_fd).as_slice()).await?;

        let mut command = RestartedAs::Keeper.command(program);
        command.stdin(stdin.as_fd().try_clone_to_owned()?);
        crate::stderr::flush();
        KeptSignals::hold_back()?;
        let error = command.exec();
        // The attempt has made a broken pipe deadly, and has made the socket the standard input.
        drop(signal(SignalKind::pipe()));
        drop(Link::from_stdin());
        KeptSignals::release()?;
        Err(error.into())
    }
}

/// Goes on as the keeper, after [`Keeper::execute`].
pub async fn run_as_keeper() -> Result<ExitCode> {
    restore(Link::from_stdin()?).await.context("cannot take over from the earlier binary")?.run().await
}

async fn restore(saved: Link) -> Result<Keeper> {
    let (memory, sockets) = saved.receive::<Memory>().await?;
    let sockets = <[OwnedFd; 4]>::try_from(sockets).map_err(|_| anyhow!("the sockets of the signals are missing"))?;
    let (members, links) = saved.receive::<Vec<SavedMember>>().await?;
    let mut retired = Vec::new();
    for ((pid, stage, slots_held), link) in members.into_iter().zip(links) {
        retired.push(Member { slots_held, ..Member::new(Link::new(stream_of(link)?), Pid::from_raw(pid), stage) });
    }
    let current = retired.pop().context("no generation is left")?;
    let mut keeper = Keeper { retired, ..Keeper::with(memory, KeptSignals::catch_in(sockets)?, current) };
    keeper.locks = saved.receive::<String>().await?.1;
    keeper.listener = saved.receive::<String>().await?.1.pop();
    let control = saved.receive::<String>().await?.1.pop();
    keeper.control = control.map(|socket| UnixListener::from_std(socket.into())).transpose()?;
    keeper.child_ended = Some(signal(SignalKind::child())?);
    keeper.reap_children();
    Ok(keeper)
}
