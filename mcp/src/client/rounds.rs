//! Requests that a server answers with questions first.

use futures_util::future::try_join_all;
use serde::de::DeserializeOwned;
use tieline_jsonrpc::{Error, Result};

use super::call::Options;
use super::handler::answer;
use super::request::Request;
use super::{Client, ClientHandler};
use crate::types::{
    ElicitParams, InputRequest, InputRequests, InputRequiredResult, InputResponses, Outcome,
    ServerResult, code,
};

impl Client {
    /// The result of a request that cannot become a task.
    pub(super) async fn finish<R>(&self, request: &mut Request, options: &Options) -> Result<R>
    where
        R: ServerResult + DeserializeOwned + Send + Sync + 'static,
    {
        match self.rounds(request, options).await? {
            Outcome::Complete(result) => Ok(result),
            _ => Err(Error::protocol(format!(
                "`{}` cannot become a task",
                request.method
            ))),
        }
    }

    /// Repeats `request` until the server has no more questions.
    pub(super) async fn rounds<R>(
        &self,
        request: &mut Request,
        options: &Options,
    ) -> Result<Outcome<R>>
    where
        R: ServerResult + DeserializeOwned + Send + Sync + 'static,
    {
        let limit = self.0.inbox.settings.max_rounds;
        for round in 1.. {
            match self.send(request, options).await {
                Ok(Outcome::InputRequired(_)) if round >= limit => break,
                Ok(Outcome::InputRequired(asked)) => {
                    let InputRequiredResult {
                        input_requests,
                        request_state,
                        ..
                    } = *asked;
                    let answering = self.answer_all(input_requests.unwrap_or_default(), options);
                    request.answer(Box::pin(answering).await?, request_state)?;
                }
                Err(error) if is_code(&error, code::URL_ELICITATION_REQUIRED) && round < limit => {
                    Box::pin(self.visit_all(error, options)).await?;
                }
                outcome => return outcome,
            }
        }
        let method = &request.method;
        Err(Error::protocol(format!(
            "`{method}` still needs input after the limit of {limit} rounds"
        )))
    }

    pub(super) async fn answer_all(
        &self,
        questions: InputRequests,
        options: &Options,
    ) -> Result<InputResponses> {
        let answers = questions.into_iter().map(|(key, question)| async move {
            let method = question.method().to_owned();
            match answer(self.handler(options), question, self.revision()).await {
                Ok(answer) => Ok((key, answer)),
                Err(error) => {
                    Err(error.context(format_args!("cannot answer the server's `{method}`")))
                }
            }
        });
        Ok(try_join_all(answers).await?.into_iter().collect())
    }

    /// In 2025-11-25 a server names the pages to visit in an error, which
    /// stands unless the user visits them all.
    async fn visit_all(&self, error: Error, options: &Options) -> Result<()> {
        let pages = error
            .data()
            .and_then(|data| data.get("elicitations"))
            .cloned();
        let pages: Option<Vec<ElicitParams>> = pages.and_then(|it| serde_json::from_value(it).ok());
        let Some(pages) = pages.filter(|pages| !pages.is_empty()) else {
            return Err(error);
        };
        for page in pages {
            match answer(
                self.handler(options),
                InputRequest::from(page),
                self.revision(),
            )
            .await
            {
                Ok(answer) if answer["action"] == "accept" => {}
                _ => return Err(error),
            }
        }
        Ok(())
    }

    fn handler<'a>(&'a self, options: &'a Options) -> &'a dyn ClientHandler {
        options
            .handler
            .as_deref()
            .unwrap_or(self.0.inbox.settings.answerer())
    }
}

/// Whether the server answered with the error `code`.
pub(super) fn is_code(error: &Error, code: i64) -> bool {
    error.kind() == tieline_jsonrpc::ErrorKind::Peer && error.code() == code
}

/// An error that the server reported inside a result.
pub(super) fn reported(error: Error) -> Error {
    error.into_reply().into()
}
