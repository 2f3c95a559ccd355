-- What an external worker has done with a call. `worker` is the last to have locked it, and its lock is the lease
-- for as long as `fence` equals `lock_fence`.
ALTER TABLE wakeful_work
    ADD COLUMN worker text, ADD COLUMN lock_fence bigint, ADD COLUMN retries integer,
    ADD COLUMN error_message text, ADD COLUMN error_details text;

-- For a message that names no key. As an expression, it cannot be chosen for a search by mailbox.
CREATE INDEX wakeful_subscriptions_by_name_alone ON wakeful_subscriptions ((name || ''), instance_id, number);

-- What a client has called a deployment. `number` is the `added_in` of its definitions.
CREATE TABLE wakeful_deployment_names (
    number integer PRIMARY KEY,
    name text,
    source text
);
