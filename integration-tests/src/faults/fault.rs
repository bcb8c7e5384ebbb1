//! The faults. Each is undone before the next, but Pitot is given little time to recover in between.

use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;

use super::stack::{LEASE, Member, ROLES, Stack, WAIT_LIMIT};
use crate::eventually_within;

#[derive(Clone, Copy)]
pub enum Fault {
    Kill(&'static str),
    Freeze(&'static str),
    RestartInPlace,
    CutStoreLink,
    CutBrokerLink,
    RestartPostgres,
    RefuseWrites,
    RestartS3,
    RestartNats,
    EmptyNats,
    LoseNatsNode,
    LosePod,
    StopGit,
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kill(role) => write!(out, "kill -9 of a {role}"),
            Self::Freeze(role) => write!(out, "SIGSTOP of a {role}"),
            Self::RestartInPlace => out.write_str("SIGHUP of one process of each role"),
            Self::CutStoreLink => out.write_str("a role's link to PostgreSQL cut or stalled"),
            Self::CutBrokerLink => out.write_str("a role's links to NATS cut or stalled"),
            Self::RestartPostgres => out.write_str("a crash of PostgreSQL"),
            Self::RefuseWrites => out.write_str("PostgreSQL refusing writes"),
            Self::RestartS3 => out.write_str("kill -9 of MinIO"),
            Self::RestartNats => out.write_str("a restart of all NATS servers"),
            Self::EmptyNats => out.write_str("all NATS servers back with empty storage"),
            Self::LoseNatsNode => out.write_str("kill -9 of one NATS server"),
            Self::StopGit => out.write_str("an outage of the git remote, just after a commit"),
            Self::LosePod => out.write_str("a lost pod, with or without kill -9 of its executor"),
        }
    }
}

impl Fault {
    pub const ALL: [Self; 19] = [
        Self::Kill("scheduler"),
        Self::Kill("triggerer"),
        Self::Kill("worker"),
        Self::Kill("server"),
        Self::Freeze("scheduler"),
        Self::Freeze("triggerer"),
        Self::Freeze("worker"),
        Self::Freeze("server"),
        Self::RestartInPlace,
        Self::CutStoreLink,
        Self::CutBrokerLink,
        Self::RestartPostgres,
        Self::RefuseWrites,
        Self::RestartS3,
        Self::RestartNats,
        Self::EmptyNats,
        Self::LoseNatsNode,
        Self::LosePod,
        Self::StopGit,
    ];

    /// Causes the fault, undoes it, and pauses. Both durations are random, and neither waits for Pitot to react.
    pub async fn strike(self, stack: &mut Stack, random: &mut Rng) {
        // Most faults are short. One in three outlasts a lease, and the longest also outlast the extra time that the
        // scheduler allows a silent worker.
        let length = LEASE.mul_f64(if random.u8(0..3) == 0 { 1.1 + 1.3 * random.f64() } else { 0.5 * random.f64() });
        let calm = Duration::from_millis(random.u64(500..2_000));
        let anyone = random.usize(0..8);
        let coin = random.bool();
        let node = random.usize(0..3);
        let let_fault_last = || tokio::time::sleep(length);
        let sever = |link: &crate::Link| if coin { link.cut() } else { link.stall() };
        match self {
            Self::Kill(role) | Self::Freeze(role) => {
                let is_kill = matches!(self, Self::Kill(_));
                let process = &mut victim(stack, role, coin).process;
                // A process that was started during an outage may have given up.
                match process.is_running() {
                    true if is_kill => process.signal(Signal::KILL),
                    true => process.signal_all(Signal::STOP),
                    false => {}
                }
                let_fault_last().await;
                if is_kill {
                    process.wait_for_exit().await;
                } else if process.is_running() {
                    process.signal_all(Signal::CONT);
                }
            }
            Self::RestartInPlace => {
                for role in ROLES {
                    let process = &mut victim(stack, role, coin).process;
                    if process.is_running() {
                        process.signal(Signal::HUP);
                    }
                }
            }
            Self::CutStoreLink => {
                sever(&stack.members[anyone].to_store);
                let_fault_last().await;
                stack.members[anyone].to_store.mend();
            }
            Self::CutBrokerLink => {
                stack.members[anyone].to_broker.iter().for_each(sever);
                let_fault_last().await;
                stack.members[anyone].to_broker.iter().for_each(crate::Link::mend);
            }
            Self::RestartPostgres => {
                stack.postgres.crash().await;
                let_fault_last().await;
                stack.postgres.resume().await;
            }
            Self::RefuseWrites => {
                stack.postgres.refuse_writes(true).await;
                let_fault_last().await;
                stack.postgres.refuse_writes(false).await;
            }
            Self::RestartS3 => {
                stack.s3.stop().await;
                let_fault_last().await;
                stack.s3.resume().await;
            }
            Self::RestartNats | Self::EmptyNats => {
                for nats in &mut stack.nats {
                    nats.stop().await;
                }
                let_fault_last().await;
                for nats in &mut stack.nats {
                    if matches!(self, Self::EmptyNats) {
                        nats.wipe();
                    }
                    nats.resume().await;
                }
            }
            Self::LoseNatsNode => {
                stack.nats[node].kill9().await;
                let_fault_last().await;
                stack.nats[node].resume().await;
            }
            Self::StopGit => {
                stack.git.commit(&[]);
                // By then a scheduler may have the commit, while a worker does not.
                tokio::time::sleep(calm / 2).await;
                stack.git.server.stop().await;
                let_fault_last().await;
                stack.git.server.resume();
            }
            Self::LosePod => {
                stack.pods.lose_one(coin).await;
                eventually_within(WAIT_LIMIT, "the task to run in a new pod", async || {
                    // The pod needs its server, which an earlier fault may have made give up its start.
                    stack.supervise();
                    stack.pods.look_for_the_next_try()
                })
                .await;
            }
        }
        stack.supervise();
        tokio::time::sleep(calm).await;
        stack.supervise();
    }
}

/// Picks one of the two processes of `role`. Of the schedulers, it picks the one that last took the lead.
fn victim<'a>(stack: &'a mut Stack, role: &str, second: bool) -> &'a mut Member {
    let mut pair = Vec::from_iter(stack.members.iter_mut().filter(|member| member.role == role));
    let led_at = |member: &Member| {
        member.process.log().lines().rfind(|line| line.ends_with("this scheduler leads")).map(str::to_owned)
    };
    let second = if role == "scheduler" { led_at(pair[1]) > led_at(pair[0]) } else { second };
    pair.swap_remove(second.into())
}
