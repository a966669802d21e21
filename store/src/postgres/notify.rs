//! The back end's own task: it exchanges hints with other replicas, and
//! deletes expired records.
//!
//! A `NOTIFY` inside each write would make all commits queue for one lock. So
//! hints follow their writes, in batches, on the connection that listens.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_postgres::{AsyncMessage, Client};

use super::config::Settings;
use super::database::{Database, failure, patiently};
use crate::{Error, Hints, Key, Result, Write};

const QUEUE: usize = 16_384;
/// Lets hints gather under load. The first after a quiet spell goes at once.
const PAUSE: Duration = Duration::from_millis(5);
/// How often an idle connection is tested, and expired records are deleted.
const ROUND: Duration = Duration::from_secs(10);
const RECONNECT: Duration = Duration::from_millis(500);
/// The payload that says that any record may have changed.
const ANYTHING: &str = "*";

/// A record, and whether its lease may have been revoked.
type Change = (Key, bool);

#[derive(Clone)]
pub(super) struct Notifier {
    changes: mpsc::Sender<Change>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    hints: OnceLock<Hints>,
    /// Some change was never announced.
    missed: AtomicBool,
}

impl Notifier {
    /// Starts the task, which ends when the last clone is dropped.
    pub(super) fn start(settings: Settings, database: Database) -> Self {
        let (changes, mut queue) = mpsc::channel(QUEUE);
        let shared = Arc::<Shared>::default();
        let notifier = Self {
            changes,
            shared: shared.clone(),
        };
        let exchange = async move {
            let mut was_connected = true;
            while let Err(error) = shared
                .exchange(&settings, &mut queue, &mut was_connected)
                .await
            {
                if std::mem::take(&mut was_connected) {
                    tracing::warn!(%error, "lost touch with other replicas; reconnecting");
                }
                if queue.is_closed() {
                    break;
                }
                sleep(RECONNECT).await;
            }
        };
        tokio::spawn(async move {
            tokio::select! {
                () = exchange => {}
                () = sweep(database) => {}
            }
        });
        notifier
    }

    pub(super) fn attach(&self, hints: Hints) {
        self.shared.hints.get_or_init(|| hints);
    }

    pub(super) fn announce(&self, write: &Write) {
        self.shared
            .hints
            .get()
            .inspect(|hints| hints.written(write));
        if self
            .changes
            .try_send((write.key.clone(), write.revokes()))
            .is_err()
        {
            self.shared.missed.store(true, Relaxed);
        }
    }
}

impl Shared {
    /// Sends and receives on one connection until it fails or the queue closes.
    async fn exchange(
        &self,
        settings: &Settings,
        queue: &mut mpsc::Receiver<Change>,
        connected: &mut bool,
    ) -> Result<()> {
        let (client, mut connection) =
            patiently(settings.config.connect(settings.tls.clone())).await?;
        let own_process = AtomicI32::new(0);
        let receive = async {
            while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(hint) = message.map_err(failure)?
                    && hint.process_id() != own_process.load(Relaxed)
                {
                    self.receive(hint.payload());
                }
            }
            Err(Error::Unavailable("the connection closed".into()))
        };
        let send = async {
            let process = patiently(client.query_one("SELECT pg_backend_pid()", &[])).await?;
            own_process.store(process.try_get(0).map_err(failure)?, Relaxed);
            patiently(client.batch_execute("LISTEN tieline")).await?;
            *connected = true;
            self.receive(ANYTHING);
            self.send(&client, queue).await
        };
        let ended = tokio::select! {
            ended = receive => ended,
            ended = send => ended,
        };
        ended.inspect_err(|_| self.missed.store(true, Relaxed))
    }

    async fn send(&self, client: &Client, queue: &mut mpsc::Receiver<Change>) -> Result<()> {
        let sql = "SELECT count(pg_notify('tieline', payload)) FROM unnest($1::text[]) payload";
        let notify = patiently(client.prepare(sql)).await?;
        let mut changes = Vec::new();
        loop {
            if self.missed.swap(false, Relaxed) {
                patiently(client.execute(&notify, &[&vec![ANYTHING]])).await?;
            }
            if timeout(ROUND, queue.recv_many(&mut changes, QUEUE)).await == Ok(0) {
                return Ok(());
            }
            let payloads: BTreeSet<_> = changes.drain(..).map(|change| payload(&change)).collect();
            patiently(client.execute(&notify, &[&Vec::from_iter(payloads)])).await?;
            sleep(PAUSE).await;
        }
    }

    fn receive(&self, payload: &str) {
        let Some(hints) = self.hints.get() else {
            return;
        };
        match serde_json::from_str::<(String, String, String, bool)>(payload) {
            Ok((kind, owner, id, revoked)) => hints.changed(&Key::new(&kind, &owner, &id), revoked),
            Err(_) => hints.anything(),
        }
    }
}

/// Even a key that is all escapes stays under the limit of 8,000 bytes.
fn payload((key, revoked): &Change) -> String {
    serde_json::to_string(&(key.kind(), key.owner(), key.id(), revoked))
        .unwrap_or_else(|_| ANYTHING.into())
}

async fn sweep(database: Database) {
    loop {
        match database.sweep().await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::warn!(%error, "could not delete expired records"),
        }
        sleep(ROUND).await;
    }
}
