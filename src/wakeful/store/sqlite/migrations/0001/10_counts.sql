-- How many instances have each status, and how many of the active ones are at each element. A purge leaves them be.
CREATE TABLE wakeful_counts (
    process TEXT NOT NULL,
    version INTEGER NOT NULL,
    status TEXT NOT NULL,
    element TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (element, process, version, status)
) WITHOUT ROWID;

-- What has happened in each period. It is a ring: a later period takes the `place` of an earlier one.
CREATE TABLE wakeful_activity (
    place INTEGER NOT NULL PRIMARY KEY,
    period INTEGER NOT NULL,
    started INTEGER NOT NULL,
    completed INTEGER NOT NULL,
    cancelled INTEGER NOT NULL,
    failed INTEGER NOT NULL
);
