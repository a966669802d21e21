//! Turns a name into the places that it can mean.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Session, about};
use crate::answer::{Candidate, Location, Symbol};
use crate::error::{Result, WorkspaceError};
use crate::name::{self, NamePath};
use crate::text::Text;

/// The most files or places that are examined one by one to tell what a name means.
const MAX_EXAMINED: usize = 64;

/// An identifier in a known text, at which the server can be asked.
#[derive(Clone)]
pub(crate) struct Anchor {
    pub(super) file: PathBuf,
    pub(super) text: Arc<Text>,
    pub(super) location: Location,
    /// The symbol that is declared here, unless this is only a mention.
    pub(crate) declared: Option<Symbol>,
}

impl Anchor {
    pub(crate) fn candidate(&self) -> Candidate {
        let symbol = self.declared.as_ref().map_or_else(
            || {
                let Range { start, end } = self.location.span;
                let name = &self.text.body()[start..end];
                let earlier = self
                    .text
                    .occurrences(name, self.text.line_at(start))
                    .take_while(|&at| at < start);
                format!("{name}#{}", earlier.count() + 1)
            },
            |symbol| symbol.path.clone(),
        );
        Candidate {
            symbol,
            location: self.location.clone(),
        }
    }

    fn is_among(&self, places: &[Location]) -> bool {
        places.iter().any(|place| {
            place.file == self.location.file && place.span.contains(&self.location.span.start)
        })
    }
}

impl Session {
    /// The parameters of a request about the identifier at `anchor`.
    pub(super) fn at(&self, anchor: &Anchor) -> Value {
        let mut params = about(&anchor.file);
        params["position"] = json!(
            anchor
                .text
                .position(anchor.location.span.start, self.client.encoding())
        );
        params
    }

    /// Whether `anchor`, found by an earlier query, still holds.
    pub(crate) async fn holds(&self, anchor: &Anchor) -> Result<bool> {
        Ok(self
            .open_if_readable(&anchor.file)
            .await?
            .is_some_and(|text| text == anchor.text))
    }

    /// The distinct symbols of this name in the project.
    pub(crate) async fn locate_anywhere(&self, name: &NamePath) -> Result<Vec<Anchor>> {
        let mut anchors = self.declarations_near(&name.name, name).await?;
        // Some servers leave members, such as fields, out of their index.
        if let Some(container) = name.qualifiers.last().filter(|_| anchors.is_empty()) {
            anchors = self.declarations_near(container, name).await?;
        }
        self.distinct(anchors).await
    }

    /// The distinct symbols of this name that a file declares, or else mentions.
    pub(crate) async fn locate_in(
        &self,
        file: &Path,
        line: Option<u32>,
        name: &NamePath,
    ) -> Result<Vec<Anchor>> {
        let text = self.open(file).await?;
        let span = line.map_or(Ok(0..text.body().len()), |line| {
            self.line_span(file, &text, line)
        })?;
        let mut declared = self.declarations(file, name).await?;
        declared.retain(|anchor| span.contains(&anchor.location.span.start));
        let mentions = text.occurrences(&name.name, span).map(|at| {
            let location = Location::new(self.root.relative(file), &text, at..at + name.name.len());
            let same = declared
                .iter()
                .find(|anchor| anchor.location.key() == location.key())
                .filter(|_| name.occurrence.is_some());
            same.cloned().unwrap_or(Anchor {
                file: file.into(),
                text: text.clone(),
                location,
                declared: None,
            })
        });
        let mentions: Vec<_> = match name.occurrence {
            Some(number) => return Ok(mentions.skip(number.wrapping_sub(1)).take(1).collect()),
            None => mentions.take(MAX_EXAMINED + 1).collect(),
        };
        if line.is_some() {
            // A candidate's own path and line select it, though that path may also end a longer one.
            let whole = [&name.qualifiers[..], std::slice::from_ref(&name.name)]
                .concat()
                .join("::");
            declared.retain(|anchor| {
                anchor
                    .declared
                    .as_ref()
                    .is_some_and(|symbol| symbol.path == whole)
            });
            if declared.len() > 1 {
                declared.clear();
            }
        }
        if !declared.is_empty() {
            return self.distinct(declared).await;
        }
        if mentions.len() > MAX_EXAMINED {
            return Ok(mentions);
        }
        let mut qualified = Vec::new();
        for mention in mentions {
            if self.is_qualified(&mention, name).await? {
                qualified.push(mention);
            }
        }
        self.distinct(qualified).await
    }

    /// The span of a line that a caller named, counting from 1.
    pub(super) fn line_span(&self, file: &Path, text: &Text, line: u32) -> Result<Range<usize>> {
        text.line((line as usize).wrapping_sub(1)).ok_or_else(|| {
            let (file, last) = (self.root.relative(file).display(), text.line_count());
            WorkspaceError::invalid(format!(
                "{file} has no line {line}: its lines run from 1 to {last}"
            ))
        })
    }

    /// The declarations of `name` in the files where the server's index has a symbol called `indexed`.
    async fn declarations_near(&self, indexed: &str, name: &NamePath) -> Result<Vec<Anchor>> {
        let is_exact = |found: &str| {
            name::segments(found)
                .last()
                .is_some_and(|own| own == indexed)
        };
        let mut files: Vec<_> = self.hits(indexed, is_exact).await?.into_keys().collect();
        if let Some(qualifier) = name.qualifiers.last() {
            let mentions = |file: &Path| {
                self.text(file)
                    .is_some_and(|text| text.body().contains(qualifier))
            };
            files.retain(|file| {
                self.root
                    .relative(file)
                    .to_string_lossy()
                    .contains(qualifier)
                    || mentions(file)
            });
        }
        if files.len() > MAX_EXAMINED {
            let (count, name) = (files.len(), &name.name);
            let reason = format!(
                "`{name}` is ambiguous: {count} files declare it; give a file or a longer path"
            );
            return Err(WorkspaceError::invalid(reason));
        }
        let mut anchors = Vec::new();
        for file in files {
            anchors.extend(self.declarations(&file, name).await?);
        }
        Ok(anchors)
    }

    async fn declarations(&self, file: &Path, name: &NamePath) -> Result<Vec<Anchor>> {
        let text = self.open(file).await?;
        let named = |symbol: &Symbol| {
            !name::is_impl(&symbol.name) && name.matches(&symbol.path, &symbol.location.file)
        };
        let anchor = |symbol: Symbol| Anchor {
            file: file.into(),
            text: text.clone(),
            location: symbol.location.clone(),
            declared: Some(symbol),
        };
        Ok(optional(self.outline(file).await)?
            .into_iter()
            .filter(named)
            .map(anchor)
            .collect())
    }

    /// Whether a mention is written with the name's qualifier, or leads to a symbol that has it.
    async fn is_qualified(&self, mention: &Anchor, name: &NamePath) -> Result<bool> {
        let Some(qualifier) = name.qualifiers.last() else {
            return Ok(true);
        };
        let before = &mention.text.body()[..mention.location.span.start];
        if let Some(before) = [".", "::", "->"]
            .into_iter()
            .find_map(|separator| before.strip_suffix(separator))
        {
            let mut written = mention
                .text
                .occurrences(qualifier, mention.text.line_at(before.len()));
            if written.any(|at| at + qualifier.len() == before.len()) {
                return Ok(true);
            }
        }
        let definitions = optional(self.definitions_of(mention).await)?;
        for definition in &definitions {
            let declared = self
                .declarations(&self.root.path().join(&definition.file), name)
                .await?;
            if declared.iter().any(|anchor| anchor.is_among(&definitions)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Keeps one anchor for each symbol: an import, an overload, a prototype or
    /// another mention gives way to the definition.
    async fn distinct(&self, anchors: Vec<Anchor>) -> Result<Vec<Anchor>> {
        if !(2..=MAX_EXAMINED).contains(&anchors.len()) {
            return Ok(anchors);
        }
        let mut meanings = Vec::new();
        for anchor in anchors {
            let definitions = optional(self.definitions_of(&anchor).await)?;
            meanings.push((anchor, definitions));
        }
        // A mention that leads nowhere stands in a comment or a string.
        if meanings
            .iter()
            .any(|(_, definitions)| !definitions.is_empty())
        {
            meanings.retain(|(anchor, definitions)| {
                anchor.declared.is_some() || !definitions.is_empty()
            });
        }
        meanings.sort_by_key(|(anchor, definitions)| !anchor.is_among(definitions));
        let mut kept: Vec<(Anchor, Vec<Location>)> = Vec::new();
        for (anchor, definitions) in meanings {
            let same = |(other, others): &(Anchor, Vec<Location>)| match (
                &anchor.declared,
                &other.declared,
            ) {
                (Some(a), Some(b)) => {
                    a.path == b.path && (other.is_among(&definitions) || anchor.is_among(others))
                }
                _ => definitions
                    .iter()
                    .any(|definition| others.contains(definition)),
            };
            if !kept.iter().any(same) {
                kept.push((anchor, definitions));
            }
        }
        Ok(kept.into_iter().map(|(anchor, _)| anchor).collect())
    }
}

/// For a list that only refines an answer: empty if the server cannot give it.
pub(super) fn optional<T>(list: Result<Vec<T>>) -> Result<Vec<T>> {
    match list {
        Err(WorkspaceError::Unsupported { .. }) => Ok(Vec::new()),
        list => list,
    }
}
