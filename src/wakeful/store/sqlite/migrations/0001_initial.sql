-- Times are microseconds since 1970, UTC. The prefix lets an application keep its own tables in the same file.

CREATE TABLE wakeful_definitions (
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    digest TEXT NOT NULL,
    file TEXT NOT NULL,
    deployed_at INTEGER NOT NULL,
    model BLOB NOT NULL,
    source BLOB NOT NULL,
    PRIMARY KEY (name, version)
);

CREATE TABLE wakeful_instances (
    id TEXT NOT NULL PRIMARY KEY,
    process TEXT NOT NULL,
    version INTEGER NOT NULL,
    key TEXT,
    status TEXT NOT NULL,
    revision INTEGER NOT NULL,
    parent_id TEXT,
    root_id TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at INTEGER,
    state BLOB NOT NULL
) WITHOUT ROWID;
CREATE INDEX wakeful_instances_by_process ON wakeful_instances (process);
CREATE INDEX wakeful_instances_by_key ON wakeful_instances (key) WHERE key IS NOT NULL;
CREATE INDEX wakeful_instances_by_parent ON wakeful_instances (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX wakeful_instances_by_status ON wakeful_instances (status) WHERE status <> 'completed';

CREATE TABLE wakeful_parts (
    instance_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (instance_id, digest)
);

-- Calls, timers, advances and inputs. Work with no due time waits for an answer or a resume.
CREATE TABLE wakeful_work (
    instance_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    kind TEXT NOT NULL,
    queue TEXT NOT NULL,
    element TEXT NOT NULL,
    due_at INTEGER,
    fence INTEGER,
    lease_until INTEGER,
    tries INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    request BLOB,
    PRIMARY KEY (instance_id, number)
) WITHOUT ROWID;
CREATE INDEX wakeful_work_free ON wakeful_work (queue, due_at, crashes) WHERE fence IS NULL AND due_at IS NOT NULL;
CREATE INDEX wakeful_work_crashed ON wakeful_work (queue, crashes, due_at) WHERE fence IS NULL AND crashes > 0;
CREATE INDEX wakeful_work_leased ON wakeful_work (lease_until) WHERE lease_until IS NOT NULL;

-- Open incidents only: the history has the closed ones.
CREATE TABLE wakeful_incidents (
    instance_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    element TEXT NOT NULL,
    service TEXT,
    parks INTEGER NOT NULL,
    tries INTEGER NOT NULL,
    opened_at INTEGER NOT NULL,
    failure BLOB NOT NULL,
    PRIMARY KEY (instance_id, number)
);

-- One row for each step, with all its events.
CREATE TABLE wakeful_history (
    instance_id TEXT NOT NULL,
    revision INTEGER NOT NULL,
    time INTEGER NOT NULL,
    entries BLOB NOT NULL,
    PRIMARY KEY (instance_id, revision)
) WITHOUT ROWID;

CREATE TABLE wakeful_receipts (
    key TEXT NOT NULL PRIMARY KEY,
    instance_id TEXT NOT NULL,
    result TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE wakeful_references (
    service TEXT NOT NULL,
    reference TEXT NOT NULL,
    instance_id TEXT NOT NULL,
    reply_token TEXT NOT NULL,
    PRIMARY KEY (service, reference)
) WITHOUT ROWID;

CREATE TABLE wakeful_jobs (
    id TEXT NOT NULL PRIMARY KEY,
    created_at INTEGER NOT NULL,
    simulate INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE wakeful_job_items (
    job_id TEXT NOT NULL,
    position INTEGER NOT NULL,
    instance_id TEXT NOT NULL,
    PRIMARY KEY (job_id, position)
) WITHOUT ROWID;
