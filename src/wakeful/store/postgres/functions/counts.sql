-- `shifts` has the rows of store/queries/counters.py. It takes the first shard that is free, and so waits for no lock.
CREATE OR REPLACE FUNCTION wakeful_write_counts(shifts jsonb, losers text[], is_active boolean) RETURNS void LANGUAGE plpgsql
AS $$
DECLARE
    own integer := 0;
BEGIN
    WHILE NOT pg_try_advisory_xact_lock(hashtext(current_schema()), 64 + own) LOOP
        own := own + 1;
    END LOOP;
    INSERT INTO wakeful_counts AS old
    SELECT d->>0, (d->1)::int, d->>2, d->>3, sum((d->4)::int * winners), own
    FROM jsonb_array_elements(shifts) AS r, jsonb_array_length((r->1) - losers) AS winners, jsonb_array_elements(r->2) AS d
    GROUP BY 1, 2, 3, 4
    ON CONFLICT (element, process, version, status, shard) DO UPDATE SET count = old.count + excluded.count;
    IF is_active THEN
        INSERT INTO wakeful_activity AS old
        SELECT (r->3)::int, max((r->4)::bigint), sum((r->5)::int * winners), sum((r->6)::int * winners),
            sum((r->7)::int * winners), sum((r->8)::int * winners), own
        FROM jsonb_array_elements(shifts) AS r, jsonb_array_length((r->1) - losers) AS winners
        GROUP BY 1
        ON CONFLICT (place, shard) DO UPDATE SET period = excluded.period,
            started = excluded.started + old.started * (old.period = excluded.period)::int,
            completed = excluded.completed + old.completed * (old.period = excluded.period)::int,
            cancelled = excluded.cancelled + old.cancelled * (old.period = excluded.period)::int,
            failed = excluded.failed + old.failed * (old.period = excluded.period)::int;
    END IF;
END $$;
