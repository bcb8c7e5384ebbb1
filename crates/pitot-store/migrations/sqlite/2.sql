-- 'run_stop' for a task that was cut short, and 'mark' for one that somebody marked. Format 1 said so only in notes.
ALTER TABLE tasks ADD COLUMN ended_by TEXT;
UPDATE tasks SET ended_by = 'mark' WHERE note = 'marked by hand';
UPDATE tasks SET ended_by = 'run_stop'
    WHERE (run, note) IN (SELECT key, detail ->> 'note' FROM runs WHERE state = 'failed');

-- Only its note said that a run was cancelled, too.
UPDATE runs SET detail = '{"cancelled":true,' || substr(detail, 2) WHERE state = 'failed' AND detail ->> 'note' = 'cancelled';

-- The events that met a run's `requires`, with '' as the task, or a task's `wait_dataset`.
CREATE TABLE needs_met (
    run BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    task TEXT NOT NULL,
    PRIMARY KEY (run, seq, task)
);
CREATE INDEX needs_met_by_event ON needs_met (seq, run);

-- Each run as a backfill left it. The row stays when a later backfill takes the run.
CREATE TABLE backfill_runs (
    run BIGINT NOT NULL,
    backfill BIGINT NOT NULL,
    dag TEXT NOT NULL,
    logical_date BIGINT NOT NULL,
    state TEXT NOT NULL,
    cancelled BIGINT NOT NULL,
    PRIMARY KEY (run, backfill)
);
CREATE INDEX backfill_runs_by_backfill ON backfill_runs (backfill, run);
INSERT INTO backfill_runs SELECT key, backfill_id, dag, logical_date, state,
    CASE WHEN state <> 'failed' THEN 0 WHEN detail ->> 'note' = 'cancelled' THEN 1 ELSE 0 END
    FROM runs WHERE backfill_id IS NOT NULL;
DROP INDEX runs_by_backfill;

-- The replies to requests that had an Idempotency-Key.
CREATE TABLE replies (request TEXT PRIMARY KEY, time BIGINT NOT NULL, reply TEXT NOT NULL);
CREATE INDEX replies_by_time ON replies (time);

-- Who has changed what. `words` holds an entry's texts in lower case, for searches.
CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    dag TEXT,
    run_id TEXT,
    detail TEXT,
    note TEXT,
    words TEXT NOT NULL
);
CREATE INDEX audit_by_run ON audit (dag, run_id) WHERE dag IS NOT NULL;

-- What each try's templates gave, with secrets masked. `serial` is that of the attempt which wrote the row.
CREATE TABLE renderings (
    run BIGINT NOT NULL,
    task TEXT NOT NULL,
    map_index BIGINT NOT NULL,
    try_number BIGINT NOT NULL,
    serial BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (run, task, map_index, try_number)
);

-- What a session rests on: a pasted token, or a sign-in at the identity provider. The secrets in it are encrypted.
ALTER TABLE tokens ADD COLUMN basis TEXT NOT NULL DEFAULT '';

-- A Kubernetes executor finds the attempts that it has to adopt.
CREATE INDEX tasks_running ON tasks (worker) WHERE state = 'running';

-- Runs are found by the time at which they ended or else began.
CREATE INDEX runs_by_time ON runs (coalesce(ended_at, started_at, created_at), key);
DROP INDEX runs_failed;
CREATE INDEX runs_failed ON runs (coalesce(ended_at, started_at, created_at), key) WHERE state = 'failed';
CREATE INDEX runs_with_failed_tasks ON runs (coalesce(ended_at, started_at, created_at), key)
    WHERE state = 'success' AND detail LIKE '%"failed_tasks":%';

-- The id of an outlet's event begins with the key of the run that produced it.
CREATE INDEX events_by_producer ON events (id) WHERE source = 'pitot:outlet';

-- No triggerer knows the waits that a worker checks, so the server finds them here.
CREATE INDEX tasks_rescheduled ON tasks (run, slot) WHERE state = 'up_for_reschedule';

-- Space around a partition does not count.
UPDATE events SET canonical_partition = trim(canonical_partition) WHERE canonical_partition <> trim(canonical_partition);
UPDATE runs SET canonical_partition = trim(canonical_partition) WHERE canonical_partition <> trim(canonical_partition);

-- Runs that are gone, but whose logs, outputs, stash or past tries are still to be deleted.
CREATE TABLE deleted_runs (run BIGINT PRIMARY KEY);

-- Pruning goes on from the newest time that the store knows of, whatever the clock says at the next start.
INSERT INTO counters SELECT 'sweep_time', newest FROM (
    SELECT (SELECT time FROM feed ORDER BY last DESC LIMIT 1) AS newest
    UNION ALL SELECT (SELECT created_at FROM runs ORDER BY key DESC LIMIT 1)
    UNION ALL SELECT (SELECT stored_at FROM events ORDER BY seq DESC LIMIT 1)
) AS times WHERE newest IS NOT NULL ORDER BY newest DESC LIMIT 1;

-- Every secret that has been in force, encrypted, so that it stays masked after it is changed or deleted.
CREATE TABLE known_secrets (digest TEXT PRIMARY KEY, sealed TEXT NOT NULL, retired_at BIGINT);

-- Space around a pool's name does not count either. Of several pools with one name, the one without space keeps it.
UPDATE pools SET name = trim(name), record = json_set(record, '$.name', trim(name))
    WHERE name IN (SELECT min(name) FROM pools GROUP BY trim(name)) AND trim(name) NOT IN (SELECT name FROM pools);

-- The URI of a declared Airflow asset, where it differs from the name.
ALTER TABLE datasets ADD COLUMN uri TEXT;
CREATE INDEX datasets_by_uri ON datasets (uri) WHERE uri IS NOT NULL;

-- The waits that belong to no DAG. `end_number` counts their ends in the order of the commits, and `time` is that of the end.
CREATE TABLE standalone_waits (
    key BIGINT PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    owner TEXT NOT NULL,
    digest TEXT NOT NULL,
    state TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    deadline BIGINT NOT NULL,
    end_number BIGINT,
    time BIGINT,
    note TEXT,
    output TEXT,
    definition TEXT NOT NULL
);
CREATE INDEX standalone_waits_open ON standalone_waits (key) WHERE state = 'waiting';
CREATE INDEX standalone_waits_open_by_owner ON standalone_waits (owner) WHERE state = 'waiting';
CREATE INDEX standalone_waits_by_end ON standalone_waits (end_number) WHERE end_number IS NOT NULL;
INSERT INTO counters VALUES ('last_wait', 0), ('last_wait_end', 0);

-- A run that only waits is not read when a scheduler starts. `rests_until` is the time of its next deadline.
ALTER TABLE runs ADD COLUMN rests_until BIGINT;
CREATE INDEX runs_by_rest ON runs (rests_until, key) WHERE ended_at IS NULL;
CREATE INDEX runs_resting ON runs (dag, key, kind) WHERE rests_until IS NOT NULL;
