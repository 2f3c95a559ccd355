-- What an external worker has done with a call. `worker` is the last to have locked it, and its lock is the lease
-- for as long as `fence` equals `lock_fence`.
ALTER TABLE wakeful_work ADD COLUMN worker TEXT;
ALTER TABLE wakeful_work ADD COLUMN lock_fence INTEGER;
ALTER TABLE wakeful_work ADD COLUMN retries INTEGER;
ALTER TABLE wakeful_work ADD COLUMN error_message TEXT;
ALTER TABLE wakeful_work ADD COLUMN error_details TEXT;

-- For a message that names no key. As an expression, it cannot be chosen for a search by mailbox.
CREATE INDEX wakeful_subscriptions_by_name_alone ON wakeful_subscriptions (name || '');

-- What a client has called a deployment. `number` is the `added_in` of its definitions.
CREATE TABLE wakeful_deployment_names (
    number INTEGER NOT NULL PRIMARY KEY,
    name TEXT,
    source TEXT
);
