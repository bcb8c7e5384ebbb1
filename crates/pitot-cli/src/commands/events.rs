//! `pitot publish` and `pitot events`.

use std::io::Write;

use anyhow::Result;
use clap::{Args, Subcommand};
use futures::TryStreamExt;
use pitot_client::Subscription;
use pitot_client::api::{Fate, LedgerEntry, ListedDeadLetter, Publication, Published, Replay, StreamEvent};
use pitot_client::filter::EventFilter;
use pitot_model::JsonMap;
use pitot_model::scheduling::Discard;
use pitot_model::time::Time;

use super::runs::describe_state;
use super::{Preview, json_object, report, trace, utc_time};
use crate::output::{one_line, or_dash, when};
use crate::settings::Context;

#[derive(Args)]
pub struct Publish {
    dataset: String,
    /// Publishing the same id again changes nothing [default: a new one]
    #[arg(long)]
    id: Option<String>,
    #[arg(long)]
    partition: Option<String>,
    /// An object, which tasks see as event.extra
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    extra: Option<JsonMap>,
    /// When it happened, by the producer's clock
    #[arg(long, value_parser = utc_time)]
    time: Option<Time>,
    /// Tells this producer's ids from those of others
    #[arg(long)]
    source: Option<String>,
}

impl Publish {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Self { dataset, id, partition, extra, time, source } = self;
        let event = Publication { dataset, id, source, partition, time, extra: extra.unwrap_or_default() };
        print_receipt(context, &context.client()?.publish_and_warn(&event).await?)
    }
}

fn print_receipt(context: &Context, published: &Published) -> Result<()> {
    if let Some(warning) = &published.warning {
        crate::stderr::say(&format!("warning: {}", one_line(warning)));
    }
    context.output.print(published, |published| {
        let lines = published.events.iter().map(|receipt| match receipt.duplicate {
            true => format!("duplicate: {} already has an event {}, so nothing changed\n", receipt.dataset, receipt.id),
            false => format!("published event {} of {}\n", receipt.id, receipt.dataset),
        });
        lines.collect()
    })
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Events {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    list: List,
}

#[derive(Args)]
struct List {
    /// Print dataset, run and task events as they happen; with --json, one CloudEvent a line
    #[arg(long, short)]
    follow: bool,
    /// Only those with this text in their dataset, id, source, partition or extra, such as a file's name
    #[arg(long, value_name = "TEXT", conflicts_with = "follow")]
    search: Option<String>,
    #[arg(long)]
    dataset: Option<String>,
    #[arg(long, conflicts_with = "follow")]
    id: Option<String>,
    #[arg(long, conflicts_with = "follow")]
    partition: Option<String>,
    /// Only the events that are pending for this DAG
    #[arg(long, value_name = "DAG", conflicts_with = "follow")]
    pending_for: Option<String>,
    #[arg(long, default_value_t = 50, conflicts_with = "follow")]
    limit: usize,
    /// Follow only this DAG's runs and tasks
    #[arg(long, requires = "follow")]
    dag: Option<String>,
    /// Follow only these: dataset, run, task, alert, dead_letter
    #[arg(long, value_delimiter = ',', requires = "follow")]
    kind: Vec<String>,
    /// Follow from after the event with this id; 0 gives all that are kept
    #[arg(long, value_name = "ID", requires = "follow")]
    after: Option<String>,
}

#[derive(Subcommand)]
enum Action {
    /// The same as without it
    List(List),
    /// Show one event, with its extra and its fates
    Show { seq: u64 },
    /// Show the events and runs that led to an event, and those that came of it
    Trace { seq: u64 },
    /// Publish a past event again
    Replay {
        seq: u64,
        /// Only this DAG gets it
        #[arg(long)]
        dag: Option<String>,
    },
    /// Drop a DAG's pending events, on record
    Discard {
        dag: String,
        #[arg(long)]
        dataset: Option<String>,
        #[arg(long)]
        partition: Option<String>,
        #[arg(long)]
        seq: Option<u64>,
        #[command(flatten)]
        preview: Preview,
    },
    /// List input that could not be used, and alerts that could not be sent
    DeadLetters {
        #[arg(long, default_value_t = 50)]
        limit: usize,
    },
}

impl Events {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client()?;
        let output = context.output;
        match self.action.unwrap_or(Action::List(self.list)) {
            Action::List(list) if list.follow => follow(context, list).await,
            Action::List(List { search, dataset, id, partition, pending_for, limit, .. }) => {
                let filter = EventFilter { search, dataset, id, partition, pending_for };
                let entries = client.events(&filter, limit).await?;
                let header = ["SEQ", "STORED", "DATASET", "PARTITION", "FILE", "ID", "FATE"];
                output.table(&entries, "No events.", header, |entry| {
                    let event = &entry.event;
                    let seq = event.seq.to_string();
                    let dataset = event.dataset.to_string();
                    [
                        seq,
                        when(event.stored_at),
                        dataset,
                        or_dash(event.partition.as_ref()),
                        or_dash(event.file()),
                        event.id.clone(),
                        fates(entry).join("; "),
                    ]
                })
            }
            Action::Show { seq } => output.print(&client.event(seq).await?, describe),
            Action::Trace { seq } => trace::print(output, &client.event_chain(seq).await?),
            Action::Replay { seq, dag } => {
                let replay = Replay { dag: dag.map(Into::into) };
                print_receipt(context, &client.replay(seq, &replay).await?)
            }
            Action::Discard { dag, dataset, partition, seq, preview } => {
                let dry_run = preview.dry_run;
                let discard = Discard { dataset: dataset.map(Into::into), partition, seq, seqs: None, dry_run };
                report(output, "discarded", &preview.bind(&client).discard(&dag, &discard).await?)
            }
            Action::DeadLetters { limit } => {
                let letters = client.dead_letters(limit).await?;
                let header = ["TIME", "RESOLVED", "FROM", "REASON", "INPUT"];
                output.table(&letters, "No dead letters.", header, |ListedDeadLetter { letter, resolved_by }| {
                    [
                        when(letter.time),
                        or_dash(resolved_by.map(|seq| format!("by event {seq}"))),
                        letter.origin.clone(),
                        letter.reason.to_string(),
                        letter.excerpt.chars().take(80).collect(),
                    ]
                })
            }
        }
    }
}

/// Describes a fate with the state of its run, if it has one.
pub fn describe_fate(fate: &Fate) -> String {
    match fate {
        Fate::Claimed { state: Some(state), failed_tasks, .. } | Fate::Met { state, failed_tasks, .. } => {
            format!("{} ({})", name_fate(fate), describe_state(*state, *failed_tasks))
        }
        Fate::Claimed { state: None, .. } | Fate::Pending { .. } | Fate::Dropped { .. } => name_fate(fate),
    }
}

/// Gives the state of a fate's run only where that is a success with a failed task.
fn describe_fate_briefly(fate: &Fate) -> String {
    match fate {
        Fate::Claimed { failed_tasks: 1.., .. } | Fate::Met { failed_tasks: 1.., .. } => describe_fate(fate),
        _ => name_fate(fate),
    }
}

fn name_fate(fate: &Fate) -> String {
    match fate {
        Fate::Pending { dag } => format!("pending for {dag}"),
        Fate::Claimed { dag, run_id, state: None, .. } => format!("run {run_id} of {dag}, since deleted"),
        Fate::Claimed { dag, run_id, .. } => format!("run {run_id} of {dag}"),
        Fate::Met { dag, run_id, task: None, .. } => format!("met the requires of run {run_id} of {dag}"),
        Fate::Met { dag, run_id, task: Some(task), .. } => format!("met the wait {task} in run {run_id} of {dag}"),
        Fate::Dropped { dag, reason } => format!("dropped for {dag}: {reason}"),
    }
}

fn fates(entry: &LedgerEntry) -> Vec<String> {
    let fates = Vec::from_iter(entry.fates.iter().map(describe_fate_briefly));
    if fates.is_empty() { vec!["it has triggered no DAG".to_owned()] } else { fates }
}

fn describe(entry: &LedgerEntry) -> String {
    let event = &entry.event;
    let producer = event.producer.as_ref().map(|by| format!("task {} in run {} of {}", by.task, by.run_id, by.dag));
    let fields = [
        ("dataset", event.dataset.to_string()),
        ("id", event.id.clone()),
        ("source", producer.unwrap_or(event.source.clone())),
        ("partition", or_dash(event.partition.as_ref())),
        ("stored", when(event.stored_at)),
        ("extra", serde_json::Value::from(event.extra.clone()).to_string()),
    ];
    let original = event.replay_of.map(|seq| ("replay of", format!("event {seq}")));
    let replays = entry.replays.iter().flatten().map(|seq| ("replayed", format!("as event {seq}")));
    let fates = fates(entry).into_iter().map(|fate| ("fate", fate));
    let lines = fields.into_iter().chain(original).chain(fates).chain(replays);
    lines.map(|(name, value)| format!("{name:10} {value}\n")).collect()
}

async fn follow(context: &Context, List { after, kind: kinds, dag, dataset, .. }: List) -> Result<()> {
    let mut events = Box::pin(context.client()?.subscribe(Subscription { after, kinds, dag, dataset }).await?);
    crate::stderr::say("following; Ctrl-C stops");
    while let Some(event) = events.try_next().await? {
        let line = if context.output.json { serde_json::to_string(&event)? } else { one_line(&summary(&event)) };
        writeln!(std::io::stdout(), "{line}")?;
    }
    Ok(())
}

fn summary(event: &StreamEvent) -> String {
    let details = ["id", "partition", "note", "message", "reason"]
        .into_iter()
        .filter_map(|name| Some(format!("  {name}: {}", event.data[name].as_str()?)));
    let time = event.time.format("%H:%M:%S%.3f");
    let kind = event.kind.trim_start_matches("pitot.");
    let index = event.data["map_index"].as_u64().map(|index| format!("[{index}]")).unwrap_or_default();
    format!("{time}  {kind:20} {}{index}{}", event.subject, details.collect::<String>())
}
