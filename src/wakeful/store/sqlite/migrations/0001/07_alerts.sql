-- How far the watchdog is on its lap of the live instances, and the causes that it has seen on it, as a JSON list.
-- There is at most one row. `serial` rises with every write, and numbers the alerts.
CREATE TABLE wakeful_lap (
    serial INTEGER NOT NULL PRIMARY KEY,
    reached TEXT NOT NULL,
    goal TEXT NOT NULL,
    causes TEXT NOT NULL
);

-- `notices` is how many each destination is owed so far: one when it opens, and one more when it clears.
CREATE TABLE wakeful_alerts (
    id INTEGER NOT NULL PRIMARY KEY,
    cause TEXT NOT NULL,
    kind TEXT NOT NULL,
    title TEXT NOT NULL,
    body TEXT NOT NULL,
    opened_at INTEGER NOT NULL,
    cleared_at INTEGER,
    notices INTEGER NOT NULL
);
CREATE INDEX wakeful_alerts_by_clearing ON wakeful_alerts (cleared_at);

-- How many notices of an alert a destination has had. It goes by a digest, as its URL is secret.
-- `busy_until` is real time: a worker is sending the next notice.
CREATE TABLE wakeful_deliveries (
    destination TEXT NOT NULL,
    alert INTEGER NOT NULL,
    sent INTEGER NOT NULL DEFAULT 0,
    tries INTEGER NOT NULL DEFAULT 0,
    due_at INTEGER NOT NULL DEFAULT 0,
    busy_until INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    PRIMARY KEY (destination, alert)
);
