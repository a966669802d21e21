//! The Skills extension: folders of instructions, served as resources.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use tieline_jsonrpc::record;

use super::sampling::decode;

/// The id of the Skills extension. Its setting `directoryRead` says that the
/// server answers `resources/directory/read`.
pub const SKILLS_EXTENSION: &str = "io.modelcontextprotocol/skills";

/// The media type of a resource that is a directory.
pub const DIRECTORY_MIME_TYPE: &str = "inode/directory";

extensible! {
    /// Describes a skill.
    pub struct Skill {
        /// The address of its `SKILL.md`.
        uri: String,
        /// The header of that file.
        frontmatter: Frontmatter,
        /// Its files.
        resources: SkillFiles,
    }
}

record! {
    /// The header of a `SKILL.md`. Its other fields are in `extra`.
    pub struct Frontmatter {
        /// The skill's name, which is also that of its folder.
        name: String,
        /// What the skill does and when to use it.
        description: String,
    }
}

/// The files of a skill.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum SkillFiles {
    /// Every file, `SKILL.md` included.
    Listed(Vec<SkillFile>),
    /// They are generated, so they have no digests.
    Dynamic,
}

impl From<Vec<SkillFile>> for SkillFiles {
    fn from(files: Vec<SkillFile>) -> Self {
        Self::Listed(files)
    }
}

impl Serialize for SkillFiles {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Listed(files) => files.serialize(serializer),
            Self::Dynamic => serializer.serialize_str("dynamic"),
        }
    }
}

impl<'de> Deserialize<'de> for SkillFiles {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            marker if marker == "dynamic" => Ok(Self::Dynamic),
            files => decode(files).map(Self::Listed),
        }
    }
}

record! {
    /// One file of a skill.
    pub struct SkillFile {
        /// Its address.
        uri: String,
        /// `sha256:` and the hash of its bytes in lower-case hexadecimal.
        digest: String,
        /// Its length in bytes.
        size: u64,
    }
}

page! {
    /// A page of a server's skills.
    pub struct ListSkillsResult { skills: Skill }
}

cacheable! {
    /// One skill.
    pub struct GetSkillResult {
        /// The skill.
        skill: Skill,
    }
}

params! {
    /// Lists what a directory holds.
    pub struct ReadDirectoryParams {
        /// Its address, without a slash at the end.
        uri: String,
    }
    optional {
        /// The previous page's `next_cursor`.
        cursor: String,
    }
}

#[cfg(feature = "skills")]
impl Frontmatter {
    /// Reads the header of a `SKILL.md`, or says what is wrong with it.
    pub fn parse(manifest: &str) -> Result<Self, String> {
        let mut lines = manifest.trim_start_matches('\u{feff}').lines();
        let is_fence = |line: &str| line.trim_end() == "---";
        if !lines.next().is_some_and(is_fence) || !lines.clone().any(is_fence) {
            return Err("it must begin with a header between two lines of `---`".to_owned());
        }
        // Each line keeps its number, for errors.
        let yaml: String = lines
            .take_while(|it| !is_fence(it))
            .flat_map(|it| ["\n", it])
            .chain(["\n"])
            .collect();
        let header: Value = serde_yaml_ng::from_str(&yaml).map_err(|it| it.to_string())?;
        serde_json::from_value(header).map_err(|it| it.to_string())
    }
}

#[cfg(feature = "skills")]
impl SkillFile {
    /// Describes the file at `uri` that holds `bytes`.
    pub fn of(uri: impl Into<String>, bytes: &[u8]) -> Self {
        use sha2::{Digest, Sha256};

        let hex: Vec<_> = Sha256::digest(bytes)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        Self::new(uri, format!("sha256:{}", hex.concat()), bytes.len() as u64)
    }
}
