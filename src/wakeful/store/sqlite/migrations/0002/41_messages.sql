-- A message with the default ttl outlasts the delays of its instance. Version 1 shows that only by the ttl's length.
ALTER TABLE wakeful_messages ADD COLUMN has_default_ttl INTEGER NOT NULL DEFAULT FALSE;
UPDATE wakeful_messages SET has_default_ttl = TRUE WHERE expires_at - published_at = 86400000000;

-- Its key in wakeful_receipts, or the empty text. Those of version 1 lack the sender's part, which it did not keep.
ALTER TABLE wakeful_messages ADD COLUMN idempotency_key TEXT NOT NULL DEFAULT '';
UPDATE wakeful_messages SET idempotency_key = 'publish' || char(10) || name || char(10) || mailbox || char(10);
CREATE INDEX wakeful_messages_by_idempotency_key ON wakeful_messages (idempotency_key) WHERE idempotency_key <> '';

CREATE INDEX wakeful_messages_over ON wakeful_messages (mailbox, name, id) WHERE state IN ('expired', 'refused');
