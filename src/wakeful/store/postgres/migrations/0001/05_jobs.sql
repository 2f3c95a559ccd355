-- `next_slot` is the real time from which the rate limit lets the next instance go.
CREATE TABLE wakeful_jobs (
    id text COLLATE "C" NOT NULL PRIMARY KEY,
    started_at bigint NOT NULL,
    deadline bigint NOT NULL,
    kept_until bigint NOT NULL,
    ended_at bigint,
    backlog bigint,
    cancelled_by text,
    next_slot bigint NOT NULL DEFAULT 0,
    plan bytea NOT NULL
);
CREATE INDEX wakeful_jobs_running ON wakeful_jobs (deadline) WHERE ended_at IS NULL;
CREATE INDEX wakeful_jobs_by_age ON wakeful_jobs (kept_until);

-- `items` is the frozen selection, and `results` what has been answered. The five counts sum up the results.
-- `revision` counts the answers, and `refusal` says why a block was not sent.
CREATE TABLE wakeful_job_blocks (
    job_id text COLLATE "C" NOT NULL,
    number integer NOT NULL,
    unanswered integer NOT NULL,
    begun integer NOT NULL DEFAULT 0,
    revision integer NOT NULL DEFAULT 0,
    ok integer NOT NULL DEFAULT 0,
    skipped integer NOT NULL DEFAULT 0,
    failed_again integer NOT NULL DEFAULT 0,
    not_sent integer NOT NULL DEFAULT 0,
    unknown integer NOT NULL DEFAULT 0,
    refusal text,
    results bytea,
    items bytea NOT NULL,
    PRIMARY KEY (job_id, number)
);
CREATE INDEX wakeful_job_blocks_open ON wakeful_job_blocks (job_id, number) WHERE unanswered > 0;

-- Results that matched no item, by the message that brought them. `is_whole` says that it brought no others.
CREATE TABLE wakeful_job_strays (
    job_id text COLLATE "C" NOT NULL,
    message_id text COLLATE "C" NOT NULL,
    is_whole boolean NOT NULL,
    results bytea NOT NULL,
    PRIMARY KEY (job_id, message_id)
);
