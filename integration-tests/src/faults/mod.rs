//! The fault suite: two of each role under steady publishing, while a seed picks what breaks next. A checker that
//! shares no code with Pitot then compares what the publishers were told with what Pitot shows and what tasks did.

mod checker;
mod fault;
mod load;
mod pods;
mod stack;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub use checker::Verdict;
use fault::Fault;
use load::Load;
use stack::Stack;

pub struct Plan {
    pub seed: u64,
    /// How many faults to cause. They are drawn in shuffled rounds of all [`KINDS`], so that each kind comes equally
    /// often.
    pub faults: usize,
    /// Publishing goes on until this many events have been acknowledged, and all faults are over.
    pub events: usize,
}

pub const KINDS: usize = Fault::ALL.len();

pub struct Outcome {
    pub verdict: Verdict,
    pub faults: BTreeMap<String, usize>,
    pub took: Duration,
    /// The number of lines that all eight processes logged.
    pub log_lines: usize,
}

/// Runs the fault suite. Returns `None` where MinIO or Kubernetes is not installed.
pub async fn run(plan: &Plan) -> Option<Outcome> {
    let mut stack = Stack::start().await?;
    let began = Instant::now();
    let load = Load::new(&stack, plan).await;
    let done = Cell::new(false);
    let breaking = async {
        let mut random = fastrand::Rng::with_seed(plan.seed);
        let mut deck = Vec::new();
        let mut dealt = BTreeMap::new();
        for number in 1..=plan.faults {
            if deck.is_empty() {
                deck = Fault::ALL.to_vec();
                random.shuffle(&mut deck);
            }
            let fault = deck.remove(0);
            eprintln!("{} fault {number} of seed {}: {fault}", chrono::Utc::now().format("%T%.3f"), plan.seed);
            fault.strike(&mut stack, &mut random).await;
            *dealt.entry(fault.to_string()).or_default() += 1;
            load.allow(plan.events * number / plan.faults);
        }
        stack.recover().await;
        done.set(true);
        dealt
    };
    let (faults, sent) = tokio::join!(breaking, load.publish_until(&done));
    let wrong_tries = stack.pods.finish(&stack.servers()[0]).await;
    let mut verdict = checker::check(&stack, &sent).await;
    verdict.doubled.extend(wrong_tries);
    let log_lines = stack.members.iter().map(|member| member.process.log().lines().count()).sum();
    if let Some(folder) = std::env::var_os("PITOT_TEST_LOGS") {
        for (number, member) in stack.members.iter().enumerate() {
            let file = std::path::Path::new(&folder).join(format!("{}-{}.log", member.role, number % 2));
            std::fs::write(file, member.process.log()).expect("write to PITOT_TEST_LOGS");
        }
    }
    Some(Outcome { verdict, faults, took: began.elapsed(), log_lines })
}
