-- It takes the first shard that is free, and so waits for no lock.
CREATE FUNCTION wakeful_write_counts(deltas jsonb, losers text[], is_active boolean) RETURNS void LANGUAGE plpgsql
AS $$
DECLARE
    own integer := 0;
BEGIN
    WHILE NOT pg_try_advisory_xact_lock(hashtext(current_schema()), 64 + own) LOOP
        own := own + 1;
    END LOOP;
    INSERT INTO wakeful_counts AS old
    SELECT d.process, d.version, d.status, d.element, sum(d.count * winners), own
    FROM {{counter_deltas in deltas}} AS r, jsonb_array_length(r.instance_ids - losers) AS winners,
        LATERAL {{counts in r.counts}} AS d
    GROUP BY 1, 2, 3, 4
    ON CONFLICT (element, process, version, status, shard) DO UPDATE SET count = old.count + excluded.count;
    IF is_active THEN
        INSERT INTO wakeful_activity AS old
        SELECT r.place, max(r.period), sum(r.started * winners), sum(r.completed * winners),
            sum(r.cancelled * winners), sum(r.failed * winners), own
        FROM {{counter_deltas in deltas}} AS r, jsonb_array_length(r.instance_ids - losers) AS winners
        GROUP BY 1
        ON CONFLICT (place, shard) DO UPDATE SET period = excluded.period,
            started = excluded.started + old.started * (old.period = excluded.period)::int,
            completed = excluded.completed + old.completed * (old.period = excluded.period)::int,
            cancelled = excluded.cancelled + old.cancelled * (old.period = excluded.period)::int,
            failed = excluded.failed + old.failed * (old.period = excluded.period)::int;
    END IF;
END $$;
