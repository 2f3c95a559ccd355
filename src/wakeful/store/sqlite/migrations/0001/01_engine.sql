-- Times are microseconds since 1970, UTC. The prefix lets an application keep its own tables in the same file.

-- Deployments are numbered. `added_in` is the one that added a version, and `seen_in` the last that held it.
CREATE TABLE wakeful_definitions (
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    digest TEXT NOT NULL,
    file TEXT NOT NULL,
    deployed_at INTEGER NOT NULL,
    model BLOB NOT NULL,
    source BLOB NOT NULL,
    tag TEXT,
    added_in INTEGER NOT NULL,
    seen_in INTEGER NOT NULL,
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
CREATE INDEX wakeful_instances_by_process ON wakeful_instances (process, status);
CREATE INDEX wakeful_instances_by_key ON wakeful_instances (key) WHERE key IS NOT NULL;
CREATE INDEX wakeful_instances_by_parent ON wakeful_instances (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX wakeful_instances_by_status ON wakeful_instances (status) WHERE status <> 'completed';

-- Large values by their digest, and pages of the shelf by their name.
CREATE TABLE wakeful_parts (
    instance_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (instance_id, digest)
);

-- Calls, timers, advances, inputs and the engine's own bus messages. Work with no due time waits for an answer or a resume.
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
CREATE INDEX wakeful_work_broadcasts ON wakeful_work (instance_id) WHERE number < 0 AND element = 'broadcast';

-- Open incidents only: the history has the closed ones. Only those of called instances have a `root_id`.
-- `revision` is the step that opened it, and `cause` is the same for failures that differ only in ids and numbers.
CREATE TABLE wakeful_incidents (
    instance_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    element TEXT NOT NULL,
    service TEXT,
    parks INTEGER NOT NULL,
    tries INTEGER NOT NULL,
    opened_at INTEGER NOT NULL,
    root_id TEXT,
    revision INTEGER NOT NULL,
    cause TEXT NOT NULL,
    needs_person INTEGER NOT NULL,
    failure BLOB NOT NULL,
    PRIMARY KEY (instance_id, number)
);
CREATE INDEX wakeful_incidents_by_root ON wakeful_incidents (root_id) WHERE root_id IS NOT NULL;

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

-- How the latest version of each process can be started, besides by its name.
CREATE TABLE wakeful_starts (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    process TEXT NOT NULL,
    element TEXT NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (kind, name, process, element)
) WITHOUT ROWID;
CREATE INDEX wakeful_starts_by_process ON wakeful_starts (process);

-- A mailbox is a correlation key, the empty text for none, or a line feed for BPMN signals.
CREATE TABLE wakeful_subscriptions (
    instance_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    mailbox TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (instance_id, number)
) WITHOUT ROWID;
CREATE INDEX wakeful_subscriptions_by_name ON wakeful_subscriptions (mailbox, name);

-- Those that are not delivered. Each that is `new` also has a row of work, so that a worker routes it.
CREATE TABLE wakeful_messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    mailbox TEXT NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    published_at INTEGER NOT NULL,
    expires_at INTEGER,
    body BLOB NOT NULL,
    reason TEXT
);
CREATE INDEX wakeful_messages_new ON wakeful_messages (mailbox, id) WHERE state = 'new';
CREATE INDEX wakeful_messages_buffered ON wakeful_messages (mailbox, name, id, expires_at) WHERE state = 'buffered';
CREATE INDEX wakeful_messages_by_expiry ON wakeful_messages (state, expires_at);

-- Open tasks.
CREATE TABLE wakeful_tasks (
    instance_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    element TEXT NOT NULL,
    assignee TEXT,
    task BLOB NOT NULL,
    PRIMARY KEY (instance_id, number)
);
CREATE INDEX wakeful_tasks_by_assignee ON wakeful_tasks (assignee, instance_id, number) WHERE assignee IS NOT NULL;

-- What a task is found by: its process, and each user and group that has it or may claim it.
CREATE TABLE wakeful_task_labels (
    instance_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    label TEXT NOT NULL,
    PRIMARY KEY (instance_id, number, label)
) WITHOUT ROWID;
CREATE INDEX wakeful_task_labels_by_label ON wakeful_task_labels (label, instance_id, number);
