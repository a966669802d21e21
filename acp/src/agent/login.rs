//! Logging users in.

use async_trait::async_trait;
use tieline_jsonrpc::{Error, Result, excerpt};

use super::Editor;
use crate::edge::method;
use crate::types::{
    AuthKind, AuthMethod, AuthState, AuthStatus, ClientCapabilities, Empty, LoginParams, Version,
    code,
};

/// How an agent's users log in, such as to a model's provider.
///
/// While [`status`](Self::status) says unauthenticated, sessions are not opened and
/// prompts are refused, with the error that has an editor offer the methods.
#[async_trait]
pub trait Login: Send + Sync + 'static {
    /// The ways to log in. One that needs a terminal is shown only to clients that have one.
    fn methods(&self) -> Vec<AuthMethod>;

    /// Logs in by one of the methods that the agent carries out. It may
    /// [ask the user](Editor::elicit).
    async fn log_in(&self, method_id: &str, editor: &Editor) -> Result<()>;

    /// Logs out.
    async fn log_out(&self, editor: &Editor) -> Result<()>;

    /// Whether, and as whom, the user is logged in.
    async fn status(&self, editor: &Editor) -> Result<AuthStatus>;
}

impl Editor {
    /// Tells the client of a change that it did not ask for, such as an expired login.
    pub async fn report_login(&self) -> Result<()> {
        let status = login(self)?.status(self).await?;
        self.peer().notify(method::AUTH_UPDATE, status).await
    }
}

fn login(editor: &Editor) -> Result<&dyn Login> {
    let login = editor.server().login.as_deref();
    login.ok_or_else(|| Error::internal("the server has no `Login`"))
}

pub(super) fn keep_usable(
    all: &mut Vec<AuthMethod>,
    client: &ClientCapabilities,
    version: Version,
) {
    all.retain(|method| match method.kind {
        AuthKind::Terminal => client.auth.terminal,
        AuthKind::Unknown(_) => version > Version::V1,
        AuthKind::Agent => true,
    });
}

pub(super) async fn require(editor: &Editor) -> Result<()> {
    match &editor.server().login {
        Some(login) if login.status(editor).await?.state == AuthState::Unauthenticated => {
            Err(Error::new(code::AUTH_REQUIRED, "Authentication required"))
        }
        _ => Ok(()),
    }
}

pub(super) async fn log_in(editor: Editor, params: LoginParams) -> Result<Empty> {
    let (login, id) = (login(&editor)?, params.method_id);
    let is_named = |it: &AuthMethod| it.id == id && it.kind != AuthKind::Terminal;
    if !login.methods().iter().any(is_named) {
        let id = excerpt(&id);
        return Err(Error::invalid_params(format_args!(
            "`{id}` is not a way to log in that the agent carries out"
        )));
    }
    login.log_in(&id, &editor).await?;
    editor.report_login().await.map(|()| Empty::new())
}

pub(super) async fn log_out(editor: Editor, _: Empty) -> Result<Empty> {
    login(&editor)?.log_out(&editor).await?;
    editor.report_login().await.map(|()| Empty::new())
}

pub(super) async fn status(editor: Editor, _: Empty) -> Result<AuthStatus> {
    login(&editor)?.status(&editor).await
}
