-- One row. The secret signs one-way requests, and the tokens for early answers.
CREATE TABLE wakeful_identity (secret TEXT NOT NULL PRIMARY KEY);
INSERT INTO wakeful_identity VALUES (lower(hex(randomblob(16))));

-- How often a worker has died with a command from the broker in hand. The row goes when the command is dealt with.
CREATE TABLE wakeful_command_crashes (
    digest TEXT NOT NULL PRIMARY KEY,
    crashes INTEGER NOT NULL
);

-- The broker's queues that a worker should read and cannot. It renews the row for as long as that lasts.
CREATE TABLE wakeful_unread_queues (
    queue TEXT NOT NULL PRIMARY KEY,
    reason TEXT NOT NULL,
    since INTEGER NOT NULL,
    valid_until INTEGER NOT NULL
);

-- 1 once a try of a call may have reached its service. Version 1 kept no trace of a try that a stop cut off.
ALTER TABLE wakeful_work ADD COLUMN reached INTEGER NOT NULL DEFAULT 0;
UPDATE wakeful_work SET reached = 1 WHERE kind IN ('call', 'send');
