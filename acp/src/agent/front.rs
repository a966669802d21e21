//! Admits one connection's requests: the handshake, and which method goes where.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde_json::json;
use tieline_jsonrpc::json::Reader;
use tieline_jsonrpc::{Decoded, Encode, Error, Reply, Request, Result, Service};

use super::editor::Connection;
use super::server::Config;
use super::{Editor, Origin, login, opening, prompting, settings};
use crate::edge::{self, Wire, method};
use crate::lock;
use crate::types::{InitializeParams, Prompt, Version, code};

pub(super) struct Front {
    server: Arc<Config>,
    owner: String,
    connection: Mutex<Option<Arc<Connection>>>,
    /// Until the first other request, `initialize` may be repeated.
    is_settled: AtomicBool,
}

impl Front {
    pub(super) fn new(server: Arc<Config>, owner: String) -> Self {
        Self {
            server,
            owner,
            connection: Mutex::default(),
            is_settled: AtomicBool::new(false),
        }
    }

    /// Waits until the sessions of a connection that has ended are closed.
    pub(super) async fn drained(&self) {
        for session in self.editor().iter().flat_map(Editor::sessions) {
            session.close().await;
        }
    }

    fn editor(&self) -> Option<Editor> {
        let connection = lock(&self.connection).clone()?;
        Some(Editor {
            connection,
            request: None,
        })
    }

    fn initialize(&self, mut request: Request) -> Result<Reply> {
        if self.is_settled.load(Ordering::Relaxed) {
            return Err(Error::invalid_request("`initialize` is over"));
        }
        let Wire::<InitializeParams>(mut hello, _) = request.take_params()?;
        let (asked, highest) = (hello.protocol_version, self.server.max_version);
        if asked < Version::V1 && highest > Version::V1 {
            let data = json!({ "requested": asked, "supported": [1, 2] });
            let error = Error::new(code::UNSUPPORTED_VERSION, "Unsupported protocol version");
            return Err(error.with_data(data));
        }
        let version = asked.clamp(Version::V1, highest);
        if version > Version::V1 {
            hello.client_capabilities = hello.client_capabilities.showing_everything();
        }
        let mut answer = self.server.hello(version);
        login::keep_usable(
            &mut answer.auth_methods,
            &hello.client_capabilities,
            version,
        );
        let peer = request.context.peer().downgrade();
        peer.set_dialect(edge::dialect(version));
        *lock(&self.connection) = Some(Arc::new(Connection {
            server: self.server.clone(),
            peer,
            version,
            hello,
            owner: self.owner.clone(),
            sessions: Mutex::default(),
            #[cfg(feature = "unstable")]
            tunnel: Default::default(),
        }));
        Ok(Reply::ready(Ok(Wire(answer, version))))
    }

    fn route(&self, request: Request) -> Result<Reply> {
        let is_notification = request.is_notification();
        if request.method == method::INITIALIZE && !is_notification {
            return self.initialize(request);
        }
        let early = || Error::invalid_request("`initialize` must come first");
        let mut editor = self.editor().ok_or_else(early)?;
        editor.request = request.context.id().cloned();
        self.is_settled
            .fetch_or(!is_notification, Ordering::Relaxed);

        let server = &*self.server;
        let (is_v2, has_history) = (editor.is_v2(), server.keeps_history);
        let has_login = server.login.is_some();
        match &*request.method {
            method::CANCEL if is_notification => prompting::cancel(&editor, request),
            // The request that it names has been answered.
            method::CANCEL_REQUEST if is_notification => Ok(Reply::done()),
            #[cfg(feature = "unstable")]
            crate::tunnel::METHOD if is_notification => editor.tunnel().notify(request),
            name if is_notification || server.methods.handles(name) => self.extend(editor, request),
            method::PROMPT => prompting::prompt(&editor, request),
            method::NEW => opening::open(editor, request, Origin::New),
            method::LOAD if has_history && !is_v2 => {
                opening::open(editor, request, Origin::Resumed)
            }
            method::RESUME if has_history || is_v2 => {
                opening::open(editor, request, Origin::Resumed)
            }
            method::FORK if has_history && cfg!(feature = "unstable") => {
                opening::open(editor, request, Origin::Forked)
            }
            method::CLOSE => opening::close(&editor, request),
            method::LIST if has_history || is_v2 => answer(editor, request, super::history::list),
            method::DELETE if has_history => opening::delete(editor, request),
            method::SET_TITLE if has_history => answer(editor, request, super::history::set_title),
            method::SET_MODE if !is_v2 => settings::set_mode(&editor, request),
            method::SET_CONFIG => settings::set_config(&editor, request),
            method::CANCEL_TOOL_CALL if is_v2 => prompting::stop_tool_call(&editor, request),
            method::CANCEL_TERMINAL if is_v2 => prompting::stop_terminal(&editor, request),
            method::LOGIN_V1 if has_login && !is_v2 => answer(editor, request, login::log_in),
            method::LOGIN_V2 if has_login && is_v2 => answer(editor, request, login::log_in),
            method::LOGOUT_V1 if has_login && !is_v2 => answer(editor, request, login::log_out),
            method::LOGOUT_V2 if has_login && is_v2 => answer(editor, request, login::log_out),
            method::AUTH_STATUS if has_login => answer(editor, request, login::status),
            _ => self.extend(editor, request),
        }
    }

    fn extend(&self, editor: Editor, request: Request) -> Result<Reply> {
        request.context.attach(editor);
        Ok(self.server.methods.call(request))
    }
}

fn answer<P, R, Work>(
    editor: Editor,
    mut request: Request,
    handler: fn(Editor, P) -> Work,
) -> Result<Reply>
where
    P: DeserializeOwned + 'static,
    R: Encode,
    Work: Future<Output = Result<R>> + Send + 'static,
{
    let work = handler(editor, request.take_params()?);
    Ok(Reply::future(async { work.await?.into_payload() }))
}

impl Service for Front {
    fn call(&self, request: Request) -> Reply {
        self.route(request).unwrap_or_else(Reply::from)
    }

    fn decode(&self, name: &str, params: &mut Reader<'_>) -> Option<Decoded> {
        match name {
            method::PROMPT => Some(Box::new(params.value::<Prompt>().ok()?)),
            _ => self.server.methods.decode(name, params),
        }
    }

    fn closed(&self, reason: &Error) {
        for session in self.editor().iter().flat_map(Editor::sessions) {
            drop(session.close());
        }
        self.server.methods.closed(reason);
    }
}
