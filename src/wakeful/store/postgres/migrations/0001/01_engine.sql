-- The tables are those of SQLite. Times are microseconds since 1970, UTC. Names and ids compare as bytes.

-- Deployments are numbered. `added_in` is the one that added a version, and `seen_in` the last that held it.
CREATE TABLE wakeful_definitions (
    name text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    digest text NOT NULL,
    file text NOT NULL,
    deployed_at bigint NOT NULL,
    model bytea NOT NULL,
    source bytea NOT NULL,
    tag text,
    added_in integer NOT NULL,
    seen_in integer NOT NULL,
    PRIMARY KEY (name, version)
);

-- Room is left on each page, so that a step can update its instance without touching the indexes.
CREATE TABLE wakeful_instances (
    id text COLLATE "C" PRIMARY KEY,
    process text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    key text COLLATE "C",
    status text COLLATE "C" NOT NULL,
    revision integer NOT NULL,
    parent_id text COLLATE "C",
    root_id text COLLATE "C" NOT NULL,
    started_at bigint NOT NULL,
    ended_at bigint,
    state bytea NOT NULL
) WITH (fillfactor = 70);
CREATE INDEX wakeful_instances_by_process ON wakeful_instances (process, status, id);
CREATE INDEX wakeful_instances_by_key ON wakeful_instances (key, id) WHERE key IS NOT NULL;
CREATE INDEX wakeful_instances_by_parent ON wakeful_instances (parent_id, id) WHERE parent_id IS NOT NULL;
CREATE INDEX wakeful_instances_by_status ON wakeful_instances (status, id) WHERE status <> 'completed';

-- Large values by their digest, and pages of the shelf by their name.
CREATE TABLE wakeful_parts (
    instance_id text COLLATE "C" NOT NULL,
    digest text COLLATE "C" NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (instance_id, digest)
);

-- Calls, timers, advances, inputs and the engine's own bus messages. Work with no due time waits for an answer or a resume.
-- Its rows come and go, so it is vacuumed by their number, however many others wait.
CREATE TABLE wakeful_work (
    instance_id text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    kind text NOT NULL,
    queue text COLLATE "C" NOT NULL,
    element text NOT NULL,
    due_at bigint,
    fence bigint,
    lease_until bigint,
    tries integer NOT NULL DEFAULT 0,
    crashes integer NOT NULL DEFAULT 0,
    request bytea,
    PRIMARY KEY (instance_id, number)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0,
        vacuum_truncate = false);
CREATE INDEX wakeful_work_free ON wakeful_work (queue, due_at) WHERE fence IS NULL AND due_at IS NOT NULL;
CREATE INDEX wakeful_work_crashed ON wakeful_work (queue, crashes) WHERE fence IS NULL AND crashes > 0;
CREATE INDEX wakeful_work_leased ON wakeful_work (lease_until) WHERE lease_until IS NOT NULL;
CREATE INDEX wakeful_work_broadcasts ON wakeful_work (instance_id) WHERE number < 0 AND element = 'broadcast';
CREATE SEQUENCE wakeful_input_numbers INCREMENT BY -1;

-- Open incidents only: the history has the closed ones. Only those of called instances have a `root_id`.
-- `revision` is the step that opened it, and `cause` is the same for failures that differ only in ids and numbers.
CREATE TABLE wakeful_incidents (
    instance_id text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    element text NOT NULL,
    service text,
    parks boolean NOT NULL,
    tries integer NOT NULL,
    opened_at bigint NOT NULL,
    root_id text COLLATE "C",
    revision integer NOT NULL,
    cause text COLLATE "C" NOT NULL,
    needs_person boolean NOT NULL,
    failure bytea NOT NULL,
    PRIMARY KEY (instance_id, number)
);
CREATE INDEX wakeful_incidents_by_root ON wakeful_incidents (root_id) WHERE root_id IS NOT NULL;

-- One row for each step, with all its events.
CREATE TABLE wakeful_history (
    instance_id text COLLATE "C" NOT NULL,
    revision integer NOT NULL,
    time bigint NOT NULL,
    entries bytea NOT NULL,
    PRIMARY KEY (instance_id, revision)
);

CREATE TABLE wakeful_receipts (
    key text COLLATE "C" PRIMARY KEY,
    instance_id text COLLATE "C" NOT NULL,
    result text NOT NULL
);

CREATE TABLE wakeful_references (
    service text COLLATE "C" NOT NULL,
    reference text COLLATE "C" NOT NULL,
    instance_id text COLLATE "C" NOT NULL,
    reply_token text NOT NULL,
    PRIMARY KEY (service, reference)
);

-- How the latest version of each process can be started, besides by its name.
CREATE TABLE wakeful_starts (
    kind text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    process text COLLATE "C" NOT NULL,
    element text COLLATE "C" NOT NULL,
    version integer NOT NULL,
    PRIMARY KEY (kind, name, process, element)
);
CREATE INDEX wakeful_starts_by_process ON wakeful_starts (process);

-- A mailbox is a correlation key, the empty text for none, or a line feed for BPMN signals.
CREATE TABLE wakeful_subscriptions (
    instance_id text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    mailbox text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    PRIMARY KEY (instance_id, number)
);
CREATE INDEX wakeful_subscriptions_by_name ON wakeful_subscriptions (mailbox, name);

-- Those that are not delivered. Each that is `new` also has a row of work, so that a worker routes it.
CREATE TABLE wakeful_messages (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    mailbox text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    state text NOT NULL,
    published_at bigint NOT NULL,
    expires_at bigint,
    body bytea NOT NULL,
    reason text
);
CREATE INDEX wakeful_messages_new ON wakeful_messages (mailbox, id) WHERE state = 'new';
CREATE INDEX wakeful_messages_buffered ON wakeful_messages (mailbox, name, id, expires_at) WHERE state = 'buffered';
CREATE INDEX wakeful_messages_by_expiry ON wakeful_messages (state, expires_at);

-- Open tasks.
CREATE TABLE wakeful_tasks (
    instance_id text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    element text NOT NULL,
    assignee text COLLATE "C",
    task bytea NOT NULL,
    PRIMARY KEY (instance_id, number)
);
CREATE INDEX wakeful_tasks_by_assignee ON wakeful_tasks (assignee, instance_id, number) WHERE assignee IS NOT NULL;

-- What a task is found by: its process, and each user and group that has it or may claim it.
CREATE TABLE wakeful_task_labels (
    instance_id text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    label text COLLATE "C" NOT NULL,
    PRIMARY KEY (instance_id, number, label)
);
CREATE INDEX wakeful_task_labels_by_label ON wakeful_task_labels (label, instance_id, number);

-- Each program's last commit, from which it learns the outcome if the answer was lost.
CREATE TABLE wakeful_writers (
    name text COLLATE "C" PRIMARY KEY,
    number bigint NOT NULL,
    time bigint NOT NULL,
    conflicts jsonb NOT NULL
) WITH (fillfactor = 20);
