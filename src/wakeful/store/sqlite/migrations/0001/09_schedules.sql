-- `owner` is the process whose timer start event it is, or the empty text.
CREATE TABLE wakeful_schedules (
    name TEXT NOT NULL PRIMARY KEY,
    owner TEXT NOT NULL,
    record BLOB NOT NULL
);
CREATE INDEX wakeful_schedules_by_owner ON wakeful_schedules (owner, name);

-- What became of each slot: the run that it started, or why it was skipped.
CREATE TABLE wakeful_slots (
    schedule TEXT NOT NULL,
    number INTEGER NOT NULL,
    entry BLOB NOT NULL,
    PRIMARY KEY (schedule, number)
) WITHOUT ROWID;

CREATE TABLE wakeful_job_definitions (
    name TEXT NOT NULL PRIMARY KEY,
    definition BLOB NOT NULL
);
