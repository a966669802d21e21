//! Streamable HTTP with sessions, as 2025-03-26 to 2025-11-25 have it.

use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use futures_util::future::select;
use serde::Deserialize;
use serde_json::value::RawValue;
use tieline_http::http::{HeaderValue, Method, StatusCode};
use tieline_http::{Request, Response, response};
use tieline_jsonrpc::{Error, Exchange, Extensions, Frame, FrameKind, Result};
use tieline_store::{Events, Follower, Write};
use tokio::sync::oneshot;

use super::headers::SESSION_ID;
use super::reply::{self, EVENTS, Opening, owner, refusal, unknown_session};
use super::sessions::{Entry, Held, Sessions};
use super::streams::{self, Recorder};
use crate::server::seal::random;
use crate::types::method;

/// How many relayed messages a replica may lag behind.
const INBOX: u64 = 256;

pub(super) async fn handle(sessions: &Arc<Sessions>, request: &Request) -> Result<Response> {
    let method = request.method();
    let Some(id) = request.header(&SESSION_ID) else {
        return match *method {
            Method::POST => Box::pin(open(sessions, request)).await,
            Method::DELETE => Ok(no_session()),
            _ => Ok(response::method_not_allowed("POST")),
        };
    };
    let Some(session) = sessions.find(id, owner(request)).await? else {
        return Ok(unknown_session());
    };
    match *method {
        Method::POST => post(sessions, session, request).await,
        Method::GET if !request.accepts(EVENTS) => Ok(reply::needs_events()),
        Method::GET => Box::pin(streams::get(sessions, session, request)).await,
        Method::DELETE => Box::pin(sessions.end(&session))
            .await
            .map(|()| response::empty(StatusCode::OK)),
        _ => Ok(response::method_not_allowed("GET, POST, DELETE")),
    }
}

fn no_session() -> Response {
    refusal(
        StatusCode::BAD_REQUEST,
        Error::invalid_request("the header `Mcp-Session-Id` is missing"),
    )
}

/// Without a session only `initialize` is served, and it opens one.
async fn open(sessions: &Sessions, request: &Request) -> Result<Response> {
    let session = sessions.create(u128::from_le_bytes(random()?), owner(request))?;
    let mut exchange = session
        .engine
        .submit(request.body(), request.to_extensions());
    let reply = loop {
        match exchange.next().await {
            Some(frame) if frame.is_reply() => break frame,
            Some(_) => {}
            None => return Ok(no_session()),
        }
    };
    if reply.kind() != FrameKind::Result || session.state.terms().is_none() {
        let mut response = reply::whole(Some(reply), request, false);
        if response.status().is_success() {
            *response.status_mut() = StatusCode::BAD_REQUEST;
        }
        return Ok(response);
    }
    sessions.register(&session).await?;
    let id = HeaderValue::try_from(format!("{:032x}", session.id)).map_err(Error::internal)?;
    let mut response = reply::whole(Some(reply), request, false);
    response.headers_mut().insert(&SESSION_ID, id);
    Ok(response)
}

async fn post(sessions: &Arc<Sessions>, session: Held, request: &Request) -> Result<Response> {
    let mut exchange = session
        .engine
        .submit(request.body(), request.to_extensions());
    let ready = exchange.next().now_or_never();
    match ready {
        Some(Some(frame)) if frame.is_reply() && session.state.record.is_none() => {
            Ok(reply::whole(Some(frame), request, false))
        }
        _ => Box::pin(post_slowly(sessions, session, request, exchange, ready)).await,
    }
}

/// A lost connection does not cancel a legacy request, so a task of its own sees it through.
async fn post_slowly(
    sessions: &Arc<Sessions>,
    session: Held,
    request: &Request,
    mut exchange: Exchange,
    ready: Option<Option<Frame>>,
) -> Result<Response> {
    if let Some(frame) = &ready
        && frame.as_ref().is_none_or(Frame::is_reply)
    {
        relay(&session, request.body()).await?;
        return Ok(reply::whole(ready.flatten(), request, false));
    }
    let (respond, response) = oneshot::channel();
    let (peer, recorder) = (session.engine.peer(), Recorder::new(sessions, &session)?);
    let inbox = session
        .state
        .record
        .as_ref()
        .map(|(store, key)| store.follow(key, session.inbox));
    let (weak, info, body) = (
        session.downgrade(),
        request.info().clone(),
        request.body().clone(),
    );
    let answer = async move {
        let refuse_calls = |frame: &Frame| {
            let cause = || Error::transport(format!("its `Accept` does not list {EVENTS}"));
            frame
                .calls()
                .iter()
                .filter_map(|id| id.as_i64())
                .for_each(|id| peer.fail_call(id, cause()));
        };
        match reply::opening(&mut exchange, ready.flatten(), &info, refuse_calls).await {
            Opening::Whole(frame) => _ = respond.send(Err(frame)),
            Opening::Stream(first) => {
                let (events, recording) = recorder.record(first, exchange, body);
                _ = respond.send(Ok(events));
                recording.await;
            }
        }
    };
    tokio::spawn(async move {
        select(Box::pin(answer), Box::pin(take_relayed(inbox, weak))).await;
    });
    relay(&session, request.body()).await?;
    Ok(match response.await.map_err(Error::internal)? {
        Ok(events) => streams::respond(request, session, events),
        Err(frame) => reply::whole(frame, request, false),
    })
}

/// Passes responses and cancels on, as their request may be running on another replica.
async fn relay(session: &Entry, body: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct Message {
        method: Option<String>,
    }

    let Some((store, key)) = &session.state.record else {
        return Ok(());
    };
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let members = match body.trim_ascii_start().first() {
        Some(b'[') => serde_json::from_slice::<Vec<&RawValue>>(body)
            .unwrap_or_default()
            .iter()
            .map(|it| it.get().as_bytes())
            .collect(),
        _ => vec![body],
    };
    let concerns_a_request = |member: &&[u8]| {
        let message = serde_json::from_slice::<Message>(member);
        message.is_ok_and(|it| it.method.is_none_or(|it| it == method::CANCELLED.name))
    };
    let events: Events = members.into_iter().filter(concerns_a_request).collect();
    if !events.is_empty() {
        store
            .write(Write::update(key.clone()).events(events).keep_last(INBOX))
            .await?;
    }
    Ok(())
}

/// Feeds this replica what others relay. It never ends.
async fn take_relayed(mut inbox: Option<Follower>, session: Weak<Entry>) {
    while let Some(follower) = &mut inbox {
        let relayed = follower.next().await;
        let Some(session) = session.upgrade() else {
            break;
        };
        match relayed {
            Ok(Some(events)) => events
                .iter()
                .for_each(|it| drop(session.engine.submit(it, Extensions::new()))),
            Err(tieline_store::Error::Trimmed) => {}
            Err(tieline_store::Error::NotFound) => {
                session.engine.close();
                break;
            }
            _ => break,
        }
    }
    std::future::pending().await
}
