-- When each service last answered a call, to the second. Only calls that were sent after that can show it to be silent.
CREATE TABLE wakeful_answers (
    service TEXT NOT NULL PRIMARY KEY,
    answered_at INTEGER NOT NULL
) WITHOUT ROWID;
-- Whether those that wait already were followed by answers is not known.
INSERT INTO wakeful_answers
SELECT DISTINCT substr(queue, 9) || char(10) || 'alive', CAST(strftime('%s', 'now') AS INTEGER) * 1000000
FROM wakeful_work WHERE kind = 'call' AND due_at IS NULL;

-- The longest that each service has taken to answer later. A shorter time replaces it once it is 30 times as old as
-- the difference.
CREATE TABLE wakeful_answer_times (
    service TEXT NOT NULL PRIMARY KEY,
    minutes INTEGER NOT NULL,
    noted_at INTEGER NOT NULL
) WITHOUT ROWID;

-- Answers that have come before their call has given its provider's reference.
CREATE TABLE wakeful_early_answers (
    reference TEXT NOT NULL,
    service TEXT NOT NULL,
    digest TEXT NOT NULL, -- Of `calls`, which is too long for a key.
    received_at INTEGER NOT NULL,
    answer BLOB NOT NULL,
    earlier_token TEXT NOT NULL,
    calls TEXT NOT NULL,
    PRIMARY KEY (reference, service, digest)
);
