//! Outlines and symbol searches.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gen_lsp_types as lsp;
use serde_json::{Value, json};

use super::{Session, about, is_empty};
use crate::answer::{Location, Symbol, words};
use crate::error::Result;
use crate::name;
use crate::root;
use crate::text::Text;

pub(super) const OUTLINE: &str = "textDocument/documentSymbol";

/// A symbol as a server describes it.
struct Described<'a> {
    name: &'a str,
    container: &'a str,
    kind: lsp::SymbolKind,
    depth: usize,
    range: lsp::Range,
    /// The name stands somewhere in this.
    selection: lsp::Range,
}

impl<'a> Described<'a> {
    fn flat(symbol: &'a lsp::BaseSymbolInformation, range: lsp::Range) -> Self {
        // Some servers give a package's path as the container.
        let container = symbol
            .container_name
            .as_deref()
            .filter(|name| !name.contains('/'))
            .unwrap_or_default();
        Self {
            name: &symbol.name,
            container,
            kind: symbol.kind,
            depth: 0,
            range,
            selection: range,
        }
    }
}

impl Session {
    /// The symbols of a file, each followed by those inside it.
    pub(crate) async fn outline(&self, file: &Path) -> Result<Vec<Symbol>> {
        let text = self.open(file).await?;
        let had_symbols = self
            .documents
            .lock()
            .open
            .get(file)
            .is_some_and(|document| document.had_symbols);
        let outline = self.raw_outline(file).await?;
        if is_empty(&outline) && self.probe().await? && had_symbols {
            self.doubt("no longer finds symbols in a file that has not changed");
        }
        let mut symbols = Vec::new();
        match self.decode(OUTLINE, outline)? {
            Some(lsp::DocumentSymbolResponse::DocumentSymbolList(tree)) => {
                self.flatten(file, &text, &tree, ("", 0), &mut symbols)
            }
            Some(lsp::DocumentSymbolResponse::SymbolInformationList(list)) => {
                let described = list.iter().map(|symbol| {
                    Described::flat(&symbol.base_symbol_information, symbol.location.range)
                });
                symbols.extend(described.map(|described| self.symbol(file, &text, described)));
                symbols.sort_by_key(|symbol| symbol.location.span.start);
            }
            None => {}
        }
        Ok(symbols)
    }

    pub(super) async fn raw_outline(&self, file: &Path) -> Result<Value> {
        let outline = self.request(OUTLINE, about(file)).await?;
        if let Some(document) = self.documents.lock().open.get_mut(file) {
            document.had_symbols |= !is_empty(&outline);
        }
        Ok(outline)
    }

    /// The project's symbols that the server matches to `query`.
    pub(crate) async fn search(&self, query: &str) -> Result<Vec<Symbol>> {
        let mut symbols = Vec::new();
        for (file, hits) in self.hits(query, |_| true).await? {
            let Some(text) = self.text(&file) else {
                continue;
            };
            for hit in &hits {
                let range = match &hit.location {
                    lsp::WorkspaceSymbolLocation::Location(location) => location.range,
                    lsp::WorkspaceSymbolLocation::LocationUriOnly(_) => lsp::Range {
                        start: lsp::Position::default(),
                        end: lsp::Position {
                            line: u32::MAX,
                            character: 0,
                        },
                    },
                };
                symbols.push(self.symbol(
                    &file,
                    &text,
                    Described::flat(&hit.base_symbol_information, range),
                ));
            }
        }
        Ok(symbols)
    }

    /// The results of one `workspace/symbol` request whose name is `wanted`, by file inside the root.
    pub(super) async fn hits(
        &self,
        query: &str,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<BTreeMap<PathBuf, Vec<lsp::WorkspaceSymbol>>> {
        const METHOD: &str = "workspace/symbol";
        let answer = self.request(METHOD, json!({ "query": query })).await?;
        if is_empty(&answer) && !self.probe().await? {
            self.doubt("has not found a symbol in any file yet");
        }
        let hits = self
            .decode::<Option<Vec<lsp::WorkspaceSymbol>>>(METHOD, answer)?
            .unwrap_or_default();
        if self.config.search_limit == Some(hits.len()) {
            self.doubt(format!(
                "stops a search at {} symbols; give a longer name or a file",
                hits.len()
            ));
        }
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for hit in hits
            .into_iter()
            .filter(|hit| wanted(&hit.base_symbol_information.name))
        {
            let uri = match &hit.location {
                lsp::WorkspaceSymbolLocation::Location(location) => &location.uri,
                lsp::WorkspaceSymbolLocation::LocationUriOnly(location) => &location.uri,
            };
            if let Some(file) = root::file_of(uri).filter(|file| self.root.contains(file)) {
                files.entry(file).or_default().push(hit);
            }
        }
        Ok(files)
    }

    fn flatten(
        &self,
        file: &Path,
        text: &Text,
        tree: &[lsp::DocumentSymbol],
        (container, depth): (&str, usize),
        out: &mut Vec<Symbol>,
    ) {
        let mut tree: Vec<_> = tree.iter().collect();
        tree.sort_by_key(|node| (node.range.start.line, node.range.start.character));
        for node in tree {
            let (range, selection) = (node.range, node.selection_range);
            let symbol = self.symbol(
                file,
                text,
                Described {
                    name: &node.name,
                    container,
                    kind: node.kind,
                    depth,
                    range,
                    selection,
                },
            );
            let path = symbol.path.clone();
            out.push(symbol);
            self.flatten(
                file,
                text,
                node.children.as_deref().unwrap_or_default(),
                (&path, depth + 1),
                out,
            );
        }
    }

    fn symbol(&self, file: &Path, text: &Text, described: Described<'_>) -> Symbol {
        let encoding = self.client.encoding();
        let path = name::join(described.container, described.name);
        let own = path.rsplit("::").next().unwrap_or_default();
        let selection = text.span(described.selection, encoding);
        let span = text
            .occurrences(own, selection.clone())
            .next()
            .map_or(selection, |at| at..at + own.len());
        let whole = text.span(described.range, encoding);
        let line = |offset| text.line_of(offset) as u32 + 1;
        Symbol {
            name: described.name.into(),
            kind: words(described.kind),
            depth: described.depth,
            location: Location::new(self.root.relative(file), text, span),
            lines: line(whole.start)..=line(whole.end.saturating_sub(1).max(whole.start)),
            path,
        }
    }
}
