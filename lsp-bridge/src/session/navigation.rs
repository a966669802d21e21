//! The questions that are asked at an identifier.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use gen_lsp_types as lsp;
use serde_json::{Value, json};

use super::locate::optional;
use super::{Anchor, Session, about};
use crate::answer::{Call, Calls, Completion, Definition, Location, References, words};
use crate::client::items;
use crate::error::{Result, WorkspaceError};
use crate::root;

impl Session {
    pub(crate) async fn definition(&self, anchor: &Anchor) -> Result<Vec<Definition>> {
        let mut places = self.definitions_of(anchor).await?;
        // At a declaration, servers answer with its counterpart, if it has one.
        places.extend(anchor.declared.iter().map(|symbol| symbol.location.clone()));
        let mut definitions = Vec::new();
        for location in sorted(places) {
            let file = self.root.path().join(&location.file);
            let Some(text) = self.text(&file) else {
                continue;
            };
            let outline = if self.config.serves(&file) {
                optional(self.outline(&file).await)?
            } else {
                Vec::new()
            };
            let symbol = outline
                .into_iter()
                .find(|symbol| location.span.contains(&symbol.location.span.start));
            let lines = symbol.map_or(
                location.line..=text.line_of(location.span.end) as u32 + 1,
                |symbol| symbol.lines,
            );
            let body = lines
                .clone()
                .filter_map(|line| text.line(line as usize - 1))
                .map(|span| &text.body()[span]);
            definitions.push(Definition {
                location,
                first_line: *lines.start(),
                body: body.collect::<Vec<_>>().join("\n"),
            });
        }
        Ok(definitions)
    }

    pub(super) async fn definitions_of(&self, anchor: &Anchor) -> Result<Vec<Location>> {
        self.places("textDocument/definition", self.at(anchor))
            .await
    }

    pub(crate) async fn implementations(&self, anchor: &Anchor) -> Result<Vec<Location>> {
        self.places("textDocument/implementation", self.at(anchor))
            .await
    }

    pub(crate) async fn references(&self, anchor: &Anchor) -> Result<References> {
        // Without declarations, some servers leave out imports as well.
        let mut params = self.at(anchor);
        params["context"] = json!({ "includeDeclaration": true });
        let places = self.places("textDocument/references", params).await?;
        if places.is_empty() {
            self.doubt("did not find even the declaration, so it may not know this symbol");
        }
        let mut declared = optional(self.definitions_of(anchor).await)?;
        declared.extend(anchor.declared.iter().map(|symbol| symbol.location.clone()));
        let (declarations, uses) = places
            .into_iter()
            .partition(|place| declared.iter().any(|other| other.key() == place.key()));
        Ok(References { declarations, uses })
    }

    pub(crate) async fn hover(&self, anchor: &Anchor) -> Result<String> {
        let hover: Value = self
            .ask("textDocument/hover", self.at(anchor))
            .await?
            .unwrap_or_default();
        let contents = &hover["contents"];
        let parts = items(contents)
            .chain([contents])
            .filter_map(|part| part.as_str().or(part["value"].as_str()));
        Ok(parts.collect::<Vec<_>>().join("\n\n").trim().into())
    }

    pub(crate) async fn calls(&self, anchor: &Anchor) -> Result<Calls> {
        const PREPARE: &str = "textDocument/prepareCallHierarchy";
        let functions: Vec<Value> = self.list(PREPARE, self.at(anchor)).await?;
        if functions.is_empty() {
            return Err(self.failed(PREPARE, "it knows no function here"));
        }
        let mut calls = Calls::default();
        for function in functions {
            let params = json!({ "item": function });
            for call in self
                .list::<lsp::CallHierarchyIncomingCall>(
                    "callHierarchy/incomingCalls",
                    params.clone(),
                )
                .await?
            {
                calls
                    .callers
                    .extend(self.calls_at(&call.from, call.from_ranges));
            }
            match self
                .list::<lsp::CallHierarchyOutgoingCall>("callHierarchy/outgoingCalls", params)
                .await
            {
                Ok(callees) => calls.callees.extend(
                    callees
                        .iter()
                        .flat_map(|call| self.calls_at(&call.to, vec![call.to.selection_range])),
                ),
                Err(WorkspaceError::Unsupported { .. }) => self.doubt("lists callers only"),
                Err(error) => return Err(error),
            }
        }
        for list in [&mut calls.callers, &mut calls.callees] {
            list.sort_by(|a, b| a.location.key().cmp(&b.location.key()));
            list.dedup();
        }
        Ok(calls)
    }

    pub(crate) async fn completion(
        &self,
        file: &Path,
        line: u32,
        after: &str,
    ) -> Result<Vec<Completion>> {
        let text = self.open(file).await?;
        let span = self.line_span(file, &text, line)?;
        let missing = || {
            WorkspaceError::invalid(format!(
                "line {line} of {} has no `{after}`",
                self.root.relative(file).display()
            ))
        };
        let offset = span.start + text.body()[span].rfind(after).ok_or_else(missing)? + after.len();
        let mut params = about(file);
        params["position"] = json!(text.position(offset, self.client.encoding()));
        let mut items = match self.ask("textDocument/completion", params).await? {
            Some(lsp::CompletionResponse::CompletionItemList(items)) => items,
            Some(lsp::CompletionResponse::CompletionList(list)) => {
                if list.is_incomplete {
                    self.doubt("may offer more once more is typed");
                }
                list.items
            }
            None => Vec::new(),
        };
        items.sort_by_cached_key(|item| {
            item.sort_text.clone().unwrap_or_else(|| item.label.clone())
        });
        let completion = |item: lsp::CompletionItem| {
            let text = item.text_edit.map(|edit| match edit {
                lsp::CompletionItemTextEdit::TextEdit(edit) => edit.new_text,
                lsp::CompletionItemTextEdit::InsertReplaceEdit(edit) => edit.new_text,
            });
            let text = text
                .or(item.insert_text)
                .unwrap_or_else(|| item.label.clone());
            Completion {
                label: item.label,
                text,
                kind: item.kind.map(words),
                detail: item.detail,
            }
        };
        Ok(items.into_iter().map(completion).collect())
    }

    fn calls_at(&self, function: &lsp::CallHierarchyItem, ranges: Vec<lsp::Range>) -> Vec<Call> {
        let locations = root::file_of(&function.uri)
            .map(|file| self.locations(&file, ranges))
            .unwrap_or_default();
        locations
            .into_iter()
            .map(|location| Call {
                name: function.name.clone(),
                location,
            })
            .collect()
    }

    /// Asks for locations, in any of the protocol's three forms.
    async fn places(&self, method: &str, params: Value) -> Result<Vec<Location>> {
        loop {
            let found: Vec<_> = match self.ask(method, params.clone()).await? {
                Some(lsp::DefinitionResponse::Definition(lsp::Definition::Location(one))) => {
                    vec![(one.uri, one.range)]
                }
                Some(lsp::DefinitionResponse::Definition(lsp::Definition::LocationList(list))) => {
                    list.into_iter()
                        .map(|location| (location.uri, location.range))
                        .collect()
                }
                Some(lsp::DefinitionResponse::DefinitionLinkList(links)) => links
                    .into_iter()
                    .map(|link| (link.target_uri, link.target_selection_range))
                    .collect(),
                None => Vec::new(),
            };
            let (mut files, mut resolved) = (BTreeMap::<PathBuf, Vec<_>>::new(), HashMap::new());
            for (uri, range) in found {
                if let Some(file) = resolved
                    .entry(uri)
                    .or_insert_with_key(|uri| self.source_file(uri))
                {
                    files.entry(file.clone()).or_default().push(range);
                }
            }
            let is_irregular =
                |file: &&PathBuf| self.text(file).is_some_and(|text| text.is_irregular());
            let irregular: Vec<_> = files.keys().filter(is_irregular).cloned().collect();
            if !self.open_more(irregular).await? {
                return Ok(sorted(
                    files
                        .into_iter()
                        .flat_map(|(file, ranges)| self.locations(&file, ranges))
                        .collect(),
                ));
            }
        }
    }

    fn source_file(&self, uri: &lsp::Uri) -> Option<PathBuf> {
        if root::path_of(uri).is_none() {
            self.doubt(format!("also points to {uri}, which is not a file"));
        }
        root::file_of(uri)
    }

    fn locations(&self, file: &Path, ranges: Vec<lsp::Range>) -> Vec<Location> {
        let Some(text) = self.text(file) else {
            return Vec::new();
        };
        let location = |range| {
            Location::new(
                self.root.relative(file),
                &text,
                text.span(range, self.client.encoding()),
            )
        };
        ranges.into_iter().map(location).collect()
    }
}

fn sorted(mut locations: Vec<Location>) -> Vec<Location> {
    locations.sort_by(|a, b| a.key().cmp(&b.key()));
    locations.dedup_by(|a, b| a.key() == b.key());
    locations
}
