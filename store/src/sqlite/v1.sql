-- Times are milliseconds since 1970.
CREATE TABLE records (
    serial   INTEGER PRIMARY KEY AUTOINCREMENT,
    kind     TEXT NOT NULL,
    owner    TEXT NOT NULL,
    id       TEXT NOT NULL,
    version  INTEGER NOT NULL,
    log_len  INTEGER NOT NULL,
    trimmed  INTEGER NOT NULL,
    stamp    INTEGER NOT NULL,
    token    INTEGER NOT NULL,
    due      INTEGER,
    expires  INTEGER,
    finished INTEGER NOT NULL,
    state    INTEGER NOT NULL,
    rank     INTEGER,
    grp      TEXT NOT NULL,
    UNIQUE (kind, owner, id)
) STRICT;

CREATE INDEX by_rank ON records (kind, owner, rank, serial, expires) WHERE rank IS NOT NULL;
CREATE INDEX by_state ON records (kind, owner, state, rank, serial, expires) WHERE rank IS NOT NULL;
CREATE INDEX by_group ON records (kind, owner, grp, rank, serial, state, expires) WHERE rank IS NOT NULL;
CREATE INDEX by_due ON records (kind, due) WHERE due IS NOT NULL;
CREATE INDEX by_expiry ON records (expires) WHERE expires IS NOT NULL;

-- Apart from the record, whose whole row is rewritten by each append.
CREATE TABLE record_values (
    serial INTEGER PRIMARY KEY REFERENCES records ON DELETE CASCADE,
    value  BLOB NOT NULL
) STRICT;

CREATE TABLE events (
    serial INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
    last   INTEGER NOT NULL,
    packed BLOB NOT NULL,
    UNIQUE (serial, last)
) STRICT;

-- How many records have a rank, so that a total reads none of them.
CREATE TABLE totals (
    kind  TEXT NOT NULL,
    owner TEXT NOT NULL,
    state INTEGER NOT NULL,
    total INTEGER NOT NULL,
    PRIMARY KEY (kind, owner, state)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER count_insert AFTER INSERT ON records WHEN new.rank IS NOT NULL BEGIN
    INSERT INTO totals VALUES (new.kind, new.owner, new.state, 1)
        ON CONFLICT DO UPDATE SET total = total + 1;
END;

CREATE TRIGGER count_update AFTER UPDATE OF state, rank ON records
WHEN new.rank IS NOT NULL AND (old.rank IS NULL OR old.state != new.state) BEGIN
    INSERT INTO totals VALUES (new.kind, new.owner, new.state, 1)
        ON CONFLICT DO UPDATE SET total = total + 1;
    UPDATE totals SET total = total - 1
        WHERE old.rank IS NOT NULL AND (kind, owner, state) = (old.kind, old.owner, old.state);
END;

CREATE TRIGGER count_delete AFTER DELETE ON records WHEN old.rank IS NOT NULL BEGIN
    UPDATE totals SET total = total - 1 WHERE (kind, owner, state) = (old.kind, old.owner, old.state);
    DELETE FROM totals WHERE (kind, owner) = (old.kind, old.owner) AND total = 0;
END;
