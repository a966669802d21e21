//! Opening and closing sessions.

use std::path::Path;
use std::sync::atomic::Ordering;

use tieline_jsonrpc::{
    Cancelled, Context, Encode, Error, ErrorKind, Payload, Reply, Request, Result, excerpt,
};
use tieline_store::{Expect, Write};

use super::history::{self, Summary};
use super::line::Ticket;
use super::outlet::{Hold, Sent};
use super::turn::{ended_call, follow_calls};
use super::{Editor, Origin, Session, caught, login};
use crate::edge::{Wire, method, no_such_session};
use crate::lock;
use crate::types::{
    Activity, AvailableCommands, Empty, Event, McpServer, ReplayFrom, SessionInfoUpdate,
    SessionRef, Setup, SystemPromptMode, ToolStatus, Update,
};

pub(super) fn open(editor: Editor, mut request: Request, origin: Origin) -> Result<Reply> {
    let Wire::<Setup>(mut setup, _) = request.take_params()?;
    let is_load = request.method == method::LOAD;
    let replays = match setup.replay_from.take() {
        _ if !editor.is_v2() || origin != Origin::Resumed => is_load,
        None => false,
        Some(ReplayFrom::Start(_)) => true,
        Some(_) => return Err(Error::invalid_params("`replayFrom` must be `start`")),
    };
    if setup.mcp_servers.is_none() && !editor.is_v2() && (is_load || origin == Origin::New) {
        return Err(Error::invalid_params("missing field `mcpServers`"));
    }
    check(&setup, &editor)?;
    let id = match (origin, &setup.session_id) {
        (Origin::Resumed, Some(id)) => id.clone(),
        (Origin::New, _) | (_, Some(_)) => crate::new_id(),
        (_, None) => return Err(Error::invalid_params("missing field `sessionId`")),
    };
    let opening = Opening::admit(&editor, &id, setup, origin)?;
    Ok(Reply::future(opening.answer(request.context, replays)))
}

pub(super) fn require_absolute(path: &Path) -> Result<()> {
    let refusal = || {
        format!(
            "`{}` is not an absolute path",
            excerpt(&path.to_string_lossy())
        )
    };
    match path.is_absolute() {
        true => Ok(()),
        false => Err(Error::invalid_params(refusal())),
    }
}

fn check(setup: &Setup, editor: &Editor) -> Result<()> {
    setup.roots().try_for_each(require_absolute)?;
    let server = editor.server();
    let takes_mode = |mode: &SystemPromptMode| {
        server
            .system_prompt
            .as_ref()
            .is_some_and(|declared| match mode {
                SystemPromptMode::Append => true,
                SystemPromptMode::Override => declared.mode.iter().any(|it| it.replace.is_some()),
                _ => false,
            })
    };
    let is_unknown = |named: &McpServer| matches!(named, McpServer::Unknown(_));
    let refused = if !server.takes_directories && !setup.additional_directories.is_empty() {
        "`additionalDirectories`"
    } else if setup.system_prompt.iter().any(|it| !takes_mode(&it.mode)) {
        "this `systemPrompt`"
    } else if setup.servers().iter().any(is_unknown) {
        "this kind of MCP server"
    } else {
        return Ok(());
    };
    Err(Error::invalid_params(format_args!(
        "the agent does not take {refused}"
    )))
}

/// A request to open a session, between its admission and its response.
struct Opening {
    session: Session,
    /// The session was open on this connection before, and stays so whatever happens.
    was_open: bool,
    replaced: Option<Cancelled>,
    place: Option<Ticket>,
    has_succeeded: bool,
}

impl Opening {
    fn admit(editor: &Editor, id: &str, setup: Setup, origin: Origin) -> Result<Self> {
        let mut sessions = lock(&editor.connection.sessions);
        let earlier = sessions.get(id).cloned();
        let open = earlier.clone().filter(|it| !it.closing().is_cancelled());
        let limit = editor.server().max_sessions;
        if let Some(open) = &open {
            require_same_cwd(open.cwd(), &setup)?;
        } else if sessions.len() >= limit {
            return Err(Error::overloaded(format_args!(
                "a connection can have {limit} sessions open"
            )));
        }
        let kept = open.filter(|open| {
            let (old, new) = (open.setup(), &setup);
            old.servers() == new.servers()
                && old.additional_directories == new.additional_directories
                && (new.system_prompt.is_none() || old.system_prompt == new.system_prompt)
        });
        let was_open = kept.is_some();
        let session = kept.unwrap_or_else(|| Session::new(editor, id, setup, origin));
        sessions.insert(id.to_owned(), session.clone());
        drop(sessions);
        Ok(Self {
            replaced: earlier.filter(|_| !was_open).map(|earlier| earlier.close()),
            place: Some(session.shared.settings.join()),
            session,
            was_open,
            has_succeeded: false,
        })
    }

    async fn answer(mut self, context: Context, replays: bool) -> Result<Payload> {
        let session = self.session.clone();
        let editor = session.editor();
        if let Some(place) = &self.place {
            place.reached().await;
        }
        if let Some(replaced) = self.replaced.take() {
            replaced.await;
        }
        let work = async {
            login::require(editor).await?;
            match self.was_open {
                true => session.live().hold = Some(Hold::replaying()),
                false => session.prepare().await?,
            }
            if replays {
                session.replay(self.was_open).await?;
            }
            Ok::<_, Error>(())
        };
        let closed = || Err(no_such_session(session.id()));
        let opened = session.closing().run_until_cancelled(work).await;
        opened.unwrap_or_else(closed)?;

        let is_resumed = self.was_open || session.origin() == Origin::Resumed;
        let (mut live, mut sent) = (session.live(), Sent::DONE);
        if is_resumed {
            let state = live.state.clone();
            session.show(&mut live, state.into(), &mut sent);
        }
        let mut offer = live.translator.offer(live.offer.clone());
        offer.session_id = (!is_resumed).then(|| session.id().to_owned());
        drop(live);
        sent.detach(&session);
        self.has_succeeded = true;
        context.after_reply(async { drop(self) });
        Wire(offer, editor.version()).into_payload()
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        let session = &self.session;
        if self.has_succeeded && !session.editor().is_v2() {
            let (mut live, mut sent) = (session.live(), Sent::DONE);
            let commands = AvailableCommands::new(live.offer.commands.clone());
            if !commands.available_commands.is_empty() {
                session.show(&mut live, commands.into(), &mut sent);
            }
            sent.detach(session);
        }
        if !self.has_succeeded && !self.was_open {
            session.live().is_shut = true;
            let closed = session.close();
            if session.origin() != Origin::Resumed {
                let (store, key) = (
                    session.editor().server().store.clone(),
                    session.shared.key.clone(),
                );
                session.spawn(async move {
                    closed.await;
                    let _ = store.delete(&key).await;
                });
            }
        }
        // A request that never got its turn has held nothing.
        if self.place.as_ref().is_some_and(Ticket::is_reached) {
            session.release();
        }
    }
}

fn require_same_cwd(own: &Path, setup: &Setup) -> Result<()> {
    match own == setup.cwd {
        true => Ok(()),
        false => Err(Error::invalid_params(format_args!(
            "the session's working directory is `{}`",
            excerpt(&own.to_string_lossy())
        ))),
    }
}

impl Session {
    /// Takes the session's record, and lets the agent set it up.
    async fn prepare(&self) -> Result<()> {
        let server = self.editor().server();
        if let Some(confinement) = &server.confinement {
            confinement.check(self.setup()).await?;
        }
        match self.origin() {
            Origin::New => {}
            Origin::Resumed => self.take_over().await?,
            Origin::Forked => self.copy_source().await?,
        }
        let mut offer = server.agent.open(self).await?;
        self.shared.is_prepared.store(true, Ordering::Relaxed);
        {
            let mut live = self.live();
            live.summary.restore_choices(&mut offer);
            live.offer = offer;
        }
        match self.origin() {
            Origin::New => self.claim(Expect::Absent).await,
            _ => self.flush().await,
        }
    }

    async fn take_over(&self) -> Result<()> {
        let editor = self.editor();
        let mut record = history::find(editor, self.id()).await?;
        require_same_cwd(&Summary::read(&record)?.cwd, self.setup())?;
        let elsewhere = lock(&editor.server().open).get(&self.shared.key).cloned();
        if let Some(elsewhere) = elsewhere {
            elsewhere.close().await;
            record = history::find(editor, self.id()).await?;
        }
        self.live().summary = Summary::read(&record)?.placed(self.setup());
        self.claim(Expect::Present).await
    }

    async fn copy_source(&self) -> Result<()> {
        let (editor, source) = (self.editor(), self.setup().session_id.as_deref());
        let (server, source) = (editor.server(), source.unwrap_or_default());
        let from = editor.key(source);
        let open = lock(&server.open).get(&from).cloned();
        if let Some(open) = open {
            open.flush().await?;
        }
        let summary = Summary::read(&history::find(editor, source).await?)?.placed(self.setup());
        let write = summary.write(Write::create(self.shared.key.clone()))?;
        server.store.fork(&from, write).await?;
        self.live().summary = summary;
        self.claim(Expect::Present).await
    }

    /// Makes this connection the session's one writer, until another opens it.
    async fn claim(&self, expect: Expect) -> Result<()> {
        let (server, key) = (self.editor().server(), &self.shared.key);
        let mut write = self.live().summary.write(Write::update(key.clone()))?;
        write.expect = expect;
        let (lease, _) = match server.store.acquire(write.finished(false)).await {
            Err(tieline_store::Error::NotFound) => return Err(no_such_session(self.id())),
            acquired => acquired?,
        };
        let _ = self.shared.lease.set(lease.clone());
        lock(&server.open).insert(key.clone(), self.clone());
        let session = self.clone();
        self.spawn(async move {
            let lost = session.closing().run_until_cancelled(lease.lost()).await;
            drop(lost.map(|()| session.close()));
        });
        Ok(())
    }

    async fn replay(&self, was_open: bool) -> Result<()> {
        let show = |event: Event| {
            let mut sent = Sent::DONE;
            self.show(&mut self.live(), event, &mut sent);
            sent
        };
        let is_working = {
            let (mut live, editor) = (self.live(), self.editor());
            live.translator = crate::edge::Translator::new(editor.version(), editor.capabilities());
            was_open && (live.state.activity != Activity::Idle || live.state.background.is_some())
        };
        let (mut history, mut open_calls) = (self.history().await?, Vec::new());
        while let Some(event) = history.next().await.transpose()? {
            if let (Update::UserMessage(_), None) = (&event.update, &event.subagent) {
                open_calls.clear();
            }
            follow_calls(&mut open_calls, &event);
            match show(event).await {
                // It is over the limit of a message, which must not cost the whole session.
                Err(error) if error.kind() == ErrorKind::Reply => {
                    tracing::warn!(%error, "a stored update is not replayed");
                }
                shown => shown?,
            }
        }
        // A crash cut these short.
        for call in open_calls.into_iter().filter(|_| !is_working) {
            show(ended_call(call, ToolStatus::Cancelled)).await?;
        }
        let title = self.live().summary.title.clone();
        if let Some(title) = title {
            show(SessionInfoUpdate::new().title(title).into()).await?;
        }
        show(Update::ReplayComplete(Empty::new()).into()).await
    }

    /// Cancels the session's work now and closes it in the background, once.
    /// The future says when that is done.
    pub(super) fn close(&self) -> Cancelled {
        let (shared, live) = (&self.shared, self.live());
        let was_closing = shared.closing.is_cancelled();
        shared.closing.cancel();
        live.work.cancel();
        drop(live);
        if !was_closing {
            let (session, places) = (
                self.unscoped(),
                [shared.settings.join(), shared.turns.join()],
            );
            self.spawn(async move {
                let peer = session.editor().peer();
                let grace = peer.limits().closing_grace;
                for place in &places {
                    peer.runtime().timeout(grace, place.reached()).await;
                }
                if let Some(Err(error)) = peer.runtime().timeout(grace, session.let_go()).await {
                    tracing::warn!(%error, "a session did not close cleanly");
                }
                session.forget();
            });
        }
        shared.closed.cancelled()
    }

    async fn let_go(&self) -> Result<()> {
        let agent = &self.editor().server().agent;
        let closing = async {
            if self.shared.is_prepared.load(Ordering::Relaxed) {
                agent.close(self).await;
            }
            Ok(())
        };
        let closed = caught(closing).await;
        self.live().is_shut = true;
        let stored = self.store(|write| write.finished(true).release()).await;
        let server = self.editor().server();
        if !server.keeps_history && !self.editor().is_v2() {
            // No v1 client could list or resume it.
            let _ = server.store.delete(&self.shared.key).await;
        }
        #[cfg(feature = "host")]
        self.close_host().await;
        closed.and(stored)
    }

    fn forget(&self) {
        self.live().is_shut = true;
        self.release();
        let connection = &self.editor().connection;
        let (mut own, mut all) = (lock(&connection.sessions), lock(&connection.server.open));
        if own.get(self.id()).is_some_and(|it| it.is_same(self)) {
            own.remove(self.id());
        }
        if all.get(&self.shared.key).is_some_and(|it| it.is_same(self)) {
            all.remove(&self.shared.key);
        }
        drop((own, all));
        self.detach_all();
        self.shared.closed.cancel();
    }
}

pub(super) fn close(editor: &Editor, mut request: Request) -> Result<Reply> {
    let id = request.take_params::<SessionRef>()?.session_id;
    let session = lock(&editor.connection.sessions).get(&id).cloned();
    let closed = session.map(|session| session.close());
    Ok(Reply::future(async {
        if let Some(closed) = closed {
            closed.await;
        }
        Empty::new().into_payload()
    }))
}

pub(super) fn delete(editor: Editor, mut request: Request) -> Result<Reply> {
    let id = request.take_params::<SessionRef>()?.session_id;
    Ok(Reply::future(async move {
        login::require(&editor).await?;
        let (server, key) = (editor.server(), editor.key(&id));
        let own = lock(&editor.connection.sessions).get(&id).cloned();
        let elsewhere = lock(&server.open).get(&key).cloned();
        for session in [own, elsewhere].into_iter().flatten() {
            session.close().await;
        }
        // The agent hears only of ids that are this client's.
        if server.store.get(&key).await?.is_some() {
            server.agent.delete(&id, &editor).await?;
            server.store.delete(&key).await?;
        }
        Empty::new().into_payload()
    }))
}
