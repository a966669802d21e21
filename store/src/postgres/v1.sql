CREATE TABLE tieline_schema (version integer NOT NULL);
INSERT INTO tieline_schema VALUES (0);

-- Names are UTF-8 in bytea, because text refuses the NUL that a peer may send.
CREATE TABLE tieline_records (
    serial   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    version  bigint NOT NULL,
    log_len  bigint NOT NULL,
    trimmed  bigint NOT NULL,
    stamp    bigint NOT NULL,
    token    bigint NOT NULL,
    due      timestamptz,
    expires  timestamptz,
    rank     bigint,
    state    smallint NOT NULL,
    finished boolean NOT NULL,
    kind     bytea NOT NULL,
    owner    bytea NOT NULL,
    id       bytea NOT NULL,
    grp      bytea NOT NULL,
    value    bytea NOT NULL,
    UNIQUE (kind, owner, id)
) WITH (fillfactor = 80);

CREATE INDEX tieline_by_rank ON tieline_records (kind, owner, rank, serial)
    INCLUDE (expires) WHERE rank IS NOT NULL;
CREATE INDEX tieline_by_state ON tieline_records (kind, owner, state, rank, serial)
    INCLUDE (expires) WHERE rank IS NOT NULL;
-- A group may be longer than an index entry.
CREATE INDEX tieline_by_group ON tieline_records (kind, owner, sha256(grp), rank, serial)
    WHERE rank IS NOT NULL;
CREATE INDEX tieline_by_due ON tieline_records (kind, due) WHERE due IS NOT NULL;
CREATE INDEX tieline_by_expiry ON tieline_records (expires) WHERE expires IS NOT NULL;

CREATE TABLE tieline_events (
    serial bigint NOT NULL REFERENCES tieline_records ON DELETE CASCADE,
    last   bigint NOT NULL,
    packed bytea NOT NULL,
    PRIMARY KEY (serial, last)
);

-- One write in one round trip. A null argument leaves its field as it is.
CREATE FUNCTION tieline_write(
    w_kind bytea, w_owner bytea, w_id bytea,
    must_exist boolean, must_not_exist boolean, if_version bigint,
    if_unleased boolean, if_unfinished boolean, fence_token bigint, fence_stamp bigint,
    w_value bytea, w_group bytea, w_state smallint, w_rank bigint, w_finished boolean,
    sets_expiry boolean, expires_ms bigint, w_token bigint, due_ms bigint,
    w_packed bytea, w_count bigint, keep_last bigint, w_delete boolean,
    OUT outcome text, OUT new_version bigint, OUT new_log_len bigint
) LANGUAGE plpgsql
-- A plan made while the tables were small would go on scanning them as they grow.
SET enable_seqscan = off
AS $$
DECLARE
    cur record;
    present boolean;
    clock timestamptz;
    the_serial bigint;
    new_trimmed bigint;
    new_stamp bigint;
    new_due timestamptz;
    new_expires timestamptz;
BEGIN
    LOOP
        SELECT serial, version, log_len, trimmed, stamp, token, due, expires, finished INTO cur
            FROM tieline_records WHERE kind = w_kind AND owner = w_owner AND id = w_id FOR UPDATE;
        present := FOUND;
        clock := clock_timestamp();
        IF cur.expires <= clock THEN
            DELETE FROM tieline_records WHERE serial = cur.serial;
            CONTINUE;
        END IF;

        IF cur.stamp = fence_stamp THEN
            outcome := 'applied';
            new_version := cur.version;
            new_log_len := cur.log_len;
            RETURN;
        END IF;
        outcome := CASE
            WHEN fence_token IS NOT NULL
                AND (NOT present OR cur.token <> fence_token OR cur.stamp > fence_stamp) THEN 'lease lost'
            WHEN must_exist AND NOT present THEN 'not found'
            WHEN must_not_exist AND present
                OR cur.version <> if_version
                OR if_unleased AND cur.token <> 0 AND cur.due > clock
                OR if_unfinished AND cur.finished THEN 'conflict'
            ELSE 'applied' END;
        new_version := coalesce(cur.version, 0) + 1;
        new_log_len := coalesce(cur.log_len, 0) + w_count;
        IF outcome <> 'applied' THEN
            RETURN;
        ELSIF w_delete THEN
            DELETE FROM tieline_records WHERE serial = cur.serial;
            RETURN;
        END IF;

        new_trimmed := greatest(0, cur.trimmed, new_log_len - keep_last);
        new_stamp := coalesce(nullif(w_token, 0), fence_stamp, cur.stamp, 0);
        new_due := CASE WHEN w_token IS NULL THEN cur.due ELSE clock + due_ms * interval '1 ms' END;
        new_expires := CASE WHEN sets_expiry THEN clock + expires_ms * interval '1 ms' ELSE cur.expires END;
        IF present THEN
            the_serial := cur.serial;
            UPDATE tieline_records SET
                version = new_version, log_len = new_log_len, trimmed = new_trimmed,
                stamp = new_stamp, token = coalesce(w_token, token), due = new_due,
                expires = new_expires, rank = coalesce(w_rank, rank), state = coalesce(w_state, state),
                finished = coalesce(w_finished, finished), grp = coalesce(w_group, grp),
                value = coalesce(w_value, value)
                WHERE serial = the_serial;
            EXIT;
        END IF;
        INSERT INTO tieline_records VALUES (
            DEFAULT, new_version, new_log_len, new_trimmed, new_stamp, coalesce(w_token, 0),
            new_due, new_expires, w_rank, coalesce(w_state, 0), coalesce(w_finished, false),
            w_kind, w_owner, w_id, coalesce(w_group, ''), coalesce(w_value, '')
        ) ON CONFLICT (kind, owner, id) DO NOTHING RETURNING serial INTO the_serial;
        -- Otherwise another writer has just created it: judge the write again.
        EXIT WHEN FOUND;
    END LOOP;

    IF w_count > 0 THEN
        INSERT INTO tieline_events VALUES (the_serial, new_log_len, w_packed);
    END IF;
    IF new_trimmed > coalesce(cur.trimmed, 0) THEN
        DELETE FROM tieline_events
            WHERE serial = the_serial AND last > coalesce(cur.trimmed, 0) AND last <= new_trimmed;
    END IF;
END
$$;

-- How many records have a rank, so that a total reads none of them. Each server
-- process counts in rows of its own, so that no writer waits for another.
CREATE TABLE tieline_totals (
    kind    bytea NOT NULL,
    owner   bytea NOT NULL,
    state   smallint NOT NULL,
    process integer NOT NULL,
    total   bigint NOT NULL,
    PRIMARY KEY (kind, owner, state, process)
) WITH (fillfactor = 50);

CREATE FUNCTION tieline_count() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tieline_totals AS t
        SELECT kind, owner, state, pg_backend_pid(), change FROM (VALUES
            (old.kind, old.owner, old.state, old.rank, -1),
            (new.kind, new.owner, new.state, new.rank, 1)
        ) AS sides (kind, owner, state, rank, change) WHERE rank IS NOT NULL
        ON CONFLICT (kind, owner, state, process) DO UPDATE SET total = t.total + excluded.total;
    RETURN NULL;
END
$$;

CREATE TRIGGER count_insert AFTER INSERT ON tieline_records FOR EACH ROW
    WHEN (new.rank IS NOT NULL) EXECUTE FUNCTION tieline_count();
CREATE TRIGGER count_update AFTER UPDATE ON tieline_records FOR EACH ROW
    WHEN (new.rank IS NOT NULL AND (old.rank IS NULL OR old.state <> new.state))
    EXECUTE FUNCTION tieline_count();
CREATE TRIGGER count_delete AFTER DELETE ON tieline_records FOR EACH ROW
    WHEN (old.rank IS NOT NULL) EXECUTE FUNCTION tieline_count();

-- Folds the processes' counts into process 0. It waits for no writer, and so cannot deadlock.
CREATE FUNCTION tieline_fold_totals() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF pg_try_advisory_xact_lock('tieline_totals'::regclass::oid::bigint) THEN
        WITH taken AS (
            DELETE FROM tieline_totals WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM tieline_totals WHERE process <> 0 FOR UPDATE SKIP LOCKED
            )) RETURNING *
        )
        INSERT INTO tieline_totals AS t
            SELECT kind, owner, state, 0, sum(total) FROM taken GROUP BY kind, owner, state
            ON CONFLICT (kind, owner, state, process) DO UPDATE SET total = t.total + excluded.total;
        DELETE FROM tieline_totals WHERE process = 0 AND total = 0;
    END IF;
END
$$;
