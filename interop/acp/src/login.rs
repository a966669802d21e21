use std::sync::atomic::{AtomicBool, Ordering};

use tieline_acp::agent::{Editor, Login};
use tieline_acp::types::{
    Account, AuthKind, AuthMethod, AuthState, AuthStatus, Elicitation, FormSchema, NamedValue,
};
use tieline_acp::{Error, Result, async_trait};

/// A login that anyone passes who confirms it, or whose client cannot ask.
#[derive(Debug, Default)]
pub struct Accounts(AtomicBool);

#[async_trait]
impl Login for Accounts {
    fn methods(&self) -> Vec<AuthMethod> {
        let terminal = AuthMethod::new("tty", "In a terminal").kind(AuthKind::Terminal);
        let terminal = terminal
            .args(["--help".into()])
            .env([NamedValue::new("A", "b")]);
        vec![AuthMethod::new("key", "With a key"), terminal]
    }

    async fn log_in(&self, _: &str, editor: &Editor) -> Result<()> {
        let question = Elicitation::form("Log in?", FormSchema::default());
        if editor
            .elicit(question)
            .await
            .is_ok_and(|answer| !answer.is_accepted())
        {
            return Err(Error::cancelled());
        }
        self.0.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn log_out(&self, _: &Editor) -> Result<()> {
        self.0.store(false, Ordering::Relaxed);
        Ok(())
    }

    async fn status(&self, _: &Editor) -> Result<AuthStatus> {
        Ok(match self.0.load(Ordering::Relaxed) {
            true => AuthStatus::new(AuthState::Authenticated).accounts([Account::new("Key")]),
            false => AuthStatus::new(AuthState::Unauthenticated),
        })
    }
}
