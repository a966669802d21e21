//! Things to offer, gathered before they are mounted.

use std::fmt;

use super::shelf::Listed;
use super::{PromptDef, ResourceDef, TemplateDef, ToolDef};
use crate::types::Skill;

/// Tools, prompts and resources that are mounted together, as a library hands them to its user.
///
/// ```
/// # use tieline_mcp::{Group, Server};
/// fn clock() -> Group {
///     Group::new().tool("now", "Tells the time", async || "12:00")
/// }
///
/// let server = Server::new("home", "1.0.0").mount(clock().prefix("clock_"));
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Group(pub(super) Vec<Entry>);

pub(super) enum Entry {
    Tool(Box<ToolDef>),
    Prompt(Box<PromptDef>),
    Resource(Box<ResourceDef>),
    Template(Box<TemplateDef>),
    #[cfg_attr(not(feature = "skills"), expect(dead_code))]
    Skill(Box<Skill>),
}

impl Group {
    /// An empty group.
    pub fn new() -> Self {
        Self::default()
    }

    registration_methods!();

    /// Adds a definition, or another group.
    pub fn mount(mut self, more: impl Into<Self>) -> Self {
        self.0.extend(more.into().0);
        self
    }

    /// Puts `prefix` before the name of each tool and prompt added so far.
    pub fn prefix(self, prefix: &str) -> Self {
        let entries = self.0.into_iter().map(|entry| match entry {
            Entry::Tool(mut def) => {
                def.tool.name.insert_str(0, prefix);
                Entry::Tool(def)
            }
            Entry::Prompt(def) => Entry::Prompt(Box::new((*def).describe(|mut prompt| {
                prompt.name.insert_str(0, prefix);
                prompt
            }))),
            other => other,
        });
        Self(entries.collect())
    }
}

impl Entry {
    /// Completes the definition, or says what is wrong with it.
    pub(super) fn finish(&mut self) -> Result<(), String> {
        let finished = match self {
            Self::Tool(def) => def.finish(),
            Self::Prompt(def) => def.finish(),
            Self::Resource(def) => def.finish(),
            Self::Template(def) => def.finish(),
            Self::Skill(_) => Ok(()),
        };
        finished.map_err(|fault| format!("{self:?}: {fault}"))
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tool(def) => def.fmt(f),
            Self::Prompt(def) => def.fmt(f),
            Self::Resource(def) => def.fmt(f),
            Self::Template(def) => def.fmt(f),
            Self::Skill(skill) => write!(f, "skill `{}`", skill.uri),
        }
    }
}

macro_rules! definitions {
    ($($variant:ident($def:ty) = $kind:literal),*) => {$(
        impl From<$def> for Group {
            fn from(def: $def) -> Self {
                Self(vec![Entry::$variant(Box::new(def))])
            }
        }

        impl fmt::Debug for $def {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{} `{}`", $kind, self.key())
            }
        }
    )*};
}

definitions!(
    Tool(ToolDef) = "tool",
    Prompt(PromptDef) = "prompt",
    Resource(ResourceDef) = "resource",
    Template(TemplateDef) = "template"
);
