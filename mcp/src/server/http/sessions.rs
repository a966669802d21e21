//! The table of legacy sessions. With a shared store it is only a cache of the records there.

use std::collections::{BTreeSet, HashMap};
use std::ops::Deref;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tieline_jsonrpc::{Error, Result};
use tieline_store::{Memory, Store, Write};
use tokio::time::Instant;

use super::streams;
use crate::server::core::Core;
use crate::server::dispatch::{Carrier, Dispatcher};
use crate::server::lock;
use crate::server::seal::random;
use crate::server::session::{self, Session};

/// What a process without a shared store keeps for clients that resume a stream.
const REPLAY_BYTES: usize = 32 << 20;
/// How often in one timeout the table is swept, and a record's expiry put off.
const SWEEPS: u32 = 10;

pub(super) struct Sessions {
    pub(super) core: Arc<Core>,
    /// Where the events of streams are kept.
    pub(super) replay: Store,
    /// Tells this process's event ids from those of other replicas.
    pub(super) replica: u64,
    began: Instant,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// Each with the time that it is filed under.
    by_id: HashMap<u128, (u64, Arc<Entry>)>,
    /// Use does not reorder this: an entry is filed anew when it comes up.
    by_time: BTreeSet<(u64, u128)>,
}

pub(super) struct Entry {
    pub(super) id: u128,
    pub(super) owner: Box<str>,
    pub(super) engine: tieline_jsonrpc::Session,
    pub(super) state: Arc<Session>,
    /// How many of the server's changes the client has been told of.
    pub(super) heard: AtomicU64,
    began: Instant,
    used: AtomicU64,
    /// When its record's expiry is next put off.
    renewal: AtomicU64,
}

/// Keeps a session from counting as idle.
pub(super) struct Held {
    entry: Arc<Entry>,
    /// The length of the session's inbox when it was looked up.
    pub(super) inbox: u64,
}

impl Held {
    pub(super) fn downgrade(&self) -> Weak<Entry> {
        Arc::downgrade(&self.entry)
    }
}

impl Deref for Held {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.entry
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.used.store(nanos(self.began.elapsed()), Relaxed);
    }
}

impl Sessions {
    pub(super) fn start(core: &Arc<Core>) -> Result<Arc<Self>> {
        let runtime = core.endpoint.get_runtime()?;
        let private = || Store::new(Memory::new().max_bytes(REPLAY_BYTES));
        let sessions = Arc::new(Self {
            core: core.clone(),
            replay: core.shared_store().cloned().unwrap_or_else(private),
            replica: u64::from_le_bytes(random()?),
            began: Instant::now(),
            table: Mutex::default(),
        });
        if let Some(store) = core.shared_store() {
            core.in_background(
                &runtime,
                streams::recover(store.orphans(core.kind(streams::KIND))),
            );
        }
        let (weak, period) = (
            Arc::downgrade(&sessions),
            core.http.session_timeout / SWEEPS,
        );
        core.in_background(&runtime, async move {
            tokio::time::sleep(period).await;
            while let Some(sessions) = weak.upgrade() {
                sessions.sweep().await;
                drop(sessions);
                tokio::time::sleep(period).await;
            }
        });
        Ok(sessions)
    }

    /// A session that is in no table yet.
    pub(super) fn create(&self, id: u128, owner: &str) -> Result<Held> {
        let core = &self.core;
        let record = core
            .shared_store()
            .map(|store| (store.clone(), self.key(id, owner)));
        let state = Arc::new(Session::kept_in(record));
        let entry = Entry {
            id,
            owner: owner.into(),
            engine: core.endpoint.session(Dispatcher::service(
                core,
                state.clone(),
                Carrier::Session,
            ))?,
            state,
            heard: core.catalog.hub().listen().position.into(),
            began: self.began,
            used: self.now().into(),
            renewal: 0.into(),
        };
        Ok(Held {
            entry: Arc::new(entry),
            inbox: 0,
        })
    }

    /// Makes a session that has been initialized known, here and on every replica.
    pub(super) async fn register(&self, session: &Held) -> Result<()> {
        self.insert(&session.entry)?;
        if let Some(((store, key), terms)) =
            session.state.record.as_ref().zip(session.state.terms())
        {
            let write = Write::create(key.clone()).value(terms.encode()?);
            store.write(write.expire_in(self.record_lifetime())).await?;
            session.renewal.store(self.now() + self.period(), Relaxed);
        }
        Ok(())
    }

    pub(super) async fn find(&self, id: &str, owner: &str) -> Result<Option<Held>> {
        let Ok(id) = u128::from_str_radix(id, 16) else {
            return Ok(None);
        };
        let local = lock(&self.table)
            .by_id
            .get(&id)
            .map(|(_, entry)| entry.clone());
        let local = local.filter(|entry| *entry.owner == *owner);
        match self.core.shared_store() {
            Some(store) => Box::pin(self.find_stored(store, id, owner, local)).await,
            None => Ok(local.map(|entry| Held { entry, inbox: 0 })),
        }
    }

    async fn find_stored(
        &self,
        store: &Store,
        id: u128,
        owner: &str,
        local: Option<Arc<Entry>>,
    ) -> Result<Option<Held>> {
        let Some(record) = store.get(&self.key(id, owner)).await? else {
            local.iter().for_each(|entry| self.forget(entry));
            return Ok(None);
        };
        let entry = match local {
            Some(entry) => entry,
            None => self.insert(&self.create(id, owner)?.entry)?,
        };
        let revision = entry.state.load(&record)?.revision;
        entry.engine.peer().set_dialect(session::dialect(revision));
        self.renew(&entry).await;
        Ok(Some(Held {
            entry,
            inbox: record.log_len,
        }))
    }

    pub(super) async fn end(&self, session: &Entry) -> Result<()> {
        if let Some((store, key)) = &session.state.record {
            store.delete(key).await?;
        }
        self.forget(session);
        Ok(())
    }

    pub(super) fn forget(&self, entry: &Entry) {
        let removed = lock(&self.table).remove(entry.id);
        entry.engine.close();
        drop(removed);
    }

    /// Gives the entry that is in the table afterwards, which may be an earlier one.
    fn insert(&self, entry: &Arc<Entry>) -> Result<Arc<Entry>> {
        let limit = self.core.http.max_sessions;
        let mut table = lock(&self.table);
        if let Some((_, earlier)) = table.by_id.get(&entry.id) {
            return Ok(earlier.clone());
        }
        let (now, mut evicted) = (self.now(), None);
        if table.by_id.len() >= limit {
            let full = || Error::overloaded(format_args!("all {limit} sessions are in use"));
            evicted = Some(table.pop_idle(now + 1, now + 1).ok_or_else(full)?);
        }
        table.by_id.insert(entry.id, (now, entry.clone()));
        table.by_time.insert((now, entry.id));
        // Closing a session runs other code, which the lock must not cover.
        drop((table, evicted));
        Ok(entry.clone())
    }

    async fn sweep(&self) {
        let now = self.now();
        let before = now.saturating_sub(nanos(self.core.http.session_timeout));
        while let Some(expired) = { lock(&self.table).pop_idle(before, now) } {
            drop(expired);
        }
        if self.core.shared_store().is_some() {
            let is_held = |(_, entry): &&(u64, Arc<Entry>)| Arc::strong_count(entry) > 1;
            let held: Vec<_> = lock(&self.table)
                .by_id
                .values()
                .filter(is_held)
                .map(|it| it.1.clone())
                .collect();
            for entry in held {
                self.renew(&entry).await;
            }
        }
    }

    /// Puts off the expiry of a session's record, unless that was done a moment ago.
    async fn renew(&self, entry: &Entry) {
        let now = self.now();
        let Some((store, key)) = entry
            .state
            .record
            .as_ref()
            .filter(|_| entry.renewal.load(Relaxed) <= now)
        else {
            return;
        };
        match store
            .write(Write::update(key.clone()).expire_in(self.record_lifetime()))
            .await
        {
            Ok(_) => entry.renewal.store(now + self.period(), Relaxed),
            Err(tieline_store::Error::NotFound) => self.forget(entry),
            Err(error) => tracing::warn!(%error, "a session could not be renewed"),
        }
    }

    fn key(&self, id: u128, owner: &str) -> tieline_store::Key {
        self.core.key("session", owner, &format!("{id:032x}"))
    }

    fn record_lifetime(&self) -> Duration {
        self.core.http.session_timeout / SWEEPS * (SWEEPS + 1)
    }

    fn period(&self) -> u64 {
        nanos(self.core.http.session_timeout / SWEEPS)
    }

    fn now(&self) -> u64 {
        nanos(self.began.elapsed())
    }
}

impl Table {
    fn remove(&mut self, id: u128) -> Option<Arc<Entry>> {
        let (filed, entry) = self.by_id.remove(&id)?;
        self.by_time.remove(&(filed, id));
        Some(entry)
    }

    /// Takes out the session that has been idle longest, if it was last used `before`.
    fn pop_idle(&mut self, before: u64, now: u64) -> Option<Arc<Entry>> {
        loop {
            let &(filed, id) = self.by_time.first().filter(|(filed, _)| *filed < before)?;
            let (place, entry) = self.by_id.get_mut(&id)?;
            let is_held = Arc::strong_count(entry) > 1;
            let used = if is_held {
                now
            } else {
                entry.used.load(Relaxed)
            };
            if used <= filed {
                return self.remove(id);
            }
            *place = used;
            self.by_time.pop_first();
            self.by_time.insert((used, id));
        }
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}
