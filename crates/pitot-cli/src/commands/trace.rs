//! `pitot events trace` and `pitot runs trace`, which print the chain around an event or a run.

use anyhow::Result;
use pitot_client::api::{Chain, ChainStep, ProducingRun};
use pitot_model::record::EventView;

use super::events::describe_fate;
use super::runs::describe_state;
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
        (_, Some(ProducingRun { dag, run_id, state, failed_tasks }), _) => {
            let state = state.map(|state| format!(" ({})", describe_state(state, *failed_tasks)));
            format!("run {run_id} of {dag}{}", state.unwrap_or_default())
        }
        (.., fate) => fate.as_ref().map(describe_fate).unwrap_or_default(),
    }
}

fn describe_event(event: &EventView) -> String {
    let mut text = format!("event {} of {}", event.seq, event.dataset);
    text.extend(event.partition.iter().map(|partition| format!(", partition {partition}")));
    text.extend(event.file().map(|file| format!(", file {file}")));
    text.extend(event.replay_of.map(|original| format!(", a replay of event {original}")));
    text
}
