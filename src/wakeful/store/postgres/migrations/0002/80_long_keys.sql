-- An index entry holds about 2,700 bytes: two names of 255 four-byte characters, but not three.

-- Only the dated idempotency keys are read in their order. The owner of an undated one may be a long mailbox.
DROP INDEX wakeful_receipts_by_instance;
-- As `fit_key` in store/base/records.py does.
UPDATE wakeful_receipts SET key = substr(key, 1, 520) || chr(10) || encode(sha256(convert_to(key, 'UTF8')), 'hex')
WHERE octet_length(convert_to(key, 'UTF8')) > 2600;
CREATE INDEX wakeful_receipts_by_instance ON wakeful_receipts (instance_id);
CREATE INDEX wakeful_receipts_by_date ON wakeful_receipts (instance_id, key) WHERE instance_id >= 'seen ';

-- Logical replication needs some primary key.
ALTER TABLE wakeful_starts DROP CONSTRAINT wakeful_starts_pkey,
    ADD COLUMN id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY;
CREATE INDEX wakeful_starts_by_name ON wakeful_starts (kind, name, process);
