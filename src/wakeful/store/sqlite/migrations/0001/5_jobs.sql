-- `next_slot` is the real time from which the rate limit lets the next instance go.
CREATE TABLE wakeful_jobs (
    id TEXT NOT NULL PRIMARY KEY,
    started_at INTEGER NOT NULL,
    deadline INTEGER NOT NULL,
    kept_until INTEGER NOT NULL,
    ended_at INTEGER,
    backlog INTEGER,
    cancelled_by TEXT,
    next_slot INTEGER NOT NULL DEFAULT 0,
    plan BLOB NOT NULL
);

-- `items` is the frozen selection, and `results` what has been answered. The counts sum up the results.
CREATE TABLE wakeful_job_blocks (
    job_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    size INTEGER NOT NULL,
    begun INTEGER NOT NULL DEFAULT FALSE,
    revision INTEGER NOT NULL DEFAULT 0,
    answers INTEGER NOT NULL DEFAULT 0,
    ok INTEGER NOT NULL DEFAULT 0,
    skipped INTEGER NOT NULL DEFAULT 0,
    failed_again INTEGER NOT NULL DEFAULT 0,
    not_sent INTEGER NOT NULL DEFAULT 0,
    unknown INTEGER NOT NULL DEFAULT 0,
    results BLOB,
    items BLOB NOT NULL,
    PRIMARY KEY (job_id, number)
);

-- Results that matched no item, by the message that brought them.
CREATE TABLE wakeful_job_strays (
    job_id TEXT NOT NULL,
    message_id TEXT NOT NULL,
    results BLOB NOT NULL,
    PRIMARY KEY (job_id, message_id)
);
