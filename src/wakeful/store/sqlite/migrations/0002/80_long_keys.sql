-- Long idempotency keys are shortened for PostgreSQL's sake, and both databases have the same.
UPDATE wakeful_receipts SET key = wakeful_fitted(key) WHERE length(CAST(key AS BLOB)) > 2600;
