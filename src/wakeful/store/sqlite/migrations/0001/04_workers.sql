-- The workers that have been heard of lately. `alive_until` is real time, and `queues` a JSON list.
CREATE TABLE wakeful_workers (
    name TEXT NOT NULL PRIMARY KEY,
    alive_until INTEGER NOT NULL,
    queues TEXT NOT NULL
);

-- When each chore is next due. Whoever moves that time on does the chore.
CREATE TABLE wakeful_chores (
    name TEXT NOT NULL PRIMARY KEY,
    due_at INTEGER NOT NULL
) WITHOUT ROWID;
