//! The user's choice of a mode or of a setting's value.

use serde_json::Value;
use tieline_jsonrpc::{Encode, Error, Payload, Reply, Request, Result, excerpt};

use super::{Editor, Session};
use crate::edge::{Wire, v1, v2};
use crate::types::{
    ConfigOptions, CurrentMode, Empty, Offer, SetConfigParams, SetModeParams, Update,
};

pub(super) fn set_mode(editor: &Editor, mut request: Request) -> Result<Reply> {
    let params: SetModeParams = request.take_params()?;
    in_order(editor, &params.session_id, async move |session| {
        choose_mode(&session, &params.mode_id).await?;
        Empty::new().into_payload()
    })
}

pub(super) fn set_config(editor: &Editor, mut request: Request) -> Result<Reply> {
    let params: SetConfigParams = request.take_params()?;
    in_order(editor, &params.session_id, async move |session| {
        let (id, version) = (&params.config_id, session.editor().version());
        if session.editor().is_v2() && v2::stands_for_modes(&session.offer(), id) {
            choose_mode(&session, params.value.as_str().unwrap_or_default()).await?;
        } else {
            choose_value(&session, id, params.value).await?;
        }
        let live = session.live();
        let options = live.translator.offer(live.offer.clone()).config_options;
        Wire(ConfigOptions::new(options), version).into_payload()
    })
}

/// Runs `change` after the changes that came before it, and before any later prompt.
fn in_order<Change>(
    editor: &Editor,
    session_id: &str,
    change: impl FnOnce(Session) -> Change + Send + 'static,
) -> Result<Reply>
where
    Change: Future<Output = Result<Payload>> + Send,
{
    let session = editor.session(session_id)?;
    let place = session.shared.settings.join();
    Ok(Reply::future(async move {
        place.reached().await;
        session.editor().session(session.id())?;
        change(session).await
    }))
}

async fn choose_mode(session: &Session, id: &str) -> Result<()> {
    if !session.offer().has_mode(id) {
        return Err(not_offered(format_args!("the mode `{}`", excerpt(id))));
    }
    let agent = &session.editor().server().agent;
    agent.set_mode(session, id).await?;
    let mode = Update::Mode(CurrentMode::new(id));
    commit(session, |offer| offer.apply(&mode)).await
}

async fn choose_value(session: &Session, id: &str, value: Value) -> Result<()> {
    let (offer, name) = (session.offer(), excerpt(id));
    let option = offer.option(id);
    let option = option.ok_or_else(|| not_offered(format_args!("the setting `{name}`")))?;
    let value = v1::meant(option, value);
    if !option.accepts(&value) {
        return Err(not_offered(format_args!("this value of `{name}`")));
    }
    let agent = &session.editor().server().agent;
    agent.set_config(session, id, &value).await?;
    commit(session, |offer| offer.set_value(id, value)).await
}

async fn commit(session: &Session, change: impl FnOnce(&mut Offer)) -> Result<()> {
    {
        let live = &mut *session.live();
        change(&mut live.offer);
        live.summary.note_choices(&live.offer);
    }
    session.flush().await
}

fn not_offered(what: std::fmt::Arguments<'_>) -> Error {
    Error::invalid_params(format_args!("the session does not offer {what}"))
}
