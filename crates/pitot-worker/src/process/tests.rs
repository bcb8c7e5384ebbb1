//! Supervision of real processes.

use std::os::unix::process::ExitStatusExt;
use std::sync::Mutex;

use sysinfo::{ProcessStatus, ProcessesToUpdate, System};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;
use crate::log::{self, CHUNK_BYTES, LOG_BYTES};

const SECRET: &str = "hunter2-marker";
const READY: &str = "ready";

struct Ran {
    exit: Option<Exit>,
    chunks: Vec<String>,
}

impl Ran {
    /// The process ids that the script printed.
    fn ids(&self) -> Vec<u32> {
        self.chunks.concat().lines().filter_map(|line| line.parse().ok()).collect()
    }
}

/// Returns an incarnation that no other test shares, in this process or another.
fn own_incarnation() -> String {
    format!("test {} {:?}/node/01", std::process::id(), std::thread::current().id())
}

/// Runs a script, and stops it once its log has said `ready` this many times, if any.
async fn run(script: &str, stop_at: Option<usize>) -> Ran {
    let (log, chunker) = log::open(log::test_vault(&[SECRET]));
    let stop = CancellationToken::new();
    let chunks = Mutex::new(Vec::new());
    let logging = chunker.run(|chunk| {
        let mut chunks = chunks.lock().unwrap();
        chunks.push(chunk);
        if stop_at.is_some_and(|count| chunks.concat().matches(READY).count() == count) {
            stop.cancel();
        }
        async {}
    });
    let running = async {
        let log = log;
        let mut command = Command::new("bash");
        command.args(["-c", script]);
        let supervisor = Supervisor {
            marker: own_incarnation() + "/1.0.1",
            groups: &Groups::default(),
            log: &log,
            stop: &stop,
            is_from_airflow: false,
        };
        supervisor.run(command).await.unwrap()
    };
    let exit = tokio::join!(running, logging).0;
    Ran { exit, chunks: chunks.into_inner().unwrap() }
}

fn is_alive(id: u32) -> bool {
    let mut system = System::new().unwrap();
    let id = sysinfo::Pid::from_u32(id);
    system.refresh_processes(ProcessesToUpdate::Some(&[id]), true);
    system.process(id).is_some_and(|process| process.status() != ProcessStatus::Zombie)
}

async fn await_death(id: u32) {
    let dying = async {
        while is_alive(id) {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(Duration::from_secs(20), dying).await.expect("the process lives on");
}

#[tokio::test]
async fn both_streams_are_logged_and_each_has_its_last_line() {
    let Ran { exit, chunks } = run("read -r none; echo one; echo 'two '; echo; echo oops >&2; exit 3", None).await;
    let Exit { status, stdout, stderr, .. } = exit.unwrap();
    assert_eq!((status.code(), stdout.as_deref(), stderr.as_deref()), (Some(3), Some("two"), Some("oops")));
    assert_eq!(chunks.concat(), "one\ntwo \n\noops\n");
    assert_eq!(run("kill -USR1 $$", None).await.exit.unwrap().status.signal(), Some(Signal::USR1.as_raw()));
}

#[tokio::test]
async fn a_secret_is_masked_though_it_comes_in_parts() {
    let script = format!("printf 'a {}'; /bin/echo between >&2; /bin/echo '{} z'", &SECRET[..6], &SECRET[6..]);
    let chunks = run(&script, None).await.chunks;
    assert_eq!(chunks.concat().replace("between\n", ""), "a *** z\n");
}

#[tokio::test]
async fn a_flood_keeps_its_start_and_its_end() {
    let Ran { exit, chunks } = run(&format!("echo start; yes {:0999} | head -n 40000; echo end", 0), None).await;
    let log = chunks.concat();
    assert!(chunks.iter().all(|chunk| chunk.len() <= CHUNK_BYTES));
    assert!((LOG_BYTES..LOG_BYTES + 2 * CHUNK_BYTES).contains(&log.len()));
    assert!(log.starts_with("start\n") && log.ends_with("0\nend\n"));
    assert!(log.contains("[pitot] The log has reached 32 MiB") && log.contains("[pitot] 6380042 bytes were left out"));
    assert_eq!(exit.unwrap().stdout.as_deref(), Some("end"));
}

#[tokio::test]
async fn a_huge_last_line_is_kept_only_far_enough_to_be_refused() {
    let line = run("head -c 2000000 /dev/zero | tr '\\0' x", None).await.exit.unwrap().stdout.unwrap();
    assert_eq!(line.len(), pitot_model::limits::SHORT_OUTPUT_BYTES + 1);
}

#[tokio::test]
async fn output_that_comes_just_after_the_exit_is_kept() {
    let ran = run("echo late > >(while kill -0 $$ 2>/dev/null; do :; done; cat)", None).await;
    assert_eq!(ran.exit.unwrap().stdout.as_deref(), Some("late"));
}

#[tokio::test]
async fn a_held_pipe_does_not_hang_the_task() {
    let ran = run("sleep 600 & echo $!; setsid sleep 600 & echo $!; printf last", None).await;
    let [in_the_group, escaped] = ran.ids()[..] else { panic!("{:?}", ran.chunks) };
    assert_eq!(ran.exit.unwrap().stdout.as_deref(), Some("last"));
    await_death(in_the_group).await;
    assert!(is_alive(escaped));
    crate::reap(&own_incarnation());
    assert!(!is_alive(escaped));
}

#[tokio::test]
async fn stopping_ends_every_kind_of_escapee() {
    let script = r#"
        stay='echo $$; echo ready; exec sleep 600'
        sh -c "$stay" &
        (setsid sh -c "$stay" &)
        (env -i sh -c "$stay" &)
        env -i setsid sh -c "trap '' TERM; $stay" &
        trap 'echo cleaned up; exit' TERM
        echo $$; echo ready; wait"#;
    let ran = run(script, Some(5)).await;
    assert!(ran.exit.is_none() && ran.chunks.concat().contains("cleaned up"), "{:?}", ran.chunks);
    assert_eq!(ran.ids().len(), 5);
    for id in ran.ids() {
        await_death(id).await;
    }
}

/// A process in a group of its own, once it has its environment.
async fn sleeper(marker: &str) -> Child {
    let mut command = Command::new("sh");
    command.args(["-c", "echo; read -r never"]).env(MARKER, marker).process_group(0).kill_on_drop(true);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).await.unwrap();
    child
}

#[tokio::test]
async fn a_late_guard_spares_the_next_incarnation() {
    let next_incarnation = own_incarnation().replace("/01", "/02");
    let old = sleeper(&(own_incarnation() + "/1.0.1")).await;
    let new = sleeper(&format!("{next_incarnation}/1.0.2")).await;
    let alive = || [&old, &new].map(|child| is_alive(child.id().unwrap()));
    crate::reap(&own_incarnation());
    assert_eq!(alive(), [false, true]);
    Tree::new(MarkerFilter::NodeOf(own_incarnation()), None).kill();
    assert_eq!(alive(), [false, false]);
}

#[tokio::test]
async fn the_guard_reaps_when_its_pipe_closes() {
    let folder = tempfile::tempdir().unwrap();
    // Bash stands in for the binary: `bash reap INCARNATION` runs the script of that name on the PATH.
    std::fs::write(folder.path().join("reap"), r#"printf %s "$1" > "$PATH/incarnation""#).unwrap();
    let bash = find_program("bash".as_ref(), std::env::var_os("PATH").as_deref(), folder.path()).unwrap();
    let groups = Groups::default();
    let unmarked = sleeper("").await;
    let environment = Environment::from([("PATH".into(), folder.path().into())]);
    let mut guard = Guard::start(&bash, "store/a node/01", &environment, &groups).unwrap();
    groups.send_modify(|groups| _ = groups.insert(unmarked.id().unwrap() as i32));
    guard.list_groups().await;
    drop(guard);
    await_death(unmarked.id().unwrap()).await;
    assert_eq!(std::fs::read_to_string(folder.path().join("incarnation")).unwrap(), "store/a node/01");
}
