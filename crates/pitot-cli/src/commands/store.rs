//! Backing up, restoring and moving a store, and giving it a NATS prefix. These open the store itself, and need no server.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use pitot_model::cluster::LeaseTiming;
use pitot_model::time;
use pitot_store::{Copied, Location, Purpose, Store};

use crate::output::{Output, count};
use crate::settings::{Context, Settings};
use crate::state::{self, ChosenStore, StateFolder};

const KEY_NOTE: &str = "Its connections and variables open only with the same secret key: PITOT_SECRET_KEY, or the \
    file secret-key in the state folder.";
const PREFIX_NOTE: &str = "NATS takes this copy for another installation. If it replaces the original under the same \
    prefix, run `pitot take-over` before you start it.";

#[derive(Args)]
struct StoreFlag {
    /// The store: postgres://… or sqlite://PATH [default: SQLite in the state folder]
    #[arg(long, env = "PITOT_DB", hide_env_values = true, value_name = "URL")]
    db: Option<String>,
}

impl StoreFlag {
    fn url(self, settings: &Settings) -> Option<String> {
        self.db.or(settings.db.clone())
    }
}

#[derive(Args)]
pub struct Backup {
    /// The file to make, which is a SQLite store
    file: PathBuf,
    #[command(flatten)]
    store: StoreFlag,
}

impl Backup {
    pub async fn run(self, Context { settings, output, .. }: Context) -> Result<()> {
        let url = self.store.url(&settings);
        let file = self.file.display();
        ensure!(!self.file.exists(), "{file} exists already, and a backup never replaces a file");
        let chosen = ChosenStore::new(url, || state::current_database(settings.state(), "--db"))?;
        let location = chosen.location()?;
        let source = Store::inspect(location).await?;
        // The copy is written in a temporary folder, so that only a finished backup gets the name.
        let beside = std::path::absolute(&self.file)?.with_file_name("");
        let folder = tempfile::Builder::new().prefix(".pitot-backup-").tempdir_in(&beside);
        let folder = folder.with_context(|| format!("cannot write in {}", beside.display()))?;
        let draft = tempfile::NamedTempFile::new_in(&folder)?;
        let copied = copy(&source, Location::Sqlite(draft.path()), Purpose::Backup).await?;
        draft.persist_noclobber(&self.file).with_context(|| format!("cannot make {file}"))?.sync_all()?;
        std::fs::File::open(beside)?.sync_all()?;
        report(output, &copied, |what| format!("backed up {what} from {location} to {file}\n{KEY_NOTE}"))
    }
}

#[derive(Args)]
pub struct Restore {
    /// A file that `pitot backup` made
    file: PathBuf,
    #[command(flatten)]
    store: StoreFlag,
}

impl Restore {
    pub async fn run(self, Context { settings, output, .. }: Context) -> Result<()> {
        let url = self.store.url(&settings);
        let source = Store::inspect(Location::Sqlite(&self.file)).await?;
        let mut state = None;
        let chosen = ChosenStore::new(url, || state.insert(StateFolder::lock(settings.state())?).database())?;
        let target = chosen.location()?;
        let copied = copy(&source, target, Purpose::Restore).await?;
        state.map(|state| state.note_store(target)).transpose()?;
        let tokens = source.tokens().await?.into_iter().filter(|token| token.is_in_force(time::now()));
        let tokens = Vec::from_iter(tokens.map(|token| token.name)).join(", ");
        let revived = "\nThese tokens are in force, even if they were revoked after the backup: ";
        let revived = if tokens.is_empty() { "" } else { revived };
        report(output, &copied, |what| {
            format!("restored {what} to {target}\n{KEY_NOTE}\n{PREFIX_NOTE}{revived}{tokens}")
        })
    }
}

#[derive(Args)]
pub struct Move {
    /// A new, empty database: postgres://…
    #[arg(long, env = "PITOT_MOVE_TO", hide_env_values = true, value_name = "URL")]
    to: String,
    /// The SQLite store [default: the one in the state folder]
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

impl Move {
    pub async fn run(self, Context { settings, output, .. }: Context) -> Result<()> {
        let target = Location::parse(&self.to)?;
        ensure!(matches!(target, Location::Postgres(_)), "--to must start with postgres://");
        let configured = settings.db.as_deref().and_then(|url| url.strip_prefix("sqlite://")).map(PathBuf::from);
        let path = self.from.or(configured).map_or_else(|| state::current_database(settings.state(), "--from"), Ok)?;
        let source = stopped_store(&path).await?;
        let copied = copy(&source, target, Purpose::Move).await?;
        source.retire(&target.to_string()).await?;
        source.close().await;
        report(output, &copied, |what| format!("moved {what} to {target}; start Pitot with that as --db\n{KEY_NOTE}"))
    }
}

pub async fn take_over(Context { settings, output, .. }: Context) -> Result<()> {
    let broker = settings.broker()?.context("name the broker with --nats, as for `pitot up`")?;
    let chosen = ChosenStore::new(settings.db.clone(), || state::current_database(settings.state(), "--db"))?;
    let location = chosen.location()?;
    if let Location::Sqlite(path) = location {
        ensure!(path.is_file(), "there is no store {}; give its folder with --state, or --db", path.display());
    }
    let store = open(location).await?;
    crate::prefix::take_over(&broker, &store).await?;
    store.close().await;
    let sentence = format!("{location} owns the NATS prefix {}; Pitot refuses any other store there", broker.prefix);
    output.print(&serde_json::json!({"prefix": broker.prefix}), |_| sentence)
}

/// Opens the store of a stopped Pitot. While it is open, no Pitot can start on it.
async fn stopped_store(path: &Path) -> Result<Store> {
    ensure!(path.is_file(), "there is no store {}; give its folder with --state", path.display());
    open(Location::Sqlite(path)).await.context("only the store of a stopped Pitot can be moved, and only once")
}

async fn copy(source: &Store, target: Location<'_>, purpose: Purpose) -> Result<Copied> {
    let copied = source.copy_into(target, purpose).await;
    if purpose == Purpose::Backup { Ok(copied?) } else { copied.with_context(|| format!("cannot fill {target}")) }
}

async fn open(location: Location<'_>) -> Result<Store> {
    Ok(Store::open(location, LeaseTiming::DEFAULT.lease).await?)
}

fn report(output: Output, copied: &Copied, sentence: impl FnOnce(String) -> String) -> Result<()> {
    let rows = serde_json::Map::from_iter(copied.iter().map(|(table, rows)| (table.to_string(), (*rows).into())));
    let [dags, events, runs] = [("dags", "DAG"), ("events", "event"), ("runs", "run")]
        .map(|(table, noun)| count(rows[table].as_u64().unwrap_or_default() as usize, noun));
    output.print(&serde_json::json!({"rows": rows}), |_| sentence(format!("{dags}, {events} and {runs}")))
}
