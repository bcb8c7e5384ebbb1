//! What the engine reads: its snapshot, the answers to its questions, and the runs that commands name.

use pitot_model::record::{Run, RunKey, RunKind};
use pitot_model::scheduling::{Answer, Cursor, PendingEvent, PreviousRun, Question, Recall, Snapshot, StoredRun};
use pitot_model::time::{self, SMALLEST_JUMP, Time};

use crate::counters::{self, Position};
use crate::sql::{Row, params};
use crate::{Result, RunSelector, Store, events, resting, runs};

/// Runs read at a time, which bounds the rows held beside the snapshot.
const PAGE: usize = 256;

impl Store {
    /// Reads the state from which a scheduler resumes. Only the leader may call this, since its reads rely on nobody
    /// else writing.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let dags = self.dags("", usize::MAX).await?;
        let datasets = self.dataset_records().await?;
        let projects = self.projects().await?;
        let mut session = self.database.read().await?;
        let cursor = Cursor {
            folded: counters::read(&mut session, Position::Folded).await?,
            last_run: counters::read(&mut session, Position::LastRun).await?,
        };
        let pools = session.all("SELECT record FROM pools", params![], Row::json).await?;
        let mut runs: Vec<StoredRun> = Vec::new();
        loop {
            let page = resting::awake(&mut session, runs.last().map_or(0, |last| last.run.key), PAGE).await?;
            if page.is_empty() {
                break;
            }
            runs.extend(self.with_tasks_on(&mut session, page).await?);
        }
        let sql = format!(
            "SELECT f.dag, coalesce(octet_length(e.extra), 0), {} FROM fates f JOIN events e ON e.seq = f.seq WHERE run IS NULL AND dropped IS NULL ORDER BY f.dag, f.seq",
            events::COLUMNS.replace("e.extra", "CAST(NULL AS TEXT)")
        );
        let read =
            |row: &mut Row| Ok(PendingEvent { dag: row.get()?, extra_bytes: row.get()?, event: events::read(row)? });
        let pending = session.all(&sql, params![], read).await?;
        let resting = resting::counts(&mut session).await?;
        Ok(Snapshot { cursor, dags, datasets, projects, pools, runs, resting, pending, is_linked: false })
    }

    /// Looks up what the engine has asked about history.
    pub async fn answer(&self, question: Question) -> Result<Answer> {
        Ok(match question {
            Question::HasEvent { run, need } => {
                Answer::HasEvent { run, found: self.event_meeting(&need).await?.map(|event| event.seq), need }
            }
            Question::HasRun { dag, tick, run_id } => {
                // A run that is dated in the future was made too early, by a wrong clock, and before its data was there.
                let is_real = |run: &Run| run.created_at <= time::now() + SMALLEST_JUMP;
                let dated = self.runs_dated(&dag, tick.logical_date, tick.logical_date).await?;
                // A changed schedule may give another logical date the same id.
                let namesake = self.run(&dag, &RunSelector::Id(run_id.clone())).await?;
                let found = dated.iter().filter(|run| run.kind.is_timed()).chain(&namesake).any(is_real);
                let run_id = namesake.map_or(run_id, |early| format!("{}_after_{}", early.run_id, early.key).into());
                Answer::HasRun { dag, tick, run_id, found }
            }
            Question::PreviousRun { run, dag, logical_date, skip_manual } => {
                Answer::PreviousRun { run, previous: self.previous_run(run, &dag, logical_date, skip_manual).await? }
            }
            Question::LatestRunsFailed { dag, count } => {
                let sql = "SELECT count(*) FROM (SELECT state FROM runs WHERE dag = ? \
                    ORDER BY logical_date DESC, key DESC LIMIT ?) AS latest WHERE state = 'failed'";
                let failed = self.database.read().await?.value::<u32>(sql, params![&*dag, count]).await?;
                Answer::LatestRunsFailed { dag, all_failed: failed == Some(count) }
            }
            Question::HasRunsThrough { dag, through } => {
                let sql = "SELECT key FROM runs WHERE dag = ? AND key <= ? ORDER BY key LIMIT 1";
                let first = self.database.look_up().await?.value::<RunKey>(sql, params![&*dag, through]).await?;
                Answer::HasRunsThrough { dag, found: first.is_some() }
            }
        })
    }

    async fn previous_run(&self, key: RunKey, dag: &str, date: Time, skip_manual: bool) -> Result<Option<PreviousRun>> {
        let sql = format!(
            "{} WHERE dag = ? AND logical_date <= ? AND (logical_date < ? OR key < ?) AND kind <> ? \
             ORDER BY logical_date DESC, key DESC LIMIT 1",
            runs::SELECT
        );
        let skipped = if skip_manual { RunKind::Manual.into() } else { "" };
        let found = self.database.read().await?.all(&sql, params![dag, date, date, key, skipped], runs::read).await?;
        Ok(self.with_tasks(found).await?.pop().map(StoredRun::into_previous))
    }

    /// Reads the runs that a command needs. No sweep deletes them before the next commit, which must hold whatever the
    /// command does to them.
    pub async fn recall(&self, recall: Recall<'_>) -> Result<Vec<StoredRun>> {
        let pause = self.pruning.pause().await;
        let runs = match recall {
            Recall::Nothing => return Ok(Vec::new()),
            Recall::Run { dag, run_id } => Vec::from_iter(self.run(dag, &RunSelector::Id(run_id.into())).await?),
            Recall::Dates { dag, from, to } => self.runs_dated(dag, from, to).await?,
        };
        self.pruning.spare(pause, runs.iter().map(|run| run.key));
        self.with_tasks(runs).await
    }
}
