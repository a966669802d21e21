//! Draws the terminal UI.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Block, Clear};
use tieline_acp::transcript::Entry;
use tieline_acp::types::{NamedPlan, PlanStatus, ToolContent, ToolStatus};
use tieline_acp::{ToolCall, Transcript};
use tui_input::Input;

use crate::printable;
use crate::ui::{App, Question};

/// How much of a tool's output the conversation shows.
const OUTPUT_LINES: usize = 6;

pub(crate) fn draw(frame: &mut Frame<'_>, app: &mut App) {
    let [above, entry, status] =
        Layout::vertical([Fill(1), Length(3), Length(1)]).areas(frame.area());
    conversation(frame, above, app);

    let agent = app
        .session
        .client()
        .info()
        .map_or("agent".into(), |info| printable(&info.name));
    let block = Block::bordered().title(format!(" {agent} "));
    let inner = block.inner(entry);
    let (typed, cursor) = near_cursor(&app.input, inner.width.saturating_sub(1).into());
    frame.render_widget(block, entry);
    frame.render_widget(Line::from(typed), inner);

    let commands = app.session.offer().commands;
    let matching = app
        .input
        .value()
        .strip_prefix('/')
        .into_iter()
        .flat_map(|typed| {
            let typed = typed.split(' ').next().unwrap_or_default();
            commands
                .iter()
                .filter(move |command| command.name.starts_with(typed))
        });
    let matching: Vec<_> = matching
        .map(|it| {
            format!(
                "/{} {}",
                it.name,
                it.input.as_ref().map_or("", |input| &input.hint)
            )
        })
        .collect();
    let hint = match app.questions.front_mut() {
        Some(question) => {
            dialog(frame, above, question, &app.transcript);
            "↑↓ choose · Enter answers · PgUp PgDn scroll · Esc cancels the turn".into()
        }
        None => {
            frame.set_cursor_position((inner.x + cursor as u16, inner.y));
            match (app.is_busy, matching.is_empty()) {
                (true, _) => "Working… · Esc cancels".into(),
                (false, true) => {
                    "Enter sends · / lists commands · PgUp PgDn scroll · Ctrl-C quits".into()
                }
                (false, false) => printable(&matching.join(" · ")),
            }
        }
    };
    frame.render_widget(Line::<'_>::from(hint).dim(), status);
}

/// The part of the input that is shown, and the cursor's column in it, which is at most `width`.
fn near_cursor(input: &Input, width: usize) -> (String, usize) {
    let start = input.cursor().saturating_sub(width);
    let mut rest = input.value().chars().skip(start);
    let [mut before, after] = [input.cursor() - start, width + 1].map(|count| {
        let part: String = rest.by_ref().take(count).collect();
        printable(&part).replace(['\n', '\t'], " ")
    });
    while Line::from(&*before).width() > width {
        before.remove(0);
    }
    let cursor = Line::from(&*before).width();
    (before + &after, cursor)
}

/// Lays out only as many of the last entries as the screen reaches.
fn conversation(frame: &mut Frame<'_>, area: Rect, app: &mut App) {
    let height = usize::from(area.height);
    let mut plan = Page::new(area.width);
    let steps = app.transcript.plans.values().flat_map(|plan| match plan {
        NamedPlan::Items(plan) => &plan.entries[..],
        _ => &[],
    });
    for step in steps {
        let mark = if step.status == PlanStatus::Completed {
            'x'
        } else {
            ' '
        };
        plan.add(
            &format!("[{mark}] {}", step.content),
            Style::new().magenta(),
        );
    }
    let entries = app
        .transcript
        .entries()
        .iter()
        .rev()
        .map(|entry| Page::new(area.width).entry(entry));
    let upwards = [plan]
        .into_iter()
        .chain(entries)
        .flat_map(|page| page.lines.into_iter().rev());
    let mut lines: Vec<_> = upwards.take(height + app.scroll).collect();
    app.scroll = lines.len().saturating_sub(height);
    lines.reverse();
    frame.render_widget(Text::from(lines), area);
}

fn dialog(frame: &mut Frame<'_>, area: Rect, question: &mut Question, transcript: &Transcript) {
    let request = &question.request;
    let mut page = Page::new(area.width.saturating_sub(2));
    for text in [&request.title]
        .into_iter()
        .chain(&request.description)
        .filter(|text| !text.is_empty())
    {
        page.add(text, Style::new().bold());
    }
    if let Some(update) = request.tool_call.clone() {
        // A request may name a call and leave out what was already said of it.
        let mut call = transcript
            .tool_call(&update.id)
            .cloned()
            .unwrap_or_else(|| ToolCall::new(&update.id, ""));
        call.apply(update);
        if call.title != request.title {
            page.add(&call.title, Style::new().bold());
        }
        page.details(&call, usize::MAX);
        if let (true, Some(input)) = (call.content.is_empty(), &call.raw_input) {
            page.add(&format!("{input:#}"), Style::new().dim());
        }
    }
    let option = |(number, option): (_, &tieline_acp::types::PermissionOption)| match question
        .choice
        == Some(number)
    {
        true => Line::from(format!("▸ {}", printable(&option.name))).reversed(),
        false => Line::from(format!("  {}", printable(&option.name))),
    };
    let options: Text<'_> = request.options.iter().enumerate().map(option).collect();

    let wanted = (page.lines.len() + options.height() + 3)
        .try_into()
        .unwrap_or(u16::MAX);
    let [_, area] = Layout::vertical([Fill(1), Length(wanted)]).areas(area);
    let block = Block::bordered().border_style(Style::new().yellow());
    let [body, choices] = Layout::vertical([Fill(1), Length(options.height() as u16)])
        .spacing(1)
        .areas(block.inner(area));
    let hidden = page.lines.len().saturating_sub(body.height.into());
    question.scroll = question.scroll.min(hidden);
    let title = match hidden - question.scroll {
        0 => " Permission ".into(),
        below => format!(" Permission ({below} more lines below) "),
    };
    frame.render_widget(Clear, area);
    frame.render_widget(block.title(title), area);
    frame.render_widget(Text::from(page.lines.split_off(question.scroll)), body);
    frame.render_widget(options, choices);
}

/// Lines wrapped to a width.
struct Page {
    width: usize,
    lines: Vec<Line<'static>>,
}

impl Page {
    fn new(width: u16) -> Self {
        Self {
            width: width.max(1).into(),
            lines: Vec::new(),
        }
    }

    fn add(&mut self, text: &str, style: Style) {
        let text = printable(text.trim_end()).replace('\t', "    ");
        self.lines.extend(
            textwrap::wrap(&text, self.width)
                .into_iter()
                .map(|line| Line::styled(line.into_owned(), style)),
        );
    }

    fn entry(mut self, entry: &Entry) -> Self {
        let plain = Style::new();
        match entry {
            Entry::User(said) => self.add(&format!("› {}", said.text()), plain.cyan().bold()),
            Entry::Agent(said) => self.add(&said.text(), plain),
            Entry::Thought(thought) => self.add(&thought.text(), plain.dim().italic()),
            Entry::Notice(notice) => self.add(&notice.title, plain.yellow()),
            Entry::ToolCall(call) => {
                let (mark, style) = match call.status {
                    ToolStatus::Completed => ('✓', plain.green()),
                    ToolStatus::Failed | ToolStatus::Cancelled => ('✗', plain.red()),
                    _ => ('…', plain.yellow()),
                };
                self.add(&format!("{mark} {}", call.title), style);
                self.details(call, OUTPUT_LINES);
            }
            _ => return self,
        }
        self.lines.push(Line::default());
        self
    }

    fn details(&mut self, call: &ToolCall, most_lines: usize) {
        for content in &call.content {
            let patch = content.to_patch().unwrap_or_default();
            let mut patch = patch.as_str();
            // The path says more than a header that Git would quote.
            if let ToolContent::Diff(diff) = content {
                self.add(&diff.path.to_string_lossy(), Style::new().underlined());
                patch = &patch[patch.find("\n@@").map_or(patch.len(), |at| at + 1)..];
            }
            for line in patch.lines() {
                self.add(
                    line,
                    match line.bytes().next() {
                        Some(b'+') => Style::new().green(),
                        Some(b'-') => Style::new().red(),
                        Some(b'@') => Style::new().cyan(),
                        _ => Style::new(),
                    },
                );
            }
            let mut lines = content.as_text().unwrap_or_default().lines();
            lines
                .by_ref()
                .take(most_lines)
                .for_each(|line| self.add(line, Style::new().dim()));
            if let more @ 1.. = lines.count() {
                self.add(&format!("({more} more lines)"), Style::new().dim());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_long_input_is_shown_with_the_cursor() {
        let input = Input::new("x".repeat(70_000) + "a\n漢字");
        assert_eq!(near_cursor(&input, 6), ("a 漢字".into(), 6));
        assert_eq!(near_cursor(&input.with_cursor(1), 2), ("xxxx".into(), 1));
    }
}
