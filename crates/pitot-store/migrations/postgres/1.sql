-- Instants are microseconds since 1970, UTC. Columns named record, definition, detail and body hold JSON.

CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- Cursors, and the number of runs and tasks in each state.
CREATE TABLE counters (name TEXT PRIMARY KEY, value BIGINT NOT NULL);
INSERT INTO counters VALUES ('last_event', 0), ('folded', 0), ('last_run', 0), ('feed', 0), ('relayed', 0), ('epoch', 0);

CREATE TABLE lease (holder TEXT NOT NULL, term BIGINT PRIMARY KEY, expires_at BIGINT NOT NULL);
INSERT INTO lease VALUES ('', 0, 0);
CREATE TABLE triggerers (seat BIGINT PRIMARY KEY, node TEXT NOT NULL, expires_at BIGINT NOT NULL);

CREATE TABLE versions (version TEXT PRIMARY KEY, dag TEXT NOT NULL, definition TEXT NOT NULL);
CREATE TABLE dags (id TEXT COLLATE "C" PRIMARY KEY, version TEXT NOT NULL, record TEXT NOT NULL);
CREATE TABLE datasets (name TEXT COLLATE "C" PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE pools (name TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE secrets (kind TEXT NOT NULL, key TEXT NOT NULL, sealed TEXT NOT NULL, PRIMARY KEY (kind, key));
CREATE TABLE tokens (name TEXT COLLATE "C" PRIMARY KEY, digest TEXT NOT NULL UNIQUE, record TEXT NOT NULL);

CREATE TABLE events (
    seq BIGINT PRIMARY KEY,
    dataset TEXT COLLATE "C" NOT NULL,
    source TEXT COLLATE "C" NOT NULL,
    id TEXT COLLATE "C" NOT NULL,
    partition TEXT,
    canonical_partition TEXT COLLATE "C",
    time BIGINT,
    stored_at BIGINT NOT NULL,
    extra TEXT,
    origin TEXT,
    UNIQUE (dataset, id, source)
);
CREATE INDEX events_by_dataset ON events (dataset, seq);
CREATE INDEX events_by_partition ON events (dataset, canonical_partition, seq) WHERE canonical_partition IS NOT NULL;

CREATE TABLE activity (
    dataset TEXT COLLATE "C" PRIMARY KEY,
    events BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    last_at BIGINT NOT NULL
);

-- The ledger: an event is claimed by a run, dropped for a reason or, with neither, pending.
CREATE TABLE fates (
    seq BIGINT NOT NULL,
    dag TEXT COLLATE "C" NOT NULL,
    run BIGINT,
    dropped TEXT,
    PRIMARY KEY (seq, dag)
);
CREATE INDEX fates_by_run ON fates (run, seq) WHERE run IS NOT NULL;
CREATE INDEX fates_pending ON fates (dag, seq) WHERE run IS NULL AND dropped IS NULL;

CREATE TABLE runs (
    key BIGINT PRIMARY KEY,
    dag TEXT COLLATE "C" NOT NULL,
    run_id TEXT COLLATE "C" NOT NULL,
    version TEXT NOT NULL,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    logical_date BIGINT NOT NULL,
    interval_start BIGINT NOT NULL,
    interval_end BIGINT NOT NULL,
    partition TEXT,
    canonical_partition TEXT COLLATE "C",
    backfill_id BIGINT,
    backfill TEXT,
    created_at BIGINT NOT NULL,
    started_at BIGINT,
    ended_at BIGINT,
    detail TEXT NOT NULL,
    UNIQUE (dag, run_id)
);
CREATE INDEX runs_by_dag ON runs (dag, key);
CREATE INDEX runs_by_date ON runs (dag, logical_date, key);
CREATE INDEX runs_by_partition ON runs (dag, canonical_partition, key) WHERE canonical_partition IS NOT NULL;
CREATE INDEX runs_by_backfill ON runs (backfill_id, key) WHERE backfill_id IS NOT NULL;
CREATE INDEX runs_failed ON runs (key) WHERE state = 'failed';
CREATE INDEX runs_unfinished ON runs (key) WHERE ended_at IS NULL;

-- An instance that has never left the state none may have no row.
CREATE TABLE tasks (
    run BIGINT NOT NULL,
    slot BIGINT NOT NULL,
    task BIGINT NOT NULL,
    map_index BIGINT,
    state TEXT NOT NULL,
    try_number BIGINT NOT NULL,
    cleared_at_try BIGINT NOT NULL,
    serial BIGINT NOT NULL,
    first_started_at BIGINT,
    started_at BIGINT,
    ended_at BIGINT,
    due_at BIGINT,
    worker TEXT,
    note TEXT,
    PRIMARY KEY (run, slot)
);

-- These three name a task by its id, which outlasts a change of version. A map_index of -1 means none.
CREATE TABLE past_tries (
    run BIGINT NOT NULL,
    task TEXT COLLATE "C" NOT NULL,
    map_index BIGINT NOT NULL,
    try_number BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (run, task, map_index, try_number)
);
CREATE TABLE outputs (
    run BIGINT NOT NULL,
    task TEXT COLLATE "C" NOT NULL,
    map_index BIGINT NOT NULL,
    is_item BIGINT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (run, task, map_index, is_item)
);
CREATE TABLE logs (
    run BIGINT NOT NULL,
    task TEXT COLLATE "C" NOT NULL,
    map_index BIGINT NOT NULL,
    try_number BIGINT NOT NULL,
    serial BIGINT NOT NULL,
    number BIGINT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (run, task, map_index, try_number, serial, number)
);

-- What Python tasks put aside while they run. The state of an asset is under run 0, with the asset as its task.
CREATE TABLE stash (
    run BIGINT NOT NULL,
    task TEXT COLLATE "C" NOT NULL,
    shelf TEXT COLLATE "C" NOT NULL,
    key TEXT COLLATE "C" NOT NULL,
    map_index BIGINT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (run, task, shelf, key, map_index)
);

CREATE TABLE watch_memory (
    dataset TEXT COLLATE "C" NOT NULL,
    key TEXT COLLATE "C" NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (dataset, key)
);

-- A row holds consecutive entries, one JSON object a line, up to the position last.
CREATE TABLE feed (last BIGINT PRIMARY KEY, time BIGINT NOT NULL, entries TEXT NOT NULL);

CREATE TABLE dead_letters (id BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY, time BIGINT NOT NULL, body TEXT NOT NULL);

CREATE TABLE deliveries (id BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY, due_at BIGINT NOT NULL, tries BIGINT NOT NULL, body TEXT NOT NULL);
CREATE INDEX deliveries_by_due ON deliveries (due_at);
