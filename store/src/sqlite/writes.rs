//! The statements that write. Each function runs inside the writer's transaction.

use std::time::Duration;

use rusqlite::{Connection, Params, params};

use super::reads::find;
use crate::head::{Head, NEVER, Time, Verdict, millis};
use crate::{Key, Result, Write, Written};

/// The inner error is a refusal, which leaves the transaction usable.
pub(super) fn write(
    db: &Connection,
    write: &Write,
    now: Time,
) -> rusqlite::Result<Result<Written>> {
    let mut found = find(db, &write.key)?;
    if let Some((serial, _)) = found.take_if(|(_, head)| head.expires <= now) {
        delete(db, serial)?;
    }
    let head = match Head::judge(found.as_ref().map(|(_, head)| head), write, now) {
        Ok(Verdict::Apply(head)) => head,
        Ok(Verdict::Repeat(written)) => return Ok(Ok(written)),
        Err(refusal) => return Ok(Err(refusal)),
    };
    match found {
        Some((serial, _)) if write.delete => delete(db, serial)?,
        None if write.delete => {}
        _ => apply(db, found, write, &head)?,
    }
    Ok(Ok(head.written()))
}

fn apply(
    db: &Connection,
    found: Option<(i64, Head)>,
    write: &Write,
    head: &Head,
) -> rusqlite::Result<()> {
    let Head {
        version,
        log_len,
        trimmed,
        stamp,
        token,
        finished,
        state,
        rank,
        ..
    } = *head;
    let [due, expires] = [head.due, head.expires].map(|time| (time != NEVER).then_some(time));
    let indexed = |head: &Head| (head.due, head.expires, head.state, head.rank);
    let plain = params![version, log_len, trimmed, stamp, token, finished];
    let all = [plain, params![due, expires, state, rank, write.group]].concat();
    let key = &write.key;
    match found {
        None => run(
            db,
            "INSERT INTO records (version, log_len, trimmed, stamp, token, finished,
                                  due, expires, state, rank, grp, kind, owner, id)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, coalesce(?, ''), ?, ?, ?)",
            &*[&all, params![key.kind(), key.owner(), key.id()]].concat(),
        ),
        // Naming a column rewrites its indexes, changed or not.
        Some((serial, old)) if indexed(&old) == indexed(head) && write.group.is_none() => run(
            db,
            "UPDATE records SET (version, log_len, trimmed, stamp, token, finished) = (?, ?, ?, ?, ?, ?)
             WHERE serial = ?",
            &*[plain, params![serial]].concat(),
        ),
        Some((serial, _)) => run(
            db,
            "UPDATE records SET (version, log_len, trimmed, stamp, token, finished,
                                 due, expires, state, rank, grp)
                 = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, coalesce(?, grp))
             WHERE serial = ?",
            &*[&all, params![serial]].concat(),
        ),
    }?;
    let serial = found.map_or_else(|| db.last_insert_rowid(), |(serial, _)| serial);
    if let Some(value) = &write.value {
        run(
            db,
            "INSERT OR REPLACE INTO record_values VALUES (?, ?)",
            (serial, value),
        )?;
    }
    if !write.events.is_empty() {
        run(
            db,
            "INSERT INTO events VALUES (?, ?, ?)",
            (serial, log_len, write.events.as_packed()),
        )?;
    }
    if write.keep_last.is_some() {
        run(
            db,
            "DELETE FROM events WHERE serial = ? AND last <= ?",
            (serial, trimmed),
        )?;
    }
    Ok(())
}

pub(super) fn renew(
    db: &Connection,
    key: &Key,
    token: u64,
    term: Duration,
    now: Time,
) -> rusqlite::Result<bool> {
    let held = find(db, key)?.filter(|(_, head)| head.token == token && head.expires > now);
    let Some((serial, head)) = held else {
        return Ok(false);
    };
    let until = now + millis(term);
    // Any commit has the other processes check their leases. If each check were
    // a commit too, they would keep each other busy for good.
    if !(0..millis(term) / 10).contains(&(until - head.due)) {
        run(
            db,
            "UPDATE records SET due = ? WHERE serial = ?",
            (until, serial),
        )?;
    }
    Ok(true)
}

/// Deletes some expired records, and says whether there may be more.
pub(super) fn sweep(db: &Connection, now: Time) -> rusqlite::Result<bool> {
    const AT_ONCE: usize = 256;
    let sql = "DELETE FROM records WHERE serial IN (SELECT serial FROM records WHERE expires <= ? LIMIT ?)";
    Ok(run(db, sql, (now, AT_ONCE))? == AT_ONCE)
}

fn delete(db: &Connection, serial: i64) -> rusqlite::Result<()> {
    run(db, "DELETE FROM records WHERE serial = ?", [serial]).map(drop)
}

fn run(db: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<usize> {
    db.prepare_cached(sql)?.execute(params)
}
