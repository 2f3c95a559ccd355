-- The busy statements are functions. So each is one round trip, a frozen client holds no lock, and plans are kept even
-- behind a pooler. A kept plan may date from when its table was empty, so scans are switched off, and no statement
-- joins a table: it looks rows up one by one in a subquery, and changes them by their ctid.

SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off;
SET LOCAL jit = off;
SET LOCAL plan_cache_mode = force_generic_plan;

CREATE OR REPLACE FUNCTION wakeful_now() RETURNS bigint LANGUAGE sql STABLE
AS 'SELECT (extract(epoch FROM statement_timestamp()) * 1000000)::bigint';

-- Stores all the receipts of an instance or none, and adds those with a used key to the losers.
CREATE OR REPLACE FUNCTION wakeful_take_receipts(receipts jsonb, INOUT losers text[]) LANGUAGE plpgsql
AS $$
DECLARE
    places tid[];
BEGIN
    WITH wanted AS (
        SELECT r->>1 AS key, r->>0 AS instance_id, r->>2 AS result FROM jsonb_array_elements(receipts) AS r
        WHERE r->>0 <> ALL (losers)
    ), taken AS (
        INSERT INTO wakeful_receipts SELECT * FROM wanted ORDER BY key COLLATE "C" ON CONFLICT DO NOTHING
        RETURNING key, instance_id, ctid AS place
    ), refused AS (
        SELECT instance_id FROM wanted WHERE key NOT IN (SELECT key FROM taken)
    )
    SELECT losers || ARRAY(TABLE refused), ARRAY(SELECT place FROM taken WHERE instance_id IN (TABLE refused))
    INTO losers, places;
    DELETE FROM wakeful_receipts WHERE ctid = ANY (places);
END $$;

-- The same for a group commit, which must not wait for a caller's open transaction that has used one of the keys.
CREATE OR REPLACE FUNCTION wakeful_try_receipts(receipts jsonb, INOUT losers text[], OUT held_up text[]) LANGUAGE plpgsql
SET lock_timeout = '20ms'
AS $$
DECLARE
    instance text;
    own jsonb;
BEGIN
    held_up := '{}';
    losers := wakeful_take_receipts(receipts, losers);
EXCEPTION WHEN lock_not_available THEN
    SET LOCAL lock_timeout = '5ms';
    FOR instance, own IN SELECT r->>0, jsonb_agg(r) FROM jsonb_array_elements(receipts) AS r GROUP BY 1 LOOP
        BEGIN
            losers := wakeful_take_receipts(own, losers);
        EXCEPTION WHEN lock_not_available THEN
            losers := losers || instance;
            held_up := held_up || instance;
        END;
    END LOOP;
END $$;

-- A change and those of the instances that it creates lose together. The receipts that they have taken go again.
CREATE OR REPLACE FUNCTION wakeful_lose_together(batch jsonb, INOUT losers text[]) LANGUAGE plpgsql
AS $$
DECLARE
    first text[] := losers;
    item jsonb;
BEGIN
    losers := losers || ARRAY(SELECT r->>1 FROM jsonb_array_elements(batch->'ties') AS r WHERE r->>0 = ANY (losers));
    losers := losers || ARRAY(SELECT r->>0 FROM jsonb_array_elements(batch->'ties') AS r WHERE r->>1 = ANY (losers));
    FOR item IN SELECT r FROM jsonb_array_elements(batch->'receipts') AS r
                WHERE r->>0 = ANY (losers) AND r->>0 <> ALL (first) LOOP
        DELETE FROM wakeful_receipts WHERE key = item->>1;
    END LOOP;
END $$;

-- The changes whose guards about messages do not hold. Publishing and subscribing first lock their mailbox, or each
-- could miss the other. Mailboxes share 64 locks, so that no batch needs more.
CREATE OR REPLACE FUNCTION wakeful_message_losers(batch jsonb) RETURNS text[] LANGUAGE plpgsql
AS $$
DECLARE
    bucket integer;
BEGIN
    FOR bucket IN SELECT DISTINCT hashtext(r->>1) & 63 FROM jsonb_array_elements(batch->'mailboxes') AS r ORDER BY 1 LOOP
        PERFORM pg_advisory_xact_lock(hashtext(current_schema()), bucket);
    END LOOP;
    RETURN ARRAY(
        SELECT r->>0 FROM jsonb_array_elements(batch->'message states') AS r
        WHERE r->>2 IS DISTINCT FROM
            (SELECT state || receivers FROM wakeful_messages WHERE id = (r->1)::bigint FOR UPDATE)
        UNION SELECT r->>0 FROM jsonb_array_elements(batch->'unread letters') AS r
        WHERE (SELECT true FROM wakeful_work WHERE instance_id = r->>0 AND number = (r->1)::bigint) IS NULL
        UNION SELECT r->>0 FROM jsonb_array_elements(batch->'unheard') AS r
        WHERE (SELECT true FROM wakeful_subscriptions WHERE mailbox = r->>1 AND name = r->>2 LIMIT 1)
        UNION SELECT r->>0 FROM jsonb_array_elements(batch->'shared') AS r
        WHERE (SELECT true FROM wakeful_subscriptions AS s WHERE mailbox = r->>1 AND name = r->>2
               AND strpos(r->>3, (SELECT chr(10) || process || chr(10) FROM wakeful_instances WHERE id = s.instance_id)) = 0
               LIMIT 1)
        UNION SELECT r->>0 FROM jsonb_array_elements(batch->'behind') AS r
        WHERE (SELECT true FROM wakeful_receipts WHERE key = r->>1) IS NULL
        UNION SELECT r->>0 FROM jsonb_array_elements(batch->'drained') AS r
        WHERE ((SELECT true FROM wakeful_messages
                WHERE state = 'buffered' AND mailbox = r->>1 AND name = r->>2 AND expires_at + 0 > (r->3)::bigint
                ORDER BY id)
               UNION ALL
               (SELECT true FROM wakeful_messages
                WHERE state = 'shared' AND mailbox = r->>1 AND name = r->>2 AND expires_at + 0 > (r->3)::bigint
                    AND r->>5 <> '' AND strpos(receivers, r->>5) = 0
                ORDER BY id)
               OFFSET (r->4)::int LIMIT 1));
END $$;

CREATE OR REPLACE FUNCTION wakeful_add_message(r jsonb) RETURNS bigint LANGUAGE plpgsql
AS $$
DECLARE
    added bigint;
BEGIN
    INSERT INTO wakeful_messages
        (mailbox, name, state, published_at, expires_at, body, has_default_ttl, receipt, receivers)
    VALUES (r->>1, r->>2, r->>3, (r->4)::bigint, (r->>5)::bigint, decode(r->>6, 'base64'), (r->7)::bool, r->>8, r->>9)
    RETURNING id INTO added;
    IF r->>3 = 'new' THEN
        INSERT INTO wakeful_work (instance_id, number, kind, queue, element, due_at)
        VALUES ('post', added, 'message', 'step', r->>1, (r->4)::bigint);
    END IF;
    RETURN added;
END $$;

CREATE OR REPLACE FUNCTION wakeful_write_messages(batch jsonb) RETURNS void LANGUAGE plpgsql
AS $$
DECLARE
    item jsonb;
BEGIN
    DELETE FROM wakeful_subscriptions WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM wakeful_subscriptions WHERE instance_id = r->>0 AND number = (r->1)::bigint)
        FROM jsonb_array_elements(batch->'unsubscribed') AS r));
    INSERT INTO wakeful_subscriptions
    SELECT r->>0, (r->1)::bigint, r->>2, r->>3 FROM jsonb_array_elements(batch->'subscriptions') AS r;
    INSERT INTO wakeful_work (instance_id, number, kind, queue, element, due_at, request)
    SELECT r->>1, nextval('wakeful_input_numbers'), 'input', 'step', r->>2, (r->3)::bigint, decode(r->>4, 'base64')
    FROM jsonb_array_elements(batch->'letters') AS r;
    FOR item IN SELECT jsonb_array_elements(batch->'settled messages') LOOP
        DELETE FROM wakeful_work WHERE instance_id = 'post' AND number = (item->1)::bigint;
        IF item->>2 IS NULL THEN
            DELETE FROM wakeful_messages WHERE id = (item->1)::bigint;
        ELSE
            UPDATE wakeful_messages SET state = item->>2, reason = item->>3, expires_at = coalesce(expires_at, published_at),
                receivers = item->>4, receipt = CASE item->>4 WHEN '' THEN receipt ELSE '' END
            WHERE id = (item->1)::bigint;
        END IF;
    END LOOP;
    PERFORM wakeful_add_message(r) FROM jsonb_array_elements(batch->'messages') AS r;
END $$;

CREATE OR REPLACE FUNCTION wakeful_write_migrations(batch jsonb) RETURNS void LANGUAGE plpgsql
AS $$
DECLARE
    item jsonb;
BEGIN
    FOR item IN SELECT jsonb_array_elements(batch->'versions') LOOP
        UPDATE wakeful_instances SET version = (item->1)::int WHERE id = item->>0;
    END LOOP;
    FOR item IN SELECT jsonb_array_elements(batch->'renamed') LOOP
        UPDATE wakeful_work SET element = item->>2 WHERE instance_id = item->>0 AND number = (item->1)::bigint;
        UPDATE wakeful_incidents SET element = item->>2 WHERE instance_id = item->>0 AND number = (item->1)::bigint;
    END LOOP;
END $$;

-- It goes last and waits for no lock, as it touches other mailboxes.
CREATE OR REPLACE FUNCTION wakeful_sweep_messages(expired_by bigint, most integer) RETURNS void LANGUAGE plpgsql
AS $$
BEGIN
    UPDATE wakeful_messages SET state = 'expired' WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM wakeful_messages WHERE state = 'buffered' AND expires_at <= expired_by
        ORDER BY expires_at LIMIT most FOR UPDATE SKIP LOCKED));
END $$;

-- Stores each change whose guards hold. `batch` has the rows of store/commit_rows.py. A caller's transaction has no `writer`.
-- Locks are taken on mailboxes, then instances, their work and keys, each in their order: so no deadlock.
CREATE OR REPLACE FUNCTION wakeful_write(batch jsonb, writer text) RETURNS jsonb LANGUAGE plpgsql
SET search_path FROM CURRENT SET plan_cache_mode FROM CURRENT SET jit FROM CURRENT
SET enable_seqscan FROM CURRENT SET enable_bitmapscan FROM CURRENT
AS $$
DECLARE
    losers text[] := '{}';
    held_up text[] := '{}';
    lost jsonb := '[]';
    places tid[];
    item jsonb;
    is_old boolean;
    real_now bigint := wakeful_now();
BEGIN
    IF batch ? 'mailboxes' THEN
        losers := wakeful_message_losers(batch);
    END IF;
    IF batch ? 'read schedules' THEN
        losers := losers || wakeful_schedule_losers(batch);
    END IF;
    losers := losers || ARRAY(
        SELECT r->>0 FROM jsonb_array_elements(batch->'guards') AS r
        WHERE coalesce((SELECT revision FROM wakeful_instances WHERE id = r->>0 FOR NO KEY UPDATE), 0) <> (r->1)::int
            OR (r->2)::bool AND (r->4)::int IS DISTINCT FROM
                (SELECT version FROM wakeful_definitions WHERE name = r->>3 ORDER BY 1 DESC LIMIT 1)
            OR (r->5)::bool AND (SELECT true FROM wakeful_work WHERE instance_id = r->>0 AND number < 0 LIMIT 1));
    -- With no fence, a call is also to have had no lease that may have sent it.
    IF batch ? 'fences' THEN
        SELECT coalesce(jsonb_agg(r - 2), '[]'), losers || array_agg(r->>0) INTO lost, losers
        FROM jsonb_array_elements(batch->'fences') AS r
        WHERE (r->>2)::bigint IS DISTINCT FROM
            (SELECT coalesce(fence, CASE WHEN crashes > 0 OR lock_fence IS NOT NULL THEN -1 END)
             FROM wakeful_work WHERE instance_id = r->>0 AND number = (r->1)::bigint FOR UPDATE);
    END IF;
    IF batch ? 'receipts' AND writer = '' THEN
        losers := wakeful_take_receipts(batch->'receipts', losers);
    ELSIF batch ? 'receipts' THEN
        SELECT * FROM wakeful_try_receipts(batch->'receipts', losers) INTO losers, held_up;
    END IF;
    IF losers <> '{}' THEN
        IF batch ? 'ties' THEN
            losers := wakeful_lose_together(batch, losers);
        END IF;
        SELECT coalesce(jsonb_object_agg(key, kept), '{}') INTO batch
        FROM jsonb_each(batch),
            LATERAL (SELECT jsonb_agg(r) AS kept FROM jsonb_array_elements(value) AS r
                     WHERE r->>0 NOT IN (SELECT unnest(losers))) AS winners
        WHERE kept IS NOT NULL;
    END IF;

    IF batch ? 'new instances' THEN
        INSERT INTO wakeful_instances
        SELECT r->>0, r->>1, (r->2)::int, r->>3, r->>4, (r->5)::int, r->>6, r->>7, (r->8)::bigint, (r->>9)::bigint,
            decode(r->>10, 'base64')
        FROM jsonb_array_elements(batch->'new instances') AS r;
    END IF;
    IF batch ?| '{instances, ended instances}' THEN
        -- Every one of these exists and is locked. An upsert finds it by its key, with no plan to go wrong.
        INSERT INTO wakeful_instances AS old
        SELECT r->>0, '', 0, NULL, coalesce(r->>3, 'active'), (r->1)::int, NULL, '', 0, (r->4)::bigint,
            decode(r->>2, 'base64')
        FROM (SELECT jsonb_array_elements(batch->'instances')
              UNION ALL SELECT jsonb_array_elements(batch->'ended instances')) AS changed (r)
        ON CONFLICT (id) DO UPDATE
        SET revision = excluded.revision, state = excluded.state, status = excluded.status, ended_at = excluded.ended_at;
    END IF;
    INSERT INTO wakeful_history
    SELECT r->>0, (r->1)::int, (r->2)::bigint, decode(r->>3, 'base64') FROM jsonb_array_elements(batch->'history') AS r;
    IF batch ? 'released' THEN
        places := ARRAY(
            SELECT (SELECT ctid FROM wakeful_work WHERE instance_id = r->>0 AND number = (r->1)::bigint FOR UPDATE)
            FROM jsonb_array_elements(batch->'released') AS r);
        DELETE FROM wakeful_work WHERE ctid = ANY (places);
    END IF;
    IF batch ? 'closed incidents' THEN
        DELETE FROM wakeful_incidents WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM wakeful_incidents WHERE instance_id = r->>0 AND number = (r->1)::bigint)
            FROM jsonb_array_elements(batch->'closed incidents') AS r));
    END IF;
    IF batch ? 'postponed' THEN
        FOR item IN SELECT jsonb_array_elements(batch->'postponed') LOOP
            DELETE FROM wakeful_incidents WHERE instance_id = item->>0 AND number = (item->1)::bigint;
            UPDATE wakeful_work
            SET due_at = (item->>2)::bigint, tries = (item->3)::int, crashes = 0, fence = NULL, lease_until = NULL,
                marks = marks + 2 * ((item->3)::int < tries)::int, reached = reached | (item->4)::int,
                correction = NULL
            WHERE instance_id = item->>0 AND number = (item->1)::bigint;
        END LOOP;
    END IF;
    IF batch ? 'work' THEN
        INSERT INTO wakeful_work (instance_id, number, kind, queue, element, due_at, fence, lease_until, request)
        SELECT r->>0, (r->1)::bigint, r->>2, r->>3, r->>4, (r->>5)::bigint, (r->>6)::bigint, real_now + (r->>7)::bigint,
            decode(r->>8, 'base64')
        FROM jsonb_array_elements(batch->'work') AS r;
    END IF;
    IF batch ?| '{sent before, corrections}' THEN
        FOR item IN SELECT jsonb_array_elements(batch->'sent before') LOOP
            UPDATE wakeful_work SET reached = 1 WHERE instance_id = item->>0 AND number = (item->1)::bigint;
        END LOOP;
        FOR item IN SELECT jsonb_array_elements(batch->'corrections') LOOP
            UPDATE wakeful_work SET correction = decode(item->>2, 'base64')
            WHERE instance_id = item->>0 AND number = (item->1)::bigint;
        END LOOP;
    END IF;
    IF batch ? 'incidents' THEN
        INSERT INTO wakeful_incidents
        SELECT r->>0, (r->1)::bigint, r->>2, r->>3, (r->4)::bool, (r->5)::int, (r->6)::bigint, r->>7, (r->8)::int,
            r->>9, (r->10)::bool, decode(r->>11, 'base64')
        FROM jsonb_array_elements(batch->'incidents') AS r;
    END IF;
    IF batch ? 'versions' THEN
        PERFORM wakeful_write_migrations(batch);
    END IF;
    IF batch ? 'dropped parts' THEN
        DELETE FROM wakeful_parts WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM wakeful_parts WHERE instance_id = r->>0 AND digest = r->>1)
            FROM jsonb_array_elements(batch->'dropped parts') AS r));
    END IF;
    IF batch ? 'parts' THEN
        INSERT INTO wakeful_parts
        SELECT r->>0, r->>1, decode(r->>2, 'base64') FROM jsonb_array_elements(batch->'parts') AS r
        ON CONFLICT (instance_id, digest) DO UPDATE SET value = excluded.value;
    END IF;
    IF batch ? 'closed tasks' THEN
        DELETE FROM wakeful_tasks WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM wakeful_tasks WHERE instance_id = r->>0 AND number = (r->1)::bigint)
            FROM jsonb_array_elements(batch->'closed tasks') AS r));
    END IF;
    IF batch ? 'tasks' THEN
        INSERT INTO wakeful_tasks
        SELECT r->>0, (r->1)::bigint, r->>2, r->>3, decode(r->>4, 'base64')
        FROM jsonb_array_elements(batch->'tasks') AS r
        ON CONFLICT (instance_id, number) DO UPDATE
        SET element = excluded.element, assignee = excluded.assignee, task = excluded.task;
    END IF;
    IF batch ? 'relabelled tasks' THEN
        FOR item IN SELECT jsonb_array_elements(batch->'relabelled tasks') LOOP
            DELETE FROM wakeful_task_labels WHERE instance_id = item->>0 AND number = (item->1)::bigint;
        END LOOP;
        INSERT INTO wakeful_task_labels
        SELECT r->>0, (r->1)::bigint, r->>2 FROM jsonb_array_elements(batch->'task labels') AS r;
    END IF;
    IF batch ?| '{unsubscribed, subscriptions, letters, settled messages, messages}' THEN
        PERFORM wakeful_write_messages(batch);
    END IF;
    IF batch ?| '{passed receipts, freed receipts}' THEN
        FOR item IN SELECT jsonb_array_elements(batch->'passed receipts') LOOP
            UPDATE wakeful_receipts SET instance_id = item->>2, result = item->>2 WHERE key = item->>1;
        END LOOP;
        FOR item IN SELECT jsonb_array_elements(batch->'freed receipts') LOOP
            DELETE FROM wakeful_receipts WHERE key = item->>1;
        END LOOP;
    END IF;
    IF batch ? 'schedules' THEN
        PERFORM wakeful_write_schedules(batch);
    END IF;
    IF batch ? 'references' THEN
        INSERT INTO wakeful_references
        SELECT DISTINCT ON (1, 2) r->>1, r->>2, r->>0, r->>3 FROM jsonb_array_elements(batch->'references') AS r
        ORDER BY 1, 2, 3 DESC
        ON CONFLICT (service, reference) DO UPDATE
        SET instance_id = excluded.instance_id, reply_token = excluded.reply_token;
    END IF;
    -- No commit waits for another that is updating one of these rows.
    FOR item IN SELECT jsonb_array_elements(batch->'answers') LOOP
        SELECT abs(answered_at - (item->2)::bigint) >= 500000 INTO is_old FROM wakeful_answers WHERE service = item->>1;
        IF NOT FOUND THEN
            INSERT INTO wakeful_answers VALUES (item->>1, (item->2)::bigint) ON CONFLICT DO NOTHING;
        ELSIF is_old THEN
            UPDATE wakeful_answers SET answered_at = (item->2)::bigint
            WHERE service = (SELECT service FROM wakeful_answers WHERE service = item->>1 FOR UPDATE SKIP LOCKED);
        END IF;
    END LOOP;
    IF batch ? 'answer times' THEN
        FOR item IN SELECT jsonb_array_elements(batch->'answer times') LOOP
            SELECT (item->2)::bigint > minutes - ((item->3)::bigint - noted_at) / (30 * 60000000) INTO is_old
            FROM wakeful_answer_times WHERE service = item->>1;
            IF NOT FOUND THEN
                INSERT INTO wakeful_answer_times VALUES (item->>1, (item->2)::bigint, (item->3)::bigint)
                ON CONFLICT DO NOTHING;
            ELSIF is_old THEN
                UPDATE wakeful_answer_times SET minutes = (item->2)::bigint, noted_at = (item->3)::bigint
                WHERE service = (SELECT service FROM wakeful_answer_times WHERE service = item->>1 FOR UPDATE SKIP LOCKED);
            END IF;
        END LOOP;
    END IF;
    IF batch ? 'shifts' THEN
        PERFORM wakeful_write_counts(batch->'shifts', losers, batch ? 'activity');
    END IF;
    IF batch ? 'sweeps' THEN
        item := batch->'sweeps'->0;
        PERFORM wakeful_sweep_messages((item->1)::bigint, (item->2)::int);
    END IF;

    -- Commits that notify wait for one another, so only those do that leave work for another program.
    IF batch ? 'left work' THEN
        PERFORM pg_notify(current_schema(), writer);
    END IF;
    RETURN jsonb_build_object('instances', losers, 'lost_leases', lost, 'held_up', held_up);
END $$;

-- The same, but a repeat gives the first answer. If the first is still running, the writer's row makes it wait.
CREATE OR REPLACE FUNCTION wakeful_commit(batch jsonb, writer text, commit_number bigint, lock_timeout text) RETURNS jsonb
LANGUAGE plpgsql SET search_path FROM CURRENT
AS $$
DECLARE
    answer jsonb;
BEGIN
    PERFORM set_config('lock_timeout', lock_timeout, true),
        CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END;
    INSERT INTO wakeful_writers AS last VALUES (writer, commit_number, wakeful_now(), '{}')
    ON CONFLICT (name) DO UPDATE SET number = excluded.number, time = excluded.time, conflicts = '{}'
    WHERE last.number < excluded.number;
    IF NOT FOUND THEN
        RETURN (SELECT conflicts FROM wakeful_writers WHERE name = writer);
    END IF;
    answer := wakeful_write(batch, writer);
    IF answer->'instances' <> '[]' THEN
        UPDATE wakeful_writers SET conflicts = answer WHERE name = writer;
    END IF;
    IF commit_number = 1 THEN
        DELETE FROM wakeful_writers WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM wakeful_writers WHERE time < wakeful_now() - 3600000000 LIMIT 1000 FOR UPDATE SKIP LOCKED));
    END IF;
    RETURN answer;
END $$;

-- For a caller's transaction. False if the idempotency key is taken.
CREATE OR REPLACE FUNCTION wakeful_is_first(receipt text, owner text) RETURNS boolean LANGUAGE plpgsql
AS $$
BEGIN
    IF receipt IS NULL THEN
        RETURN true;
    END IF;
    INSERT INTO wakeful_receipts VALUES (receipt, owner, '') ON CONFLICT DO NOTHING;
    RETURN FOUND;
END $$;

CREATE OR REPLACE FUNCTION wakeful_add_input(instance text, due bigint, input bytea, receipt text, mark text) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT
AS $$
BEGIN
    IF NOT wakeful_is_first(receipt, instance) THEN
        RETURN;
    END IF;
    INSERT INTO wakeful_work (instance_id, number, kind, queue, element, due_at, request)
    VALUES (instance, nextval('wakeful_input_numbers'), 'input', 'step', mark, due, input);
    PERFORM pg_notify(current_schema(), '');
END $$;

CREATE OR REPLACE FUNCTION wakeful_post(message jsonb, receipt text) RETURNS bigint LANGUAGE plpgsql SET search_path FROM CURRENT
AS $$
BEGIN
    IF NOT wakeful_is_first(receipt, message->>0) THEN
        RETURN NULL;
    END IF;
    PERFORM pg_notify(current_schema(), '');
    RETURN wakeful_add_message(message);
END $$;

-- An instance's head, and whether other rows belong to it.
CREATE OR REPLACE FUNCTION wakeful_head(instance text) RETURNS TABLE (head wakeful_instances, has_more boolean)
LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT SET plan_cache_mode FROM CURRENT SET jit FROM CURRENT SET enable_seqscan FROM CURRENT
AS $$
BEGIN
    RETURN QUERY
    SELECT i, EXISTS (SELECT FROM wakeful_incidents WHERE instance_id = instance)
        OR EXISTS (SELECT FROM wakeful_parts WHERE instance_id = instance)
        OR EXISTS (SELECT FROM wakeful_instances WHERE parent_id = instance)
    FROM wakeful_instances AS i WHERE id = instance;
END $$;
