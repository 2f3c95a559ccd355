-- One entry for each family, written as its root ends. No other step touches it.
CREATE INDEX wakeful_instances_by_end ON wakeful_instances (process, ended_at, id)
WHERE ended_at IS NOT NULL AND parent_id IS NULL;
CREATE INDEX wakeful_receipts_by_instance ON wakeful_receipts (instance_id);
CREATE INDEX wakeful_references_by_instance ON wakeful_references (instance_id);

-- Purged instances that had more rows than one batch deletes.
CREATE TABLE wakeful_remains (
    instance_id TEXT NOT NULL PRIMARY KEY
) WITHOUT ROWID;
