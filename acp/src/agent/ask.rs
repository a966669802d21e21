//! What an agent asks of its client: permission, answers and files.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use tieline_jsonrpc::{CallOptions, Encode, Error, ErrorKind, Id, Result};

use super::{Editor, Session};
use crate::edge::{method, require};
use crate::types::{
    Activity, ElicitAction, ElicitMode, ElicitResult, Elicitation, ElicitationComplete, Empty,
    FileText, PermissionKind, PermissionOption, PermissionOutcome, PermissionRequest,
    PermissionResult, ReadFileParams, WriteFileParams,
};

/// The user's answer to a request for permission.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Permission(Option<PermissionOption>);

impl Permission {
    /// Whether they chose an option that was offered and that allows.
    pub fn is_allowed(&self) -> bool {
        use PermissionKind::{AllowAlways, AllowOnce};
        matches!(self.kind(), Some(AllowOnce | AllowAlways))
    }

    /// Whether they want the answer to hold from now on.
    pub fn is_lasting(&self) -> bool {
        use PermissionKind::{AllowAlways, RejectAlways};
        matches!(self.kind(), Some(AllowAlways | RejectAlways))
    }

    /// The option that they chose. There is none after a cancel or an unknown answer.
    pub fn option(&self) -> Option<&PermissionOption> {
        self.0.as_ref()
    }

    fn kind(&self) -> Option<&PermissionKind> {
        self.0.as_ref().map(|option| &option.kind)
    }
}

impl Session {
    /// Asks the user, for as long as they take. A tool call converts into the usual question.
    /// If the turn is cancelled meanwhile, the question is withdrawn and nothing is allowed.
    pub async fn ask_permission(
        &self,
        request: impl Into<PermissionRequest>,
    ) -> Result<Permission> {
        let mut request = request.into();
        request.session_id = self.wire_id().to_owned();
        if request.title.is_empty() {
            let title = request.tool_call.as_ref().and_then(|it| it.title.value());
            request.title = title.map_or("Allow this?", |title| title).to_owned();
        }
        let request = self.live().translator.permission(request);
        let offered = request.options.clone();
        if offered.is_empty() {
            return Err(Error::internal("a request for permission needs an option"));
        }
        let answer: Option<PermissionResult> = self.question(method::PERMISSION, request).await?;
        Ok(Permission(match answer.map(|answer| answer.outcome) {
            Some(PermissionOutcome::Selected(chosen)) => {
                let mut offered = offered.into_iter();
                offered.find(|option| option.option_id == chosen.option_id)
            }
            _ => None,
        }))
    }

    /// Asks the user to fill in a form or to visit a page.
    pub async fn elicit(&self, question: impl Into<Elicitation>) -> Result<ElicitResult> {
        let mut question = question.into();
        if self.is_opening() {
            let request = self.shared.opened_by.as_ref();
            return self.editor().elicit_for(request, question).await;
        }
        self.editor().may_elicit(&question)?;
        question.session_id = Some(self.wire_id().to_owned());
        question.request_id = None;
        let answer = self.question(method::ELICIT, question).await?;
        Ok(answer.unwrap_or_else(|| ElicitResult::new(ElicitAction::Cancel)))
    }

    /// Reads a text file, with the edits that the user has not saved. A relative path
    /// starts at the working directory.
    pub async fn read_file(&self, path: impl AsRef<Path>) -> Result<String> {
        self.read(ReadFileParams::new(self.wire_id(), self.absolute(path)))
            .await
    }

    /// Reads at most `limit` lines of a text file, of which the first is `line`, from 1.
    pub async fn read_lines(
        &self,
        path: impl AsRef<Path>,
        line: u32,
        limit: u32,
    ) -> Result<String> {
        let request = ReadFileParams::new(self.wire_id(), self.absolute(path));
        self.read(request.line(line).limit(limit)).await
    }

    /// Creates or replaces a text file.
    pub async fn write_file(&self, path: impl AsRef<Path>, text: impl Into<String>) -> Result<()> {
        let request = WriteFileParams::new(self.wire_id(), self.absolute(path), text);
        if self.editor().capabilities().fs.write_text_file {
            let written = self.call::<Empty>(method::WRITE_FILE, request, CallOptions::new());
            return written.await.map(drop);
        }
        let files = self.editor().server().files.as_ref();
        let files = files.ok_or_else(|| Error::unsupported("fs.writeTextFile"))?;
        self.may_act()?;
        files.write(request, &self.roots()).await
    }

    async fn read(&self, request: ReadFileParams) -> Result<String> {
        if self.editor().capabilities().fs.read_text_file {
            let text = self.call::<FileText>(method::READ_FILE, request, CallOptions::new());
            return Ok(text.await?.content);
        }
        let files = self.editor().server().files.as_ref();
        let files = files.ok_or_else(|| Error::unsupported("fs.readTextFile"))?;
        files.read(request, &self.roots()).await
    }

    pub(super) fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        self.cwd().join(path)
    }

    fn is_opening(&self) -> bool {
        self.live()
            .hold
            .as_ref()
            .is_some_and(|hold| hold.is_opening)
    }

    pub(super) fn may_act(&self) -> Result<()> {
        self.may_send(&self.live())
    }

    /// Calls the client about this session, after the updates that were sent before.
    pub(super) async fn call<R>(
        &self,
        name: &str,
        params: impl Encode,
        options: CallOptions,
    ) -> Result<R>
    where
        R: DeserializeOwned + Send + Sync + 'static,
    {
        if self.is_opening() {
            return Err(Error::internal(format!(
                "`{name}` needs a session that the client knows, and this one is still opening"
            )));
        }
        let peer = self.editor().peer();
        let call = self.when_released(|live| {
            self.may_send(live)
                .map(|()| peer.call_with(name, params, options))
        });
        call.await?.await
    }

    /// Waits for a person. Gives `None` if either side withdrew the question.
    async fn question<R>(&self, name: &str, params: impl Encode) -> Result<Option<R>>
    where
        R: DeserializeOwned + Send + Sync + 'static,
    {
        let cancel = self.scope.as_ref().map_or(self.closing(), |it| &it.cancel);
        let _waiting = Waiting::begin(self);
        let answer = self.call(name, params, CallOptions::new().timeout(None));
        match cancel.run_until_cancelled(answer).await {
            Some(Err(error))
                if error.kind() == ErrorKind::Peer
                    && error.code() == tieline_jsonrpc::code::CANCELLED =>
            {
                Ok(None)
            }
            answer => answer.transpose(),
        }
    }
}

/// Reports that a turn waits for its user, for as long as any of its questions is open.
struct Waiting<'a>(Option<&'a Session>);

impl<'a> Waiting<'a> {
    fn begin(session: &'a Session) -> Self {
        let mut live = session.live();
        if session.scope.is_none() || session.subagent().is_some() {
            return Self(None);
        }
        live.open_questions += 1;
        if live.state.activity == Activity::Running && Self::goes_on(session) {
            session.set_activity(&mut live, Activity::RequiresAction);
        }
        Self(Some(session))
    }

    fn goes_on(session: &Session) -> bool {
        session.scope.iter().all(|it| !it.cancel.is_cancelled())
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let Some(session) = self.0 else { return };
        let mut live = session.live();
        live.open_questions -= 1;
        let waits = live.state.activity == Activity::RequiresAction;
        if waits && live.open_questions == 0 && Self::goes_on(session) {
            session.set_activity(&mut live, Activity::Running);
        }
    }
}

impl Editor {
    /// Asks the user outside any session, while one of the client's requests is served:
    /// in a [`Login`](super::Login) or an extension's handler.
    pub async fn elicit(&self, question: impl Into<Elicitation>) -> Result<ElicitResult> {
        self.elicit_for(self.request.as_ref(), question.into())
            .await
    }

    /// Says that the visit to a page, which a question asked for, has had its effect.
    pub async fn complete_elicitation(&self, elicitation_id: impl Into<String>) -> Result<()> {
        self.may_ask(&ElicitMode::Url)?;
        let params = ElicitationComplete::new(elicitation_id);
        self.peer().notify(method::ELICITED, params).await
    }

    async fn elicit_for(
        &self,
        request: Option<&Id>,
        mut question: Elicitation,
    ) -> Result<ElicitResult> {
        self.may_elicit(&question)?;
        let unscoped = || Error::internal("outside a request, ask through a session");
        question.request_id = Some(serde_json::to_value(request.ok_or_else(unscoped)?)?);
        (question.session_id, question.tool_call_id) = (None, None);
        let options = CallOptions::new().timeout(None);
        self.peer()
            .call_with(method::ELICIT, question, options)
            .await
    }

    fn may_elicit(&self, question: &Elicitation) -> Result<()> {
        self.may_ask(&question.mode)
    }

    fn may_ask(&self, mode: &ElicitMode) -> Result<()> {
        let mut declared = self.capabilities().elicitation.iter();
        let is_declared = declared.any(|modes| match mode {
            ElicitMode::Form => modes.form.is_some(),
            ElicitMode::Url => modes.url.is_some(),
            other => modes.extra.contains_key(other.as_str()),
        });
        require(is_declared, &format!("elicitation.{mode}"))
    }
}
