-- 'run_stop' for a task that was cut short, and 'mark' for one that somebody marked. Format 1 said so only in notes.
ALTER TABLE tasks ADD COLUMN ended_by TEXT;
UPDATE tasks SET ended_by = 'mark' WHERE note = 'marked by hand';
UPDATE tasks SET ended_by = 'run_stop'
    WHERE (run, note) IN (SELECT key, CAST(detail AS JSON) ->> 'note' FROM runs WHERE state = 'failed');

-- The events that met a run's `requires`, with '' as the task, or a task's `wait_dataset`.
CREATE TABLE needs_met (
    run BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    task TEXT NOT NULL,
    PRIMARY KEY (run, seq, task)
);
CREATE INDEX needs_met_by_event ON needs_met (seq, run);

-- Space around a partition does not count.
UPDATE events SET canonical_partition = trim(canonical_partition) WHERE canonical_partition <> trim(canonical_partition);
UPDATE runs SET canonical_partition = trim(canonical_partition) WHERE canonical_partition <> trim(canonical_partition);
