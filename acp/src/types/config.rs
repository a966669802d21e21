//! Modes, config options and slash commands.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use tieline_jsonrpc::open_enum;
use tieline_jsonrpc::wire::{lenient, lenient_items};

message! {
    /// The modes of a session.
    pub struct Modes {
        /// The one in force.
        current_mode_id: String,
        /// All of them.
        #[serde(deserialize_with = "lenient_items::<_, Mode, _>")]
        available_modes: Vec<Mode>,
    }
}

message! {
    /// A way of working, such as asking before every edit.
    pub struct Mode {
        /// Its id.
        id: String,
        /// Its label.
        name: String,
    }
    optional {
        /// What it means.
        #[serde(deserialize_with = "lenient")]
        description: String,
    }
}

message! {
    /// Switches a session's mode.
    pub struct SetModeParams {
        /// The session.
        session_id: String,
        /// One of the modes that it offers.
        mode_id: String,
    }
}

message! {
    /// The mode now in force.
    pub struct CurrentMode {
        /// Its id.
        current_mode_id: String,
    }
}

message! {
    /// A setting of a session.
    pub struct ConfigOption {
        /// Its id.
        #[serde(alias = "configId")]
        id: String,
        /// Its label.
        name: String,
        /// The control to show.
        #[serde(rename = "type")]
        kind: ConfigKind,
    }
    optional {
        /// Its value: the id of a choice, or a boolean.
        current_value: Value,
        /// What can be selected.
        options: Choices,
        /// What it does.
        #[serde(deserialize_with = "lenient")]
        description: String,
        /// What it is about, so that a client can place it.
        #[serde(deserialize_with = "lenient")]
        category: ConfigCategory,
    }
}

impl ConfigOption {
    /// A setting that takes one of `choices`.
    pub fn select(
        id: impl Into<String>,
        name: impl Into<String>,
        current: impl Into<String>,
        choices: impl IntoIterator<Item = Choice>,
    ) -> Self {
        Self::new(id, name, ConfigKind::Select)
            .current_value(current.into())
            .options(Choices::Flat(choices.into_iter().collect()))
    }

    /// A setting that is on or off. A v1 client without switches gets a choice of the two.
    pub fn boolean(id: impl Into<String>, name: impl Into<String>, current: bool) -> Self {
        Self::new(id, name, ConfigKind::Boolean).current_value(current)
    }

    /// What can be selected, out of its groups.
    pub fn choices(&self) -> impl Iterator<Item = &Choice> {
        let (flat, groups): (&[_], &[_]) = match &self.options {
            Some(Choices::Flat(choices)) => (choices, &[]),
            Some(Choices::Grouped(groups)) => (&[], groups),
            None => (&[], &[]),
        };
        let grouped = groups.iter().flat_map(|group: &ChoiceGroup| &group.options);
        flat.iter().chain(grouped)
    }

    /// Whether the setting can take `value`.
    pub fn accepts(&self, value: &Value) -> bool {
        match self.kind {
            ConfigKind::Select => self.choices().any(|choice| *value == choice.value),
            ConfigKind::Boolean => value.is_boolean(),
            ConfigKind::Unknown(_) => true,
        }
    }
}

open_enum! {
    /// The control for a setting.
    pub enum ConfigKind {
        /// One choice out of several.
        Select = "select",
        /// A switch.
        Boolean = "boolean",
    }
}

open_enum! {
    /// What a setting is about.
    pub enum ConfigCategory {
        /// The way of working.
        Mode = "mode",
        /// The model.
        Model = "model",
        /// A parameter of the model.
        ModelConfig = "model_config",
        /// Speed against cost.
        Speed = "speed",
        /// How hard the model thinks.
        ThoughtLevel = "thought_level",
    }
}

/// What a setting offers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a list of choices or of groups")]
#[non_exhaustive]
pub enum Choices {
    /// One list.
    Flat(Vec<Choice>),
    /// Lists under headings.
    Grouped(Vec<ChoiceGroup>),
}

message! {
    /// A value that a setting can take.
    pub struct Choice {
        /// Its id.
        value: String,
        /// Its label.
        name: String,
    }
    optional {
        /// What it means.
        #[serde(deserialize_with = "lenient")]
        description: String,
    }
}

message! {
    /// Choices under a heading.
    pub struct ChoiceGroup {
        /// Its id.
        #[serde(alias = "groupId")]
        group: String,
        /// The heading.
        name: String,
        /// The choices.
        #[serde(deserialize_with = "lenient_items::<_, Choice, _>")]
        options: Vec<Choice>,
    }
}

message! {
    /// Changes a setting.
    pub struct SetConfigParams {
        /// The session.
        session_id: String,
        /// The setting.
        config_id: String,
        /// The id of a choice, or a boolean.
        value: Value,
    }
    optional {
        /// What the value is: `boolean`, or on v2 `id`. A client fills it in.
        #[serde(rename = "type")]
        kind: String,
    }
}

message! {
    /// All the settings of a session.
    pub struct ConfigOptions {
        /// The settings.
        #[serde(deserialize_with = "lenient_items::<_, ConfigOption, _>")]
        config_options: Vec<ConfigOption>,
    }
}

message! {
    /// A command that a user invokes with a prompt that begins `/name`.
    pub struct SlashCommand {
        /// Its name, without the slash.
        name: String,
        /// What it does.
        description: String,
    }
    optional {
        /// What follows the name.
        #[serde(deserialize_with = "lenient")]
        input: CommandInput,
        /// On v2, a kind other than the plain one.
        #[serde(rename = "type", deserialize_with = "other_than_plain")]
        kind: String,
    }
}

impl SlashCommand {
    /// Says that the command takes text, and what to type.
    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        self.input(CommandInput::new(hint))
    }
}

message! {
    /// The text that a slash command takes.
    pub struct CommandInput {
        /// What to type.
        hint: String,
    }
    optional {
        /// On v2, a kind other than plain text.
        #[serde(rename = "type", deserialize_with = "other_than_plain")]
        kind: String,
    }
}

/// Drops the tags that v2 puts on what v1 leaves untagged.
fn other_than_plain<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let tag: Option<String> = lenient(input)?;
    Ok(tag.filter(|tag| tag != "command" && tag != "text"))
}

message! {
    /// All the slash commands of a session.
    pub struct AvailableCommands {
        /// The commands.
        #[serde(deserialize_with = "lenient_items::<_, SlashCommand, _>")]
        available_commands: Vec<SlashCommand>,
    }
}
