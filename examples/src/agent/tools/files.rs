//! Files inside the project, through the editor where it offers them.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use tieline_acp::{Result, Turn};

use super::{action, failure};
use crate::agent::core::{Action, Detail, Effect};

const MAX_FOUND: usize = 2000;
const MAX_SEARCHED_BYTES: u64 = 4 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Read {
    path: PathBuf,
    /// The first line to read, from 1
    line: Option<u32>,
    /// The most lines to read
    limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Find {
    /// Omit for the whole project
    folder: Option<PathBuf>,
    /// An exact text to look for
    containing: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Write {
    path: PathBuf,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Edit {
    path: PathBuf,
    /// The exact text to replace, which must occur once
    old: String,
    new: String,
}

pub(super) fn read(turn: &Turn, Read { path, line, limit }: Read) -> Result<Action<'_>> {
    let file = inside(turn, &path)?;
    Ok(action(
        format!("Read {}", path.display()),
        Effect::Read,
        async move {
            match (line, limit) {
                (None, None) => turn.read_file(file).await,
                _ => {
                    turn.read_lines(file, line.unwrap_or(1).max(1), limit.unwrap_or(2000))
                        .await
                }
            }
        },
    ))
}

pub(super) fn find(turn: &Turn, Find { folder, containing }: Find) -> Result<Action<'_>> {
    let (folder, root) = (
        inside(turn, &folder.unwrap_or_default())?,
        turn.cwd().to_owned(),
    );
    let text = containing.filter(|text| !text.is_empty());
    let title = text
        .as_ref()
        .map_or("List files".into(), |text| format!("Search for {text:?}"));
    let cancel = turn.cancel_token().clone();
    let search = move || {
        folder.metadata()?;
        let mut walk = ignore::WalkBuilder::new(folder);
        walk.require_git(false)
            .sort_by_file_name(Ord::cmp)
            .max_filesize(text.is_some().then_some(MAX_SEARCHED_BYTES));
        let entries = walk
            .build()
            .flatten()
            .take_while(|_| !cancel.is_cancelled());
        let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
        let mut rows = files.flat_map(|file| matches(file.path(), &root, text.as_deref()));
        let mut found = rows.by_ref().take(MAX_FOUND).collect::<Vec<_>>().join("\n");
        if rows.next().is_some() {
            write!(
                found,
                "\nThere are more than these {MAX_FOUND}; narrow the search."
            )?;
        }
        Ok(found)
    };
    Ok(action(title, Effect::Read, async {
        tokio::task::spawn_blocking(search).await?
    }))
}

fn matches(file: &Path, root: &Path, text: Option<&str>) -> Vec<String> {
    let name = file.strip_prefix(root).unwrap_or(file).display();
    let Some(text) = text else {
        return vec![name.to_string()];
    };
    let content = std::fs::read_to_string(file).unwrap_or_default();
    let found = content
        .lines()
        .zip(1..)
        .filter(|(line, _)| line.contains(text));
    found
        .map(|(line, number)| format!("{name}:{number}: {:.200}", line.trim()))
        .collect()
}

pub(super) async fn write(turn: &Turn, Write { path, content }: Write) -> Result<Action<'_>> {
    let file = inside(turn, &path)?;
    let old = current(turn, &file).await?;
    Ok(change(
        turn,
        format!("Write {}", path.display()),
        file,
        old,
        content,
    ))
}

pub(super) async fn edit(
    turn: &Turn,
    Edit {
        path,
        mut old,
        mut new,
    }: Edit,
) -> Result<Action<'_>> {
    let file = inside(turn, &path)?;
    let text = turn.read_file(&file).await?;
    // Models write "\n" whatever the file has.
    if text.matches("\r\n").count() * 2 > text.matches('\n').count() {
        [old, new] = [old, new].map(|passage| passage.replace("\r\n", "\n").replace('\n', "\r\n"));
    }
    match (text.find(&old), text.rfind(&old)) {
        (None, _) => Err(failure("`old` does not occur in the file")),
        (first, last) if first != last => Err(failure(
            "`old` occurs more than once; include more of its surroundings",
        )),
        _ => {
            let edited = text.replacen(&old, &new, 1);
            Ok(change(
                turn,
                format!("Edit {}", path.display()),
                file,
                Some(text),
                edited,
            ))
        }
    }
}

fn change(
    turn: &Turn,
    title: String,
    path: PathBuf,
    old: Option<String>,
    new: String,
) -> Action<'_> {
    let preview = Some(Detail::Change {
        path: path.clone(),
        old: old.clone(),
        new: new.clone(),
    });
    let work = async move {
        // The user may have taken a while to answer, and edited the file meanwhile.
        if current(turn, &path).await? != old {
            return Err(failure(
                "the file has changed since, so nothing was written",
            ));
        }
        turn.write_file(&path, new).await?;
        Ok("Saved.".into())
    };
    Action {
        preview,
        ..action(title, Effect::Edit, work)
    }
}

async fn current(turn: &Turn, file: &Path) -> Result<Option<String>> {
    match turn.read_file(file).await {
        Err(_) if !file.try_exists()? => Ok(None),
        text => text.map(Some),
    }
}

/// An editor may be willing to read any file, and reading needs no permission.
fn inside(turn: &Turn, path: &Path) -> Result<PathBuf> {
    let path = turn.cwd().join(path);
    turn.roots().resolve(&path).map(|_| path)
}
