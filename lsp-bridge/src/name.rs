//! Symbol paths, as callers write them and as servers spell them.

use std::path::{Path, PathBuf};

use crate::error::{Result, WorkspaceError};

/// Names a symbol without counting columns.
///
/// The symbol is a name or a path (`Type::method`, `module.function`). A file
/// narrows the search. With a line as well, the name is looked up where it
/// stands on that line, declared or used; `name#2` is its second occurrence.
///
/// ```
/// use tieline_lsp_bridge::Target;
///
/// let anywhere = Target::new("Session::send");
/// let local = Target::new("count").file("src/main.rs").line(12);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub(crate) symbol: String,
    pub(crate) file: Option<PathBuf>,
    pub(crate) line: Option<u32>,
}

impl Target {
    /// The symbol of this name or path, anywhere in the project.
    pub fn new(symbol: impl Into<String>) -> Self {
        Self {
            symbol: symbol.into(),
            file: None,
            line: None,
        }
    }

    /// Looks only in this file.
    #[must_use]
    pub fn file(mut self, file: impl Into<PathBuf>) -> Self {
        self.file = Some(file.into());
        self
    }

    /// Looks only on this line of the file, counted from 1.
    #[must_use]
    pub fn line(mut self, line: u32) -> Self {
        self.line = Some(line);
        self
    }
}

impl From<&str> for Target {
    fn from(symbol: &str) -> Self {
        Self::new(symbol)
    }
}

/// A parsed [`Target::symbol`].
#[derive(Debug)]
pub(crate) struct NamePath {
    pub(crate) qualifiers: Vec<String>,
    pub(crate) name: String,
    /// Which occurrence on a line is meant, counted from 1.
    pub(crate) occurrence: Option<usize>,
}

impl NamePath {
    pub(crate) fn parse(symbol: &str) -> Result<Self> {
        let numbered = symbol
            .rsplit_once('#')
            .and_then(|(path, n)| Some((path, Some(n.parse().ok()?))));
        let (path, occurrence) = numbered.unwrap_or((symbol, None));
        let mut qualifiers = segments(path.strip_prefix("crate::").unwrap_or(path));
        let name = qualifiers
            .pop()
            .ok_or_else(|| WorkspaceError::invalid("the symbol has no name"))?;
        Ok(Self {
            qualifiers,
            name,
            occurrence,
        })
    }

    /// Whether this names the symbol at `path` in `file`. Qualifiers may go on
    /// past the symbol's containers, to name its module or folder.
    pub(crate) fn matches(&self, path: &str, file: &Path) -> bool {
        let mut containers: Vec<&str> = path.split("::").collect();
        if containers.pop() != Some(&self.name) {
            return false;
        }
        let module = file.with_extension("");
        [&*module, module.parent().unwrap_or(&module)]
            .into_iter()
            .any(|module| {
                let mut outward = module
                    .iter()
                    .filter_map(|part| part.to_str())
                    .chain(containers.iter().copied())
                    .rev();
                self.qualifiers
                    .iter()
                    .rev()
                    .all(|qualifier| outward.next() == Some(qualifier))
            })
    }
}

/// Whether this is a Rust `impl` block, which encloses symbols but is none itself.
pub(crate) fn is_impl(name: &str) -> bool {
    name.starts_with("impl ") || name.starts_with("impl<")
}

/// Splits a name into plain identifiers, without generics, parameters or receivers' marks.
pub(crate) fn segments(name: &str) -> Vec<String> {
    let (mut plain, mut depth, mut previous) = (String::new(), 0usize, ' ');
    for c in name.chars() {
        match c {
            // Go spells a method `(*Type).Method`.
            '(' if previous == ' ' && plain.is_empty() => {}
            '<' | '[' | '(' => depth += 1,
            '>' if previous == '-' => {}
            '>' | ']' | ')' => depth = depth.saturating_sub(1),
            '*' | '&' => {}
            _ if depth == 0 => plain.push(c),
            _ => {}
        }
        previous = c;
    }
    let plain = if is_impl(name) {
        plain.split_whitespace().next_back().unwrap_or_default()
    } else {
        &plain
    };
    plain
        .split([':', '.', '/'])
        .map(str::trim)
        .filter(|part| !part.is_empty())
        .map(String::from)
        .collect()
}

/// The path of a symbol inside the one at `container`.
pub(crate) fn join(container: &str, name: &str) -> String {
    [segments(container), segments(name)].concat().join("::")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_spellings_become_one_path() {
        for (container, name) in [
            ("impl Cache", "get"),
            ("impl<T: Fn() -> u8> Read<T> for &'a mut Cache<T>", "get"),
            ("", "(*Cache[K, V]).get"),
            ("", "Cache::get"),
            ("Cache<K>", "get(int, a.B)"),
        ] {
            assert_eq!(join(container, name), "Cache::get", "{container} {name}");
        }
    }

    #[test]
    fn qualifiers_name_containers_then_modules() {
        let matches = |symbol| {
            NamePath::parse(symbol)
                .unwrap()
                .matches("Cache::get", Path::new("app/store/lru.py"))
        };
        for symbol in [
            "get",
            "get()",
            "Cache.get",
            "Cache/get",
            "crate::lru::Cache::get",
            "app.store.Cache.get",
        ] {
            assert!(matches(symbol), "{symbol}");
        }
        for symbol in ["Cache", "Get", "Other.get", "lru.get", "app.Cache.get"] {
            assert!(!matches(symbol), "{symbol}");
        }
    }

    #[test]
    fn a_number_picks_an_occurrence() {
        let path = NamePath::parse("this.#size#2").unwrap();
        assert_eq!((&*path.name, path.occurrence), ("#size", Some(2)));
        assert!(NamePath::parse(" :: ").is_err());
    }
}
