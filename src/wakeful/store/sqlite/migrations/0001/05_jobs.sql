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
CREATE INDEX wakeful_jobs_running ON wakeful_jobs (deadline) WHERE ended_at IS NULL;
CREATE INDEX wakeful_jobs_by_age ON wakeful_jobs (kept_until);

-- `items` is the frozen selection, and `results` what has been answered. The five counts sum up the results.
-- `revision` counts the answers, and `refusal` says why a block was not sent.
CREATE TABLE wakeful_job_blocks (
    job_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    unanswered INTEGER NOT NULL,
    begun INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0,
    ok INTEGER NOT NULL DEFAULT 0,
    skipped INTEGER NOT NULL DEFAULT 0,
    failed_again INTEGER NOT NULL DEFAULT 0,
    not_sent INTEGER NOT NULL DEFAULT 0,
    unknown INTEGER NOT NULL DEFAULT 0,
    refusal TEXT,
    results BLOB,
    items BLOB NOT NULL,
    PRIMARY KEY (job_id, number)
);
CREATE INDEX wakeful_job_blocks_open ON wakeful_job_blocks (job_id, number) WHERE unanswered > 0;

-- Results that matched no item, by the message that brought them. `is_whole` says that it brought no others.
CREATE TABLE wakeful_job_strays (
    job_id TEXT NOT NULL,
    message_id TEXT NOT NULL,
    is_whole INTEGER NOT NULL,
    results BLOB NOT NULL,
    PRIMARY KEY (job_id, message_id)
);
