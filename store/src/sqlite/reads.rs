//! The statements that read.

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::failure;
use crate::head::{Head, NEVER, Time};
use crate::{Cursor, Error, Events, Key, Page, Query, Record, Result, Tail};

/// Selects what [`head`] decodes, and then more.
macro_rules! select_head {
    ($rest:literal) => {
        concat!(
            "SELECT serial, version, log_len, trimmed, stamp, token, due, expires, finished, state, rank",
            $rest
        )
    };
}

const SELECT_RECORD: &str = select_head!(
    ", kind, owner, id, grp, (SELECT value FROM record_values v WHERE v.serial = records.serial)
     FROM records"
);

fn head(row: &Row<'_>) -> rusqlite::Result<(i64, Head)> {
    let time =
        |column| Ok::<_, rusqlite::Error>(row.get::<_, Option<Time>>(column)?.unwrap_or(NEVER));
    let head = Head {
        version: row.get(1)?,
        log_len: row.get(2)?,
        trimmed: row.get(3)?,
        stamp: row.get(4)?,
        token: row.get(5)?,
        due: time(6)?,
        expires: time(7)?,
        finished: row.get(8)?,
        state: row.get(9)?,
        rank: row.get(10)?,
    };
    Ok((row.get(0)?, head))
}

fn record(row: &Row<'_>, now: Time) -> rusqlite::Result<(Cursor, Record)> {
    let (serial, head) = head(row)?;
    let text = |column| row.get::<_, String>(column);
    let key = Key::new(&text(11)?, &text(12)?, &text(13)?);
    let value = row.get::<_, Option<Vec<u8>>>(15)?.unwrap_or_default();
    let cursor = Cursor::new(head.rank.unwrap_or_default(), serial);
    Ok((cursor, head.record(key, text(14)?, value, now)))
}

/// A record's serial and head, even if it has expired.
pub(super) fn find(db: &Connection, key: &Key) -> rusqlite::Result<Option<(i64, Head)>> {
    db.prepare_cached(select_head!(
        " FROM records WHERE kind = ? AND owner = ? AND id = ?"
    ))?
    .query_row([key.kind(), key.owner(), key.id()], head)
    .optional()
}

pub(super) fn get(db: &Connection, key: &Key, now: Time) -> rusqlite::Result<Option<Record>> {
    db.prepare_cached(&format!(
        "{SELECT_RECORD} WHERE kind = ? AND owner = ? AND id = ? AND (expires IS NULL OR expires > ?)"
    ))?
    .query_row(params![key.kind(), key.owner(), key.id(), now], |row| Ok(record(row, now)?.1))
    .optional()
}

pub(super) fn read(db: &Connection, key: &Key, after: u64, now: Time) -> Result<Tail> {
    let found = find(db, key)
        .map_err(failure)?
        .filter(|(_, head)| head.expires > now);
    let (serial, head) = found.ok_or(Error::NotFound)?;
    let mut tail = head.tail(after);
    if tail.start >= tail.log_len {
        return Ok(tail);
    }
    let mut select = db
        .prepare_cached(
            "SELECT last, packed FROM events WHERE serial = ? AND last > ? ORDER BY last",
        )
        .map_err(failure)?;
    for batch in select
        .query_map((serial, tail.start), |row| row.try_into())
        .map_err(failure)?
    {
        let (last, packed) = batch.map_err(failure)?;
        tail.add(last, &Events::from_packed(packed)?);
        if tail.is_full() {
            break;
        }
    }
    Ok(tail)
}

pub(super) fn list(db: &Connection, query: &Query, now: Time) -> rusqlite::Result<Page> {
    let (index, filter) = match (&query.group, query.state) {
        (Some(_), _) => ("by_group", "grp = ?3 AND (?4 IS NULL OR state = ?4)"),
        (None, Some(_)) => ("by_state", "state = ?4"),
        (None, None) => ("by_rank", "true"),
    };
    let matching = format!(
        "INDEXED BY {index} WHERE kind = ?1 AND owner = ?2 AND {filter} AND rank >= ?5
         AND (expires IS NULL OR expires > ?6)"
    );
    let filters = params![
        query.kind,
        query.owner,
        query.group,
        query.state,
        query.since,
        now
    ];
    let after = query.after.unwrap_or(Cursor::START);
    let limit = query.limit + 1;
    let matches = db
        .prepare_cached(&format!(
            "{SELECT_RECORD} {matching} AND (rank, serial) < (?7, ?8)
             ORDER BY rank DESC, serial DESC LIMIT ?9"
        ))?
        .query_map(
            &*[filters, params![after.rank, after.serial, limit]].concat(),
            |row| record(row, now),
        )?
        .collect::<rusqlite::Result<_>>()?;

    let count = if query.group.is_none() && query.since == i64::MIN {
        let scope = "kind = ?1 AND owner = ?2 AND (?4 IS NULL OR state = ?4)";
        format!(
            "SELECT (SELECT coalesce(sum(total), 0) FROM totals WHERE {scope}) - count(*)
             FROM records INDEXED BY by_expiry WHERE expires <= ?6 AND rank IS NOT NULL AND {scope}"
        )
    } else {
        format!("SELECT count(*) FROM records {matching}")
    };
    let total = query.with_total.then(|| {
        db.prepare_cached(&count)?
            .query_row(filters, |row| row.get(0))
    });
    Ok(Page::new(matches, query.limit, total.transpose()?))
}

pub(super) fn due(
    db: &Connection,
    kind: &str,
    limit: usize,
    now: Time,
) -> rusqlite::Result<Vec<Record>> {
    db.prepare_cached(&format!(
        "{SELECT_RECORD} INDEXED BY by_due
         WHERE kind = ?1 AND due <= ?2 AND (expires IS NULL OR expires > ?2) ORDER BY due LIMIT ?3"
    ))?
    .query_map((kind, now, limit), |row| Ok(record(row, now)?.1))?
    .collect()
}
