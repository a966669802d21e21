use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::local::Local;
use crate::{
    Backend, Error, Expect, Expiry, Hints, Key, Memory, Page, Query, Record, Result, Runtime, Tail,
    Write, Written,
};

/// Renewals, retries and the search for orphans are timed in these parts of a lease term.
pub(crate) const TICKS_PER_TERM: u32 = 10;

/// How long the remains of a fork outlive a crash.
const FORK_EXPIRY: Duration = Duration::from_secs(3600);

/// A handle to stored records. Clones are cheap and share everything.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) backend: Box<dyn Backend>,
    pub(crate) local: Arc<Local>,
    pub(crate) term: Duration,
    runtime: Option<Runtime>,
    pub(crate) renewing: futures_util::lock::Mutex<()>,
    /// Begins at random, so that no two stores use the same numbers.
    stamps: AtomicU64,
}

/// Settings for a [`Store`].
#[derive(Debug)]
#[must_use]
pub struct Builder {
    term: Duration,
    runtime: Option<Runtime>,
}

impl Builder {
    /// Sets how long a lease outlives its process, 10 s by default. A pause of
    /// two thirds of this lets another replica take the work.
    pub fn lease_term(mut self, term: Duration) -> Self {
        self.term = term.max(Duration::from_millis(TICKS_PER_TERM.into()));
        self
    }

    /// Sets the executor that renews leases and times waits. The default is the
    /// tokio runtime of the caller; with neither, taking a lease is an error
    /// and waiting for a change or an orphan panics.
    pub fn runtime(mut self, runtime: Runtime) -> Self {
        self.runtime = Some(runtime);
        self
    }

    /// Makes a store on a back end.
    pub fn build(self, backend: impl Backend) -> Store {
        let hints = Hints::default();
        backend.attach(hints.clone());
        Store(Arc::new(Inner {
            backend: Box::new(backend),
            local: hints.0,
            term: self.term,
            runtime: self.runtime,
            renewing: Default::default(),
            stamps: AtomicU64::new((RandomState::new().hash_one(()) >> 2) + 1),
        }))
    }
}

impl Store {
    /// A store in memory, of at most 256 MiB.
    pub fn memory() -> Self {
        Self::new(Memory::new())
    }

    /// A store on a back end, with default settings.
    pub fn new(backend: impl Backend) -> Self {
        Self::builder().build(backend)
    }

    /// Begins a store with other settings.
    pub fn builder() -> Builder {
        Builder {
            term: Duration::from_secs(10),
            runtime: None,
        }
    }

    /// Whether other processes can reach the same records.
    pub fn is_shared(&self) -> bool {
        self.0.backend.is_shared()
    }

    /// Reads a record.
    pub async fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.0.backend.get(key).await
    }

    /// Applies a write whole or not at all. It is stored when this returns.
    pub async fn write(&self, write: Write) -> Result<Written> {
        write.check_size()?;
        self.0.backend.write(&write).await
    }

    /// Removes a record and its log, and says whether there was one.
    pub async fn delete(&self, key: &Key) -> Result<bool> {
        match self.write(Write::update(key.clone()).delete()).await {
            Err(Error::NotFound) => Ok(false),
            written => written.map(|_| true),
        }
    }

    /// Reads a stretch of a log, from the event after the first `after`.
    pub async fn read(&self, key: &Key, after: u64) -> Result<Tail> {
        let tail = self.0.backend.read(key, after).await?;
        if tail.start > after {
            Err(Error::Trimmed)
        } else {
            Ok(tail)
        }
    }

    /// Reads a page of records.
    pub async fn list(&self, query: &Query) -> Result<Page> {
        self.0.backend.list(query).await
    }

    /// Creates the record of `write` with a copy of the log of `from`, a
    /// stretch at a time, and then applies `write`. Until then the new record
    /// is empty and unlisted.
    pub async fn fork(&self, from: &Key, mut write: Write) -> Result<Written> {
        let to = write.key.clone();
        write.expect = Expect::Present;
        if write.expiry == Expiry::Keep {
            write.expiry = Expiry::Never;
        }
        self.write(Write::create(to.clone()).expire_in(FORK_EXPIRY))
            .await?;
        let forked = match self.copy_log(from, &to).await {
            Ok(()) => self.write(write).await,
            Err(error) => Err(error),
        };
        if forked.is_err() {
            // If this fails too, the expiry removes it.
            self.delete(&to).await.ok();
        }
        forked
    }

    async fn copy_log(&self, from: &Key, to: &Key) -> Result<()> {
        let mut tail = self.read(from, 0).await?;
        let goal = tail.log_len;
        while !tail.events.is_empty() {
            let copied = tail.end();
            self.write(Write::update(to.clone()).events(tail.events))
                .await?;
            if copied >= goal {
                break;
            }
            tail = self.read(from, copied).await?;
        }
        Ok(())
    }

    pub(crate) fn next_stamp(&self) -> u64 {
        self.0.stamps.fetch_add(1, Relaxed)
    }

    pub(crate) fn try_runtime(&self) -> Result<Runtime> {
        let chosen = self.0.runtime.clone();
        chosen.or_else(|| Runtime::current().ok()).ok_or_else(|| {
            let advice = "the store has no executor: use it inside tokio with the `tokio` \
                          feature on, or give its builder a `Runtime`";
            Error::Invalid(advice.into())
        })
    }

    pub(crate) fn runtime(&self) -> Runtime {
        self.try_runtime().unwrap_or_else(|error| panic!("{error}"))
    }

    pub(crate) fn sleep(&self, delay: Duration) -> BoxFuture<'static, ()> {
        self.runtime().sleep(delay)
    }

    pub(crate) fn tick(&self) -> BoxFuture<'static, ()> {
        self.sleep(self.0.term / TICKS_PER_TERM)
    }
}

impl Default for Store {
    fn default() -> Self {
        Self::memory()
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("shared", &self.is_shared())
            .finish_non_exhaustive()
    }
}
