//! What a server offers, which may change while it serves.

/// The short forms of `mount`, for a server and for a group.
macro_rules! registration_methods {
    () => {
        registration_methods! {
            /// Adds a tool, whose schemas follow from the types of `function`.
            tool(name, description) -> ToolDef, CallToolResult;
            /// Adds a prompt, whose arguments are the fields of `function`'s struct.
            prompt(name, description) -> PromptDef, GetPromptResult;
            /// Adds a resource, whose contents `function` gives at each read.
            resource(uri, name) -> ResourceDef, ReadResourceResult, Arguments = $crate::server::NoArguments;
            /// Adds the resources that fit a URI template, whose variables are
            /// the fields of `function`'s struct.
            template(uri_template, name) -> TemplateDef, ReadResourceResult;
        }
    };
    ($(
        $(#[$doc:meta])*
        $method:ident($first:ident, $second:ident) -> $def:ident, $result:ident $(, Arguments = $arguments:ty)?;
    )+) => {$(
        $(#[$doc])*
        #[doc = concat!("\n\n[`", stringify!($def), "`](crate::", stringify!($def), ") has more options.")]
        #[track_caller]
        pub fn $method<F, Shape, Kind>(
            self,
            $first: impl Into<String>,
            $second: impl Into<String>,
            function: F,
        ) -> Self
        where
            F: $crate::server::Function<Shape $(, Arguments = $arguments)?>,
            F::Output: $crate::server::IntoOutput<$crate::types::$result, Kind>,
        {
            self.mount($crate::server::$def::new($first, $second, function))
        }
    )+};
}

mod complete;
mod group;
mod prompt;
mod resource;
mod shelf;

#[cfg(feature = "skills")]
mod skill;
mod template;
mod tool;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use serde_json::json;
use tieline_jsonrpc::{Error, Result};

pub use self::complete::Typed;
use self::group::Entry;
pub use self::group::Group;
pub use self::prompt::PromptDef;
pub use self::resource::{ResourceDef, TemplateDef};
pub(super) use self::shelf::{Listed, Shelf};

#[cfg(feature = "skills")]
pub use self::skill::SkillDef;
pub use self::tool::ToolDef;
use super::changes::{Change, Hub, Origin};
use crate::types::{
    APPS_EXTENSION, ListSkillsResult, SKILLS_EXTENSION, ServerCapabilities, Skill, SkillFile,
    SkillFiles,
};

#[derive(Clone, Default)]
pub(super) struct Shelves {
    pub(super) tools: Shelf<ToolDef>,
    pub(super) prompts: Shelf<PromptDef>,
    pub(super) resources: Shelf<ResourceDef>,
    pub(super) templates: Shelf<TemplateDef>,
    pub(super) skills: Shelf<Skill>,
    /// Follows from what has ever been added, so a client is never left with a stale promise.
    pub(super) capabilities: ServerCapabilities,
    /// Whether anyone holds the means to change all this while it is served.
    pub(super) is_live: bool,
}

impl Shelves {
    /// Adds what is on the shelves to `all`.
    pub(super) fn declare(&self, all: &mut ServerCapabilities) {
        let (own, is_live) = (&self.capabilities, self.is_live);
        let changes = is_live.then_some(true);
        for (all, own) in [
            (&mut all.tools, &own.tools),
            (&mut all.prompts, &own.prompts),
        ] {
            if own.is_some() || is_live {
                let list = all.get_or_insert_default();
                list.list_changed = changes.or(list.list_changed);
            }
        }
        if own.resources.is_some() || is_live {
            let resources = all.resources.get_or_insert_default();
            resources.list_changed = changes.or(resources.list_changed);
            resources.subscribe = changes.or(resources.subscribe);
        }
        if own.completions.is_some() {
            all.completions.get_or_insert_default();
        }
        for (id, settings) in own.extensions.iter().flatten() {
            all.extensions
                .get_or_insert_default()
                .insert(id.clone(), settings.clone());
        }
    }

    fn contains(&self, entry: &Entry) -> bool {
        match entry {
            Entry::Tool(def) => self.tools.get(def.key()).is_some(),
            Entry::Prompt(def) => self.prompts.get(def.key()).is_some(),
            Entry::Resource(def) => self.resources.get(def.key()).is_some(),
            Entry::Template(def) => self.templates.get(def.key()).is_some(),
            Entry::Skill(skill) => self.skills.get(skill.key()).is_some(),
        }
    }

    fn insert(&mut self, entry: Entry) -> Change {
        let declared = &mut self.capabilities;
        let mut extend = |id: &str, settings| {
            declared
                .extensions
                .get_or_insert_default()
                .insert(id.to_owned(), settings);
        };
        let mut completes = false;
        let change = match entry {
            Entry::Tool(def) => {
                #[cfg(feature = "store")]
                if def.task.is_some() {
                    extend(crate::types::TASKS_EXTENSION, json!({}));
                }
                self.tools.insert(*def);
                Change::Tools
            }
            Entry::Prompt(def) => {
                completes = def
                    .function
                    .input()
                    .is_ok_and(|it| def.completers.exist(it));
                self.prompts.insert(*def);
                Change::Prompts
            }
            Entry::Resource(def) => {
                if def.is_app() {
                    extend(APPS_EXTENSION, json!({}));
                }
                self.resources.insert(*def);
                Change::Resources
            }
            Entry::Template(def) => {
                completes = def
                    .source
                    .function
                    .input()
                    .is_ok_and(|it| def.completers.exist(it));
                self.templates.insert(*def);
                Change::Resources
            }
            Entry::Skill(skill) => {
                extend(SKILLS_EXTENSION, json!({ "directoryRead": true }));
                let kept = files(&skill);
                let earlier = self.skills.get(skill.key()).map_or(&[][..], |it| files(it));
                for dropped in earlier
                    .iter()
                    .filter(|old| kept.iter().all(|new| new.uri != old.uri))
                {
                    self.resources.remove(&dropped.uri);
                }
                self.skills.insert(*skill);
                Change::Resources
            }
        };
        match change {
            Change::Tools => _ = declared.tools.get_or_insert_default(),
            Change::Prompts => _ = declared.prompts.get_or_insert_default(),
            _ => _ = declared.resources.get_or_insert_default(),
        }
        if completes {
            declared.completions.get_or_insert_default();
        }
        change
    }
}

fn files(skill: &Skill) -> &[SkillFile] {
    match &skill.resources {
        SkillFiles::Listed(files) => files,
        SkillFiles::Dynamic => &[],
    }
}

impl Listed for Skill {
    type Page = ListSkillsResult;

    fn key(&self) -> &str {
        &self.uri
    }

    fn describe(&self) -> Self {
        self.clone()
    }
}

/// A server's own catalog. Cloning it makes another, which no [`Live`] reaches.
pub(super) struct Catalog(pub(super) Live);

impl Catalog {
    pub(super) fn new(shelves: Shelves) -> Self {
        Self(Live {
            shelves: Arc::new(RwLock::new(shelves)),
            hub: Arc::default(),
        })
    }

    pub(super) fn read(&self) -> RwLockReadGuard<'_, Shelves> {
        self.0
            .shelves
            .read()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn hub(&self) -> &Arc<Hub> {
        &self.0.hub
    }

    pub(super) fn go_live(&self) -> Live {
        self.0.write().is_live = true;
        self.0.clone()
    }

    /// Adds entries whose names are all new.
    pub(super) fn mount(&self, group: Group) -> Result<(), String> {
        let mut shelves = self.0.write();
        for mut entry in group.0 {
            entry.finish()?;
            if shelves.contains(&entry) {
                return Err(format!("{entry:?} is added twice"));
            }
            shelves.insert(entry);
        }
        Ok(())
    }

    /// Drops the encoded lists, which quote the server's settings.
    pub(super) fn forget_pages(&self) {
        let mut shelves = self.0.write();
        shelves.tools.forget_pages();
        shelves.prompts.forget_pages();
        shelves.resources.forget_pages();
        shelves.templates.forget_pages();
        shelves.skills.forget_pages();
    }
}

impl Clone for Catalog {
    fn clone(&self) -> Self {
        Self::new(Shelves {
            is_live: false,
            ..self.read().clone()
        })
    }
}

/// Changes what a server offers while it serves, and tells the clients that listen.
///
/// With a shared store, the clients of every replica are told. What is added
/// or removed is so in this process alone.
#[derive(Clone)]
pub struct Live {
    shelves: Arc<RwLock<Shelves>>,
    hub: Arc<Hub>,
}

impl Live {
    /// Adds a definition or a group, in place of whatever has the same name.
    /// If one is unsound, none is added.
    pub fn add(&self, more: impl Into<Group>) -> Result<()> {
        let Group(mut entries) = more.into();
        entries
            .iter_mut()
            .try_for_each(Entry::finish)
            .map_err(Error::internal)?;
        let mut shelves = self.write();
        let changes: BTreeSet<_> = entries
            .into_iter()
            .map(|entry| shelves.insert(entry))
            .collect();
        drop(shelves);
        changes.into_iter().for_each(|change| self.announce(change));
        Ok(())
    }

    /// Removes a tool, and says whether there was one. Its running calls go on.
    pub fn remove_tool(&self, name: &str) -> bool {
        self.remove(Change::Tools, |shelves| {
            shelves.tools.remove(name).is_some()
        })
    }

    /// Removes a prompt, and says whether there was one.
    pub fn remove_prompt(&self, name: &str) -> bool {
        self.remove(Change::Prompts, |shelves| {
            shelves.prompts.remove(name).is_some()
        })
    }

    /// Removes a resource or a template, and says whether there was one. A
    /// skill's `SKILL.md` takes the whole skill with it.
    pub fn remove_resource(&self, uri: &str) -> bool {
        self.remove(Change::Resources, |shelves| {
            let skill = shelves.skills.remove(uri);
            for file in skill.iter().flat_map(|it| files(it)) {
                shelves.resources.remove(&file.uri);
            }
            skill.is_some()
                || shelves.resources.remove(uri).is_some()
                || shelves.templates.remove(uri).is_some()
        })
    }

    /// Tells the clients that watch `uri`, or a resource above it, that it has changed.
    pub fn resource_updated(&self, uri: impl Into<String>) {
        self.announce(Change::Resource(uri.into()));
    }

    /// Tells clients of a change that was made elsewhere, such as behind a [`Handler`](super::Handler).
    pub fn announce(&self, change: Change) {
        self.hub.announce(change, Origin::Here);
    }

    fn remove(&self, change: Change, remove: impl FnOnce(&mut Shelves) -> bool) -> bool {
        let removed = remove(&mut self.write());
        if removed {
            self.announce(change);
        }
        removed
    }

    fn write(&self) -> RwLockWriteGuard<'_, Shelves> {
        self.shelves.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Live {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Live").finish_non_exhaustive()
    }
}
