//! Plays a server, and judges the client.

mod cast;

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tieline_http::Listener;
use tieline_jsonrpc::{Error, Result, Transport, lock};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::tally::Tally;
use crate::trace::{Closing, Recorder, connections};
use crate::wire::Record;
use crate::wire::redact::Known;
use crate::{Protocol, Report, Selection, Side};

/// The most that is kept of one connection.
const MAX_RECORDS: usize = 50_000;
const MAX_BYTES: usize = 128 << 20;

/// The records of one connection, and their size.
type Take = Arc<Mutex<(Vec<Record>, usize)>>;

/// A sound MCP server, ACP agent or A2A agent on loopback, which records what its clients send.
///
/// ```
/// # use tieline_conformance::{Protocol, Selection, Stage};
/// # #[tokio::main] async fn main() -> tieline_mcp::Result<()> {
/// let stage = Stage::start(Protocol::Mcp)?;
/// let client = tieline_mcp::Client::connect(stage.url().expect("MCP is on HTTP")).await?;
/// client.list_tools().await?;
/// stage.report(&Selection::default()).assert_passed();
/// # Ok(()) }
/// ```
pub struct Stage {
    protocol: Protocol,
    url: Option<String>,
    address: Option<SocketAddr>,
    takes: Arc<Mutex<Vec<Take>>>,
    started: Instant,
    runtime: Option<Runtime>,
}

impl Stage {
    /// Starts listening.
    pub fn start(protocol: Protocol) -> Result<Self> {
        let runtime = crate::runtime()?;
        let handle = runtime.handle().clone();
        let _inside = handle.enter();
        let mut stage = Self {
            protocol,
            url: None,
            address: None,
            takes: Arc::default(),
            started: Instant::now(),
            runtime: Some(runtime),
        };
        match protocol {
            Protocol::Mcp => {
                stage.serve_lines(|transport| cast::mcp().serve(transport))?;
                stage.serve_http("/mcp", |_, listener| {
                    Ok(cast::mcp().http_sse().serve_on(listener))
                })?;
            }
            Protocol::Acp => {
                let agent = cast::acp();
                stage.serve_lines(move |transport| agent.clone().serve(transport))?;
            }
            Protocol::A2a => stage.serve_http("", |url, listener| {
                // gRPC goes past the recorder, and is not judged.
                let agent = cast::a2a()
                    .public_url(url)
                    .grpc_address(listener.local_addr().to_string());
                Ok(agent
                    .listen(listener)?
                    .serve_until(std::future::pending::<()>()))
            })?,
            _ => {
                return Err(Error::internal(format!(
                    "there are no checks for a {protocol} client"
                )));
            }
        }
        Ok(stage)
    }

    /// Where an MCP or A2A client connects over HTTP.
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    /// Where an MCP or ACP client connects over TCP, to speak as on stdio.
    /// [`relay`](crate::trace::relay()) joins real stdio to it.
    pub fn address(&self) -> Option<SocketAddr> {
        self.address
    }

    fn serve_lines<F>(
        &mut self,
        serve: impl Fn(Transport) -> F + Send + Sync + 'static,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (front, back, takes) = (listen()?, listen()?, self.takes.clone());
        self.address = Some(front.local_addr()?);
        let accept = async move {
            while let Ok((client, _)) = front.accept().await {
                let server = std::net::TcpStream::connect(back.local_addr()?)?;
                tokio::spawn(serve(Transport::tcp(back.accept().await?.0)?));
                let client = client.into_std()?;
                client.set_nonblocking(false)?;
                let (recorder, client, server) = (
                    take(&takes),
                    Closing::split(client)?,
                    Closing::split(server)?,
                );
                std::thread::spawn(move || recorder.between(client, server));
            }
            Ok::<_, Error>(())
        };
        tokio::spawn(accept);
        Ok(())
    }

    fn serve_http<F>(
        &mut self,
        path: &str,
        serve: impl FnOnce(&str, Listener) -> Result<F>,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (front, back) = (
            Listener::from_tcp(listen()?)?,
            Listener::from_tcp(listen()?)?,
        );
        let (url, inner) = (
            format!("http://{}{path}", front.local_addr()),
            format!("http://{}", back.local_addr()),
        );
        tokio::spawn(serve(&url, back)?);
        let recorder = take(&self.takes);
        tokio::spawn(async move { recorder.proxy(front, &inner).await });
        self.url = Some(url);
        Ok(())
    }

    /// Judges all that clients have sent so far.
    pub fn report(&self, selection: &Selection) -> Report {
        let takes = lock(&self.takes).clone();
        let takes = takes.iter().map(|take| lock(take).0.clone());
        let logs: Vec<_> = takes
            .flat_map(|records| connections(self.protocol, records))
            .collect();
        let sent = || {
            logs.iter()
                .flatten()
                .filter(|frame| frame.from == Side::Client)
        };

        let mut secrets = Known::default();
        sent().for_each(|frame| secrets.notice(frame));
        let checks = self
            .protocol
            .checks()
            .filter(|check| check.binds(Side::Client) && selection.keeps(check));
        let mut tally = Tally::new(checks, secrets);
        logs.iter()
            .for_each(|frames| tally.watch(self.protocol.suite(), frames, Side::Client, |_| true));

        let mut report = Report::new(self.protocol, Side::Client, "a client".to_owned());
        report.implementation = sent().find_map(|frame| Some(tally.clean(frame.introduction()?)));
        let answered = logs.iter().flatten().filter(|frame| {
            frame.from == Side::Server && frame.is_response() && frame.method != "card"
        });
        let revisions: std::collections::BTreeSet<_> =
            answered.map(|frame| frame.revision().to_owned()).collect();
        report.revisions = revisions.into_iter().collect();
        report.obstacle = selection.validate(self.protocol).err();
        if !sent().any(|frame| frame.is_call()) {
            report.obstacle = Some("no client sent a request".to_owned());
        }
        report.checks = tally.finish(|check| {
            let is_covered = report
                .revisions
                .iter()
                .any(|revision| check.covers(revision));
            (!is_covered).then(|| "applies to other revisions".to_owned())
        });
        report.finish(&selection.baseline, self.started)
    }
}

fn listen() -> Result<TcpListener> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    Ok(TcpListener::from_std(listener)?)
}

/// A recorder for one more connection.
fn take(takes: &Mutex<Vec<Take>>) -> Recorder {
    let take = Take::default();
    lock(takes).push(take.clone());
    Recorder::with(move |record| {
        let (records, bytes) = &mut *lock(&take);
        if records.len() < MAX_RECORDS && *bytes < MAX_BYTES {
            *bytes += record.text.len();
            records.push(record);
        }
    })
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.runtime
            .take()
            .into_iter()
            .for_each(Runtime::shutdown_background);
    }
}

impl fmt::Debug for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stage")
            .field("url", &self.url)
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}
