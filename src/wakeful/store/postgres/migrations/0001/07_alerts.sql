-- How far the watchdog is on its lap of the live instances, and the causes that it has seen on it, as a JSON list.
-- There is at most one row. `serial` rises with every write, and numbers the alerts.
CREATE TABLE wakeful_lap (
    serial bigint NOT NULL PRIMARY KEY,
    reached text NOT NULL,
    goal text NOT NULL,
    causes text NOT NULL
);

-- `notices` is how many each destination is owed so far: one when it opens, and one more when it clears.
CREATE TABLE wakeful_alerts (
    id bigint NOT NULL PRIMARY KEY,
    cause text NOT NULL,
    kind text NOT NULL,
    title text NOT NULL,
    body text NOT NULL,
    opened_at bigint NOT NULL,
    cleared_at bigint,
    notices integer NOT NULL
);
CREATE INDEX wakeful_alerts_by_clearing ON wakeful_alerts (cleared_at);

-- How many notices of an alert a destination has had. It goes by a digest, as its URL is secret.
-- `busy_until` is real time: a worker is sending the next notice.
CREATE TABLE wakeful_deliveries (
    destination text NOT NULL,
    alert bigint NOT NULL,
    sent integer NOT NULL DEFAULT 0,
    tries integer NOT NULL DEFAULT 0,
    due_at bigint NOT NULL DEFAULT 0,
    busy_until bigint NOT NULL DEFAULT 0,
    error text,
    PRIMARY KEY (destination, alert)
);

-- The workers that notifications do not reach, each by its own account. The times are real.
CREATE TABLE wakeful_deaf_workers (
    name text NOT NULL PRIMARY KEY,
    since bigint NOT NULL,
    valid_until bigint NOT NULL,
    reason text NOT NULL
);
