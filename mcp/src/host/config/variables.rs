//! The `${…}` references that editors allow in a server's settings.

use std::collections::BTreeMap;
use std::path::{MAIN_SEPARATOR_STR, Path};

/// What references resolve to.
pub(super) struct Variables<'a> {
    pub(super) environment: &'a dyn Fn(&str) -> Option<String>,
    pub(super) inputs: &'a BTreeMap<String, String>,
    pub(super) workspace: &'a Path,
}

impl Variables<'_> {
    /// Replaces each reference in `text`, once: a value is never searched for
    /// further references. A bare `${NAME}` that `deferred` accepts is left
    /// for the server itself to expand.
    pub(super) fn expand(
        &self,
        mut text: &str,
        deferred: &dyn Fn(&str) -> bool,
    ) -> Result<String, String> {
        let mut expanded = String::with_capacity(text.len());
        while let Some((before, rest)) = text.split_once("${")
            && let Some((reference, after)) = rest.split_once('}')
        {
            expanded.push_str(before);
            let value = match deferred(reference) {
                true => None,
                false => self.resolve(reference)?,
            };
            match value {
                Some(value) => expanded.push_str(&value),
                None => expanded.extend(["${", reference, "}"]),
            }
            text = after;
        }
        expanded.push_str(text);
        Ok(expanded)
    }

    /// `None` for text that is no reference of ours, such as a shell's `${1}`.
    fn resolve(&self, reference: &str) -> Result<Option<String>, String> {
        let path = |path: &Path| path.to_string_lossy().into_owned();
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        let value = match name.split_once(':') {
            Some(("env", name)) => self.environment(name, default)?,
            Some(("input", id)) => self
                .inputs
                .get(id)
                .cloned()
                .ok_or_else(|| format!("no value was given for the input {id:?}"))?,
            Some(("command" | "config" | "workspaceFolder", _)) => {
                return Err(format!("only the editor can resolve {name:?}"));
            }
            Some(_) => return Ok(None),
            None => match name {
                "workspaceFolder" | "workspaceRoot" => path(self.workspace),
                "workspaceFolderBasename" => {
                    path(self.workspace.file_name().unwrap_or_default().as_ref())
                }
                "userHome" => path(&std::env::home_dir().ok_or("the home folder is unknown")?),
                "pathSeparator" | "/" => MAIN_SEPARATOR_STR.to_owned(),
                _ if is_variable_name(name) => self.environment(name, default)?,
                _ => return Ok(None),
            },
        };
        Ok(Some(value))
    }

    fn environment(&self, name: &str, default: Option<&str>) -> Result<String, String> {
        match ((self.environment)(name), default) {
            (Some(value), Some(default)) if value.is_empty() => Ok(default.to_owned()),
            (Some(value), _) => Ok(value),
            (None, Some(default)) => Ok(default.to_owned()),
            (None, None) => Err(format!("the environment variable {name:?} is not set")),
        }
    }
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
