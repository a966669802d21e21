//! The statement behind each operation.

use std::time::Duration;

use tokio_postgres::Row;
use tokio_postgres::types::FromSql;

use super::database::{Database, Params, failure};
use crate::head::millis;
use crate::{
    Cursor, Error, Events, Expect, Expiry, Key, LeaseChange, Page, Query, Record, Result, Tail,
    Write, Written,
};

const SELECT_RECORD: &str = "SELECT serial, kind, owner, id, version, value, grp, state, rank,
    log_len, finished, token <> 0 AND due > now() FROM tieline_records";
const UNEXPIRED: &str = "(expires IS NULL OR expires > now())";
const NAMED: &str = "kind = $1 AND owner = $2 AND id = $3";

impl Database {
    pub(super) async fn get(&self, key: &Key) -> Result<Option<Record>> {
        let [kind, owner, id] = name(key);
        let sql = format!("{SELECT_RECORD} WHERE {NAMED} AND {UNEXPIRED}");
        self.query(&sql, &[&kind, &owner, &id])
            .await?
            .first()
            .map(record)
            .transpose()
    }

    pub(super) async fn write(&self, write: &Write) -> Result<Written> {
        let [kind, owner, id] = name(&write.key);
        let (must_exist, must_not_exist, version) = match write.expect {
            Expect::Any => (false, false, None),
            Expect::Absent => (false, true, None),
            Expect::Present => (true, false, None),
            Expect::Version(version) => (true, false, Some(bigint(version))),
        };
        let (sets_expiry, expires) = match write.expiry {
            Expiry::Keep => (false, None),
            Expiry::Never => (true, None),
            Expiry::In(delay) => (true, Some(millis(delay))),
        };
        let (token, due) = match write.lease {
            LeaseChange::Keep => (None, None),
            LeaseChange::Release => (Some(0), None),
            LeaseChange::DueIn(delay) => (Some(0), Some(millis(delay))),
            LeaseChange::Acquire { token, term } => (Some(bigint(token)), Some(millis(term))),
        };
        let sql = "SELECT * FROM tieline_write($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12,
                                               $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23)";
        let params: &Params<'_> = &[
            &kind,
            &owner,
            &id,
            &must_exist,
            &must_not_exist,
            &version,
            &write.if_unleased,
            &write.if_unfinished,
            &write.fence.map(|fence| bigint(fence.token)),
            &write.fence.map(|fence| bigint(fence.stamp)),
            &write.value,
            &write.group.as_deref().map(str::as_bytes),
            &write.state.map(i16::from),
            &write.rank,
            &write.finished,
            &sets_expiry,
            &expires,
            &token,
            &due,
            &write.events.as_packed(),
            &(write.events.len() as i64),
            &write.keep_last.map(bigint),
            &write.delete,
        ];
        let row = only(self.query_sending(write.bytes(), sql, params).await?)?;
        match column(&row, 0)? {
            "applied" => Ok(Written::new(count(&row, 1)?, count(&row, 2)?)),
            "conflict" => Err(Error::Conflict),
            "not found" => Err(Error::NotFound),
            "lease lost" => Err(Error::LeaseLost),
            other => Err(Error::Failed(format!(
                "a write had the unknown outcome {other:?}"
            ))),
        }
    }

    pub(super) async fn read(&self, key: &Key, after: u64) -> Result<Tail> {
        let [kind, owner, id] = name(key);
        let sql = format!(
            "SELECT greatest(trimmed, $4), log_len, finished, last, packed
             FROM tieline_records r LEFT JOIN LATERAL (
                 SELECT last, packed, sum(length(packed)) OVER (ORDER BY last) - length(packed) AS before
                 FROM tieline_events WHERE serial = r.serial AND last > greatest(r.trimmed, $4)
                 ORDER BY last LIMIT 1024
             ) batches ON before < {}
             WHERE {NAMED} AND {UNEXPIRED} ORDER BY last",
            Tail::FULL_BYTES
        );
        let rows = self
            .query(&sql, &[&kind, &owner, &id, &bigint(after)])
            .await?;
        let first = rows.first().ok_or(Error::NotFound)?;
        let mut tail = Tail::new(
            count(first, 0)?.max(after),
            count(first, 1)?,
            column(first, 2)?,
        );
        for row in &rows {
            if let Some(packed) = column(row, 4)? {
                tail.add(count(row, 3)?, &Events::from_packed(packed)?);
            }
        }
        Ok(tail)
    }

    pub(super) async fn list(&self, query: &Query) -> Result<Page> {
        // A statement for each set of filters, so that each is planned on its own index.
        let by_group = if query.group.is_some() {
            "sha256(grp) = sha256($3)"
        } else {
            "$3::bytea IS NULL"
        };
        let by_state = if query.state.is_some() {
            "state = $4"
        } else {
            "$4::smallint IS NULL"
        };
        let matching = format!(
            "WHERE kind = $1 AND owner = $2 AND {by_group} AND {by_state} AND rank >= $5 AND {UNEXPIRED}"
        );
        let filters: &Params<'_> = &[
            &query.kind.as_bytes(),
            &query.owner.as_bytes(),
            &query.group.as_deref().map(str::as_bytes),
            &query.state.map(i16::from),
            &query.since,
        ];
        let after = query.after.unwrap_or(Cursor::START);
        let limit = query.limit as i64 + 1;
        let sql = format!(
            "{SELECT_RECORD} {matching} AND (rank, serial) < ($6, $7) ORDER BY rank DESC, serial DESC LIMIT $8"
        );
        let rows = self
            .query(
                &sql,
                &[filters, &[&after.rank, &after.serial, &limit]].concat(),
            )
            .await?;
        let matches = rows
            .iter()
            .map(|row| Ok((Cursor::new(column(row, 8)?, column(row, 0)?), record(row)?)))
            .collect::<Result<_>>()?;
        let mut total = None;
        if query.with_total {
            let sql = if query.group.is_none() && query.since == i64::MIN {
                let scope = format!("kind = $1 AND owner = $2 AND {by_group} AND {by_state}");
                format!(
                    "SELECT (SELECT coalesce(sum(total), 0)::bigint FROM tieline_totals WHERE {scope}) - count(*)
                     FROM tieline_records WHERE expires <= now() AND rank >= $5 AND {scope}"
                )
            } else {
                format!("SELECT count(*) FROM tieline_records {matching}")
            };
            total = Some(count(&only(self.query(&sql, filters).await?)?, 0)?);
        }
        Ok(Page::new(matches, query.limit, total))
    }

    pub(super) async fn renew(&self, leases: &[(Key, u64)], term: Duration) -> Result<Vec<bool>> {
        let part = |n: usize| {
            leases
                .iter()
                .map(|(key, _)| name(key)[n])
                .collect::<Vec<_>>()
        };
        let tokens: Vec<_> = leases.iter().map(|(_, token)| bigint(*token)).collect();
        let sql = format!(
            "UPDATE tieline_records r SET due = clock_timestamp() + $5::bigint * interval '1 ms'
             FROM unnest($1::bytea[], $2::bytea[], $3::bytea[], $4::bigint[])
                 WITH ORDINALITY AS l(kind, owner, id, token, n)
             WHERE (r.kind, r.owner, r.id, r.token) = (l.kind, l.owner, l.id, l.token) AND {UNEXPIRED}
             RETURNING n - 1"
        );
        let mut kept = vec![false; leases.len()];
        for row in self
            .query(
                &sql,
                &[&part(0), &part(1), &part(2), &tokens, &millis(term)],
            )
            .await?
        {
            kept[count(&row, 0)? as usize] = true;
        }
        Ok(kept)
    }

    pub(super) async fn due(&self, kind: &str, limit: usize) -> Result<Vec<Record>> {
        let sql = format!(
            "{SELECT_RECORD} WHERE kind = $1 AND due <= now() AND {UNEXPIRED} ORDER BY due LIMIT $2"
        );
        self.query(&sql, &[&kind.as_bytes(), &(limit as i64)])
            .await?
            .iter()
            .map(record)
            .collect()
    }

    /// Deletes some expired records and tidies the totals. Says whether there may be more to do.
    pub(super) async fn sweep(&self) -> Result<bool> {
        const AT_ONCE: i64 = 1000;
        let sql = "DELETE FROM tieline_records WHERE serial = ANY (ARRAY(
                       SELECT serial FROM tieline_records WHERE expires <= now()
                       LIMIT $1 FOR UPDATE SKIP LOCKED
                   )) RETURNING 1";
        let deleted = self.query(sql, &[&AT_ONCE]).await?.len() as i64;
        self.query("SELECT tieline_fold_totals()", &[]).await?;
        Ok(deleted == AT_ONCE)
    }
}

fn only(mut rows: Vec<Row>) -> Result<Row> {
    rows.pop()
        .ok_or_else(|| Error::Failed("a statement gave no row".into()))
}

fn name(key: &Key) -> [&[u8]; 3] {
    [key.kind(), key.owner(), key.id()].map(str::as_bytes)
}

fn bigint(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn column<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T> {
    row.try_get(index).map_err(failure)
}

fn count(row: &Row, index: usize) -> Result<u64> {
    column(row, index).map(i64::cast_unsigned)
}

fn record(row: &Row) -> Result<Record> {
    let text = |index| {
        str::from_utf8(column(row, index)?)
            .map_err(|_| Error::Failed("a stored name is not UTF-8".into()))
    };
    Ok(Record {
        key: Key::new(text(1)?, text(2)?, text(3)?),
        version: count(row, 4)?,
        value: column(row, 5)?,
        group: text(6)?.to_owned(),
        state: column::<i16>(row, 7)? as u8,
        rank: column(row, 8)?,
        log_len: count(row, 9)?,
        finished: column(row, 10)?,
        leased: column(row, 11)?,
    })
}
