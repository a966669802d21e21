//! The terminal UI: an ordinary ACP client, which knows nothing of our agent.

use std::collections::VecDeque;
use std::io::{IsTerminal, stdin, stdout};
use std::pin::pin;

use crossterm::event::{self, Event, EventStream, KeyCode, KeyEvent, KeyModifiers};
use futures::StreamExt;
use ratatui::DefaultTerminal;
use tieline_acp::client::{Handle, Session};
use tieline_acp::types::{Notice, PermissionOutcome, PermissionRequest, Severity};
use tieline_acp::{Client, Error, Result, StopReason, Transcript};
use tokio::sync::{mpsc, oneshot};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use crate::{Arguments, interrupted, leave, view};

const PAGE: usize = 10;

/// All that is on the screen.
pub(crate) struct App {
    pub(crate) session: Handle,
    pub(crate) transcript: Transcript,
    pub(crate) input: Input,
    pub(crate) questions: VecDeque<Question>,
    pub(crate) is_busy: bool,
    /// How many lines lie below the screen.
    pub(crate) scroll: usize,
    prompts: mpsc::Sender<String>,
    is_done: bool,
}

pub(crate) struct Question {
    pub(crate) request: PermissionRequest,
    /// None at first, so that keys meant for the prompt answer nothing.
    pub(crate) choice: Option<usize>,
    /// How many lines lie above the dialog.
    pub(crate) scroll: usize,
    answer: oneshot::Sender<PermissionOutcome>,
}

/// What comes from the agent.
enum News {
    Update(Box<tieline_acp::Event>),
    Question(Box<Question>),
    TurnEnded(Result<StopReason>),
}

pub(crate) async fn run(arguments: &Arguments) -> Result<()> {
    if !(stdin().is_terminal() && stdout().is_terminal()) {
        return Err(Error::internal(
            "the UI needs a terminal; use `run`, `acp` or `serve`",
        ));
    }
    let (tell, mut news) = mpsc::channel(256);
    let ask = tell.clone();
    let client = Client::builder().on_permission(async move |request| {
        let (answer, answered) = oneshot::channel();
        _ = ask
            .send(News::Question(Box::new(Question {
                request,
                choice: None,
                scroll: 0,
                answer,
            })))
            .await;
        answered
            .await
            .unwrap_or_else(|_| PermissionOutcome::cancelled())
    });
    let mut transcript = Transcript::new();
    let mut session = arguments
        .open(client, &arguments.conversation, &mut transcript)
        .await?;
    let (prompts, waiting) = mpsc::channel(1);
    let mut app = App {
        session: session.handle(),
        transcript,
        input: Input::default(),
        questions: VecDeque::new(),
        is_busy: false,
        scroll: 0,
        prompts,
        is_done: false,
    };

    let mut terminal = take_terminal()?;
    let agent = session.client().clone();
    let outcome = tokio::select! {
        outcome = app.run(&mut terminal, &mut news) => outcome,
        () = converse(&mut session, waiting, tell) => Err(agent.closed().await),
        outcome = interrupted() => outcome,
    };
    give_terminal_back();
    leave(session).await;
    outcome
}

fn take_terminal() -> Result<DefaultTerminal> {
    let report = std::panic::take_hook();
    let terminal = ratatui::try_init()?;
    // A panic on any thread ends the program, which could not draw on after its message.
    std::panic::set_hook(Box::new(move |panic| {
        give_terminal_back();
        report(panic);
        std::process::exit(101);
    }));
    crossterm::execute!(stdout(), event::EnableBracketedPaste)?;
    Ok(terminal)
}

fn give_terminal_back() {
    _ = crossterm::execute!(
        stdout(),
        event::DisableBracketedPaste,
        crossterm::cursor::Show
    );
    ratatui::restore();
}

/// Sends prompts and passes on what comes back, until the agent is gone.
async fn converse(
    session: &mut Session,
    mut prompts: mpsc::Receiver<String>,
    tell: mpsc::Sender<News>,
) {
    loop {
        tokio::select! {
            Some(prompt) = prompts.recv() => {
                let mut turn = session.prompt(prompt);
                while let Some(Ok(event)) = turn.next().await {
                    _ = tell.send(News::Update(event.into())).await;
                }
                _ = tell.send(News::TurnEnded(turn.await)).await;
            }
            event = session.next() => match event {
                Some(Ok(event)) => _ = tell.send(News::Update(event.into())).await,
                _ => return,
            },
        }
    }
}

impl App {
    async fn run(
        &mut self,
        terminal: &mut DefaultTerminal,
        news: &mut mpsc::Receiver<News>,
    ) -> Result<()> {
        let (mut input, mut batch) = (pin!(EventStream::new()), Vec::new());
        while !self.is_done {
            // The agent may have withdrawn some.
            self.questions
                .retain(|question| !question.answer.is_closed());
            terminal.draw(|frame| view::draw(frame, self))?;
            tokio::select! {
                _ = news.recv_many(&mut batch, 256) => batch.drain(..).for_each(|news| self.learn(news)),
                event = input.next() => self.react(event.ok_or_else(|| Error::closed("the terminal is gone"))??),
            }
        }
        Ok(())
    }

    fn learn(&mut self, news: News) {
        match news {
            News::Update(event) => self.transcript.apply(*event),
            News::Question(question) => self.questions.push_back(*question),
            News::TurnEnded(outcome) => {
                self.is_busy = false;
                match outcome {
                    Ok(StopReason::EndTurn) => {}
                    Ok(reason) => self
                        .transcript
                        .apply(Notice::new(Severity::Warning, format!("Stopped: {reason}"))),
                    Err(error) => self
                        .transcript
                        .apply(Notice::new(Severity::Error, error.message())),
                }
            }
        }
    }

    fn react(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.is_press() => self.press(key),
            Event::Paste(text) => {
                // At once, since each insertion takes time in proportion to the whole input.
                let (value, cursor) = (self.input.value(), self.input.cursor());
                let mut pasted: String = value.chars().take(cursor).collect();
                let rest = &value[pasted.len()..];
                pasted += &text.replace("\r\n", "\n").replace('\r', "\n");
                let cursor = pasted.chars().count();
                self.input = Input::new(pasted + rest).with_cursor(cursor);
            }
            _ => {}
        }
    }

    fn press(&mut self, key: KeyEvent) {
        let is_control =
            |letter| key.code == KeyCode::Char(letter) && key.modifiers == KeyModifiers::CONTROL;
        match key.code {
            _ if self.is_busy && (key.code == KeyCode::Esc || is_control('c')) => {
                self.session.cancel()
            }
            _ if is_control('c') || is_control('d') => self.is_done = true,
            code if !self.questions.is_empty() => self.choose(code),
            KeyCode::PageUp => self.scroll += PAGE,
            KeyCode::PageDown => self.scroll = self.scroll.saturating_sub(PAGE),
            KeyCode::Enter if !self.is_busy && !self.input.value().trim().is_empty() => {
                let prompt = self.input.value_and_reset();
                self.transcript.push_prompt(&*prompt);
                (self.is_busy, self.scroll) = (self.prompts.try_send(prompt).is_ok(), 0);
            }
            _ => _ = self.input.handle_event(&Event::Key(key)),
        }
    }

    fn choose(&mut self, key: KeyCode) {
        let Some(mut question) = self.questions.pop_front() else {
            return;
        };
        let options = &question.request.options;
        let last = options.len().saturating_sub(1);
        match (key, question.choice) {
            (KeyCode::Enter, Some(choice)) => {
                _ = question.answer.send(
                    options
                        .get(choice)
                        .map_or_else(PermissionOutcome::cancelled, Into::into),
                );
                return;
            }
            (KeyCode::Down | KeyCode::Tab, choice) => {
                question.choice = Some(choice.map_or(0, |choice| last.min(choice + 1)))
            }
            (KeyCode::Up, choice) => question.choice = Some(choice.unwrap_or(0).saturating_sub(1)),
            (KeyCode::PageDown, _) => question.scroll += PAGE,
            (KeyCode::PageUp, _) => question.scroll = question.scroll.saturating_sub(PAGE),
            _ => {}
        }
        self.questions.push_front(question);
    }
}
