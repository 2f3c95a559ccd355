-- The workers that have been heard of lately. `alive_until` is real time, and `queues` a JSON list.
CREATE TABLE wakeful_workers (
    name text COLLATE "C" NOT NULL PRIMARY KEY,
    alive_until bigint NOT NULL,
    queues text NOT NULL
);

-- When each chore is next due. Whoever moves that time on does the chore.
CREATE TABLE wakeful_chores (
    name text COLLATE "C" NOT NULL PRIMARY KEY,
    due_at bigint NOT NULL
);
