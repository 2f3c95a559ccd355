-- When each service last answered a call, to the second. Only calls that were sent after that can show it to be silent.
CREATE TABLE wakeful_answers (
    service text COLLATE "C" NOT NULL PRIMARY KEY,
    answered_at bigint NOT NULL
);
-- Whether those that wait already were followed by answers is not known.
INSERT INTO wakeful_answers
SELECT DISTINCT substr(queue, 9) || chr(10) || 'alive', (extract(epoch FROM now()) * 1000000)::bigint
FROM wakeful_work WHERE kind = 'call' AND due_at IS NULL;

-- The longest that each service has taken to answer later. A shorter time replaces it once it is 30 times as old as
-- the difference.
CREATE TABLE wakeful_answer_times (
    service text COLLATE "C" NOT NULL PRIMARY KEY,
    minutes bigint NOT NULL,
    noted_at bigint NOT NULL
);

-- Answers that have come before their call has given its provider's reference.
CREATE TABLE wakeful_early_answers (
    reference text COLLATE "C" NOT NULL,
    service text COLLATE "C" NOT NULL,
    digest text COLLATE "C" NOT NULL, -- Of `calls`, which is too long for a key.
    received_at bigint NOT NULL,
    answer bytea NOT NULL,
    earlier_token text NOT NULL,
    calls text NOT NULL,
    PRIMARY KEY (reference, service, digest)
);
