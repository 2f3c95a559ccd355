CREATE TABLE wakeful_holds (
    service TEXT NOT NULL PRIMARY KEY,
    state TEXT NOT NULL,
    since INTEGER NOT NULL,
    held_by TEXT,
    reason TEXT NOT NULL
);
