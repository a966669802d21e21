//! Each tool's arguments, and its answer as text.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::page::{Report, Row, count};
use crate::answer::{Answer, Call, Location, Phase, words};
use crate::edit::Edit;
use crate::error::{Result, WorkspaceError};
use crate::{Target, Workspace};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Outline {
    file: String,
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    /// Part of a name, or an exact path like Type::method
    query: String,
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Named {
    /// A name, or a path like Type::method
    symbol: String,
    /// A file that declares or uses it
    file: Option<String>,
    /// Its line in that file
    line: Option<u32>,
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Diagnostics {
    /// Omit for the whole project
    file: Option<String>,
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rename {
    /// A name, or a path like Type::method
    symbol: String,
    new_name: String,
    /// A file that declares or uses it
    file: Option<String>,
    /// Its line in that file
    line: Option<u32>,
    /// Write the changes
    apply: Option<bool>,
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CodeActions {
    file: String,
    line: u32,
    /// The title of a listed action to carry out
    apply: Option<String>,
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Status {}

impl Named {
    fn target(&self) -> Target {
        target(&self.symbol, self.file.as_deref(), self.line)
    }
}

fn target(symbol: &str, file: Option<&str>, line: Option<u32>) -> Target {
    Target {
        symbol: symbol.into(),
        file: given(file).map(Into::into),
        line,
    }
}

/// Models often send an empty string for an argument that they mean to omit.
fn given(argument: Option<&str>) -> Option<&str> {
    argument.filter(|argument| !argument.is_empty())
}

pub(super) async fn outline(workspace: Workspace, args: Outline) -> Result<String> {
    let Answer { value, state } = workspace.outline(&args.file).await?;
    let rows = value.iter().map(|symbol| {
        let (indent, first, last) = (
            "  ".repeat(symbol.depth),
            symbol.lines.start(),
            symbol.lines.end(),
        );
        let lines = if first == last {
            first.to_string()
        } else {
            format!("{first}-{last}")
        };
        Row::plain(format!("{indent}{} {}  {lines}", symbol.kind, symbol.name))
    });
    Report::new(
        format!("{}, with their lines", count(value.len(), "symbol")),
        state,
        rows,
    )
    .page(args.cursor.as_deref())
}

pub(super) async fn find_symbol(workspace: Workspace, args: Search) -> Result<String> {
    let Answer { value, state } = workspace.find_symbol(&args.query).await?;
    let rows = value.iter().map(|symbol| {
        Row::at(
            &symbol.location,
            format_args!("{} {}", symbol.kind, symbol.path),
        )
    });
    Report::new(count(value.len(), "symbol"), state, rows).page(args.cursor.as_deref())
}

pub(super) async fn definition(workspace: Workspace, args: Named) -> Result<String> {
    let Answer { value, state } = workspace.definition(args.target()).await?;
    let rows = value.iter().flat_map(|definition| {
        let numbered = (definition.first_line..).zip(definition.body.lines());
        numbered.map(|(number, line)| {
            Row::under(definition.location.to_string(), format!("{number}: {line}"))
        })
    });
    Report::new(count(value.len(), "definition"), state, rows).page(args.cursor.as_deref())
}

pub(super) async fn references(workspace: Workspace, args: Named) -> Result<String> {
    let Answer { value, state } = workspace.references(args.target()).await?;
    let mut summary = spread(value.uses.iter(), "use");
    if !value.declarations.is_empty() {
        let declarations: Vec<_> = value.declarations.iter().map(Location::to_string).collect();
        summary += &format!("; declared at {}", declarations.join(", "));
    }
    Report::new(summary, state, previews(&value.uses)).page(args.cursor.as_deref())
}

pub(super) async fn implementations(workspace: Workspace, args: Named) -> Result<String> {
    let Answer { value, state } = workspace.implementations(args.target()).await?;
    Report::new(
        spread(value.iter(), "implementation"),
        state,
        previews(&value),
    )
    .page(args.cursor.as_deref())
}

pub(super) async fn hover(workspace: Workspace, args: Named) -> Result<String> {
    let Answer { value, state } = workspace.hover(args.target()).await?;
    let summary = if value.is_empty() {
        "The server has nothing on"
    } else {
        "About"
    };
    Report::new(
        format!("{summary} {}", args.symbol),
        state,
        value.lines().map(Row::plain),
    )
    .page(args.cursor.as_deref())
}

pub(super) async fn calls(workspace: Workspace, args: Named) -> Result<String> {
    let Answer { value, state } = workspace.calls(args.target()).await?;
    let row = |heading, Call { name, location }: &Call| {
        Row::under(heading, format!("{name}  {location}: {}", location.preview))
    };
    let rows = value
        .callers
        .iter()
        .map(|call| row("Called by", call))
        .chain(value.callees.iter().map(|call| row("Calls", call)));
    let summary = format!(
        "{} to it; it calls {}",
        count(value.callers.len(), "call"),
        count(value.callees.len(), "function")
    );
    Report::new(summary, state, rows).page(args.cursor.as_deref())
}

pub(super) async fn diagnostics(workspace: Workspace, args: Diagnostics) -> Result<String> {
    let Answer { value, state } = match given(args.file.as_deref()) {
        Some(file) => workspace.diagnostics(file).await?,
        None => workspace.all_diagnostics().await?,
    };
    let rows = value.iter().map(|problem| {
        let code = problem
            .code
            .as_ref()
            .map(|code| format!(" [{code}]"))
            .unwrap_or_default();
        let message = problem.message.trim().replace('\n', "\n    ");
        Row::at(
            &problem.location,
            format_args!(
                "{}{code}: {message}\n    | {}",
                words(problem.severity),
                problem.location.preview
            ),
        )
    });
    Report::new(
        spread(value.iter().map(|problem| &problem.location), "problem"),
        state,
        rows,
    )
    .page(args.cursor.as_deref())
}

pub(super) async fn rename(workspace: Workspace, args: Rename) -> Result<String> {
    let plan = workspace
        .rename(
            target(&args.symbol, args.file.as_deref(), args.line),
            &args.new_name,
        )
        .await?;
    if args.apply == Some(true) {
        return apply(&workspace, &plan).await;
    }
    let summary = format!(
        "Would change {}. Nothing is written without apply: true.",
        count(plan.value.files().count(), "file")
    );
    diff(summary, &plan).page(args.cursor.as_deref())
}

pub(super) async fn code_actions(workspace: Workspace, args: CodeActions) -> Result<String> {
    if let Some(title) = given(args.apply.as_deref()) {
        return apply(
            &workspace,
            &workspace.code_action(&args.file, args.line, title).await?,
        )
        .await;
    }
    let Answer { value, state } = workspace.code_actions(&args.file, args.line).await?;
    let rows = value.iter().map(|action| {
        Row::under(
            action
                .kind
                .as_deref()
                .filter(|kind| !kind.is_empty())
                .unwrap_or("other"),
            &action.title,
        )
    });
    Report::new(count(value.len(), "action"), state, rows).page(args.cursor.as_deref())
}

pub(super) async fn status(workspace: Workspace, _: Status) -> Result<String, WorkspaceError> {
    let mut text = format!("Root: {}", workspace.root().display());
    let servers = workspace.status().await;
    if servers.is_empty() {
        text += "\nNo file is in a language that has a server configured.";
    }
    for server in servers {
        let phase = match server.phase {
            Phase::Missing(advice) => format!("not installed; {advice}"),
            Phase::Starting => "starting".into(),
            Phase::Running(crate::State::Complete) => "ready".into(),
            Phase::Running(state) => format!("running; answers are {state}"),
            Phase::Crashed(cause) => format!("crashed: {cause}"),
            Phase::Stopped => "stopped".into(),
        };
        text += &format!(
            "\n{} ({}): {phase}",
            server.name,
            count(server.files, "file")
        );
    }
    Ok(super::page::cut(&text, super::page::MAX_BYTES))
}

async fn apply(workspace: &Workspace, plan: &Answer<Edit>) -> Result<String> {
    workspace.apply(plan).await?;
    let withheld = plan
        .value
        .withheld()
        .map(|part| format!(" Withheld: {part}."))
        .unwrap_or_default();
    Ok(diff(
        format!(
            "Changed {}.{withheld}",
            count(plan.value.files().count(), "file")
        ),
        plan,
    )
    .once())
}

fn diff(summary: String, plan: &Answer<Edit>) -> Report {
    Report::new(
        summary,
        plan.state.clone(),
        plan.value.diff().lines().map(Row::plain),
    )
}

fn previews(locations: &[Location]) -> impl Iterator<Item = Row> {
    locations
        .iter()
        .map(|location| Row::at(location, &location.preview))
}

/// `13 uses in 5 files`.
fn spread<'a>(locations: impl ExactSizeIterator<Item = &'a Location>, noun: &str) -> String {
    let total = count(locations.len(), noun);
    match locations
        .map(|location| &location.file)
        .collect::<HashSet<_>>()
        .len()
    {
        0 => total,
        files => format!("{total} in {}", count(files, "file")),
    }
}
