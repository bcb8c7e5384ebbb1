//! `pitot events trace` and `pitot runs trace`, which print the chain around an event or a run.

use anyhow::Result;
use pitot_client::api::{Chain, ChainStep, Fate, ProducingRun};
use pitot_model::record::{EventView, RunState};

use super::events::describe_fate;
use crate::output::{Output, one_line};

pub fn print(output: Output, chain: &Chain) -> Result<()> {
    output.print(chain, |chain| side("Came from", &chain.upstream) + &side("Led to", &chain.downstream))
}

fn side(title: &str, steps: &[ChainStep]) -> String {
    if steps.is_empty() {
        return format!("{title} no event or run.\n");
    }
    let lines = steps.iter().map(|step| {
        let indent = "  ".repeat(step.depth as usize + 1);
        let rest = if step.is_cut { "; trace it for more" } else { "" };
        format!("{indent}{}{rest}\n", one_line(&describe(step)))
    });
    format!("{title}:\n{}", lines.collect::<String>())
}

fn describe(step: &ChainStep) -> String {
    match (&step.event, &step.producer, &step.fate) {
        (Some(event), ..) => describe_event(event),
        (_, Some(ProducingRun { dag, run_id, state }), _) => format!("run {run_id} of {dag}{}", in_brackets(*state)),
        (.., Some(fate @ Fate::Claimed { state, .. })) => describe_fate(fate) + &in_brackets(*state),
        (.., Some(fate @ Fate::Met { state, .. })) => describe_fate(fate) + &in_brackets(Some(*state)),
        (.., fate) => fate.as_ref().map(describe_fate).unwrap_or_default(),
    }
}

fn in_brackets(state: Option<RunState>) -> String {
    state.map(|state| format!(" ({state})")).unwrap_or_default()
}

fn describe_event(event: &EventView) -> String {
    let mut text = format!("event {} of {}", event.seq, event.dataset);
    text.extend(event.partition.iter().map(|partition| format!(", partition {partition}")));
    text.extend(event.file().map(|file| format!(", file {file}")));
    text.extend(event.replay_of.map(|original| format!(", a replay of event {original}")));
    text
}
