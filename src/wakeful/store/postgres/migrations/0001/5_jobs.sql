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

-- `items` is the frozen selection, and `results` what has been answered. The counts sum up the results.
CREATE TABLE wakeful_job_blocks (
    job_id text COLLATE "C" NOT NULL,
    number integer NOT NULL,
    size integer NOT NULL,
    begun boolean NOT NULL DEFAULT FALSE,
    revision integer NOT NULL DEFAULT 0,
    answers integer NOT NULL DEFAULT 0,
    ok integer NOT NULL DEFAULT 0,
    skipped integer NOT NULL DEFAULT 0,
    failed_again integer NOT NULL DEFAULT 0,
    not_sent integer NOT NULL DEFAULT 0,
    unknown integer NOT NULL DEFAULT 0,
    results bytea,
    items bytea NOT NULL,
    PRIMARY KEY (job_id, number)
);

-- Results that matched no item, by the message that brought them.
CREATE TABLE wakeful_job_strays (
    job_id text COLLATE "C" NOT NULL,
    message_id text COLLATE "C" NOT NULL,
    results bytea NOT NULL,
    PRIMARY KEY (job_id, message_id)
);
