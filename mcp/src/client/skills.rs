//! The Skills extension: listing skills, and reading their files as they were listed.

use tieline_jsonrpc::{Error, Result, excerpt};

use super::{Call, Client};
use crate::types::{
    Frontmatter, GetSkillResult, Resource, SKILLS_EXTENSION, Skill, SkillFile, SkillFiles,
    UriParams, method,
};

impl Client {
    /// Every skill, from all pages. No file is read.
    pub fn list_skills(&self) -> Call<Vec<Skill>> {
        self.list(self.require_skills(), method::LIST_SKILLS.name, "skills")
    }

    /// The skill whose `SKILL.md` is at `uri`.
    pub async fn get_skill(&self, uri: &str) -> Result<Skill> {
        self.require_skills()?;
        let found: GetSkillResult = self
            .request(method::GET_SKILL.name, UriParams::new(uri))
            .await?;
        Ok(found.skill)
    }

    /// What the directory at `uri` holds, from all pages.
    pub async fn read_directory(&self, uri: &str) -> Result<Vec<Resource>> {
        self.require("directoryRead", |offered| {
            offered
                .extension(SKILLS_EXTENSION)
                .is_some_and(|it| it["directoryRead"] == true)
        })?;
        let listed = self
            .pages(
                method::READ_DIRECTORY.name,
                Some(uri),
                "resources",
                &Default::default(),
            )
            .await?;
        Ok(listed.0)
    }

    /// The text of a skill's `SKILL.md`, if its size, digest and header are those that `skill` gives.
    pub async fn load_skill(&self, skill: &Skill) -> Result<String> {
        let text = String::from_utf8(self.read_skill_file(skill, &skill.uri).await?);
        let text = text.map_err(|_| unfit(&skill.uri, "is not UTF-8"))?;
        match Frontmatter::parse(&text).is_ok_and(|header| header == skill.frontmatter) {
            true => Ok(text),
            false => Err(unfit(&skill.uri, "has another header than was listed")),
        }
    }

    /// One of a skill's files, if its size and digest are those that `skill`
    /// gives. A skill whose files are generated gives neither.
    pub async fn read_skill_file(&self, skill: &Skill, uri: &str) -> Result<Vec<u8>> {
        let listed = match &skill.resources {
            SkillFiles::Listed(files) => Some(
                files
                    .iter()
                    .find(|file| file.uri == uri)
                    .ok_or_else(|| unfit(uri, "is not in the skill"))?,
            ),
            SkillFiles::Dynamic => None,
        };
        let read = self.read_resource(uri).await?.contents;
        let bytes = read
            .iter()
            .find(|part| part.uri() == uri)
            .and_then(|part| part.bytes());
        let bytes = bytes.ok_or_else(|| unfit(uri, "did not come back"))?;
        match listed {
            Some(file) if file.size != bytes.len() as u64 => {
                Err(unfit(uri, "has another size than was listed"))
            }
            Some(file) if file.digest != SkillFile::of(uri, &bytes).digest => {
                Err(unfit(uri, "has another digest than was listed"))
            }
            _ => Ok(bytes.into_owned()),
        }
    }

    fn require_skills(&self) -> Result<()> {
        self.require(SKILLS_EXTENSION, |it| {
            it.extension(SKILLS_EXTENSION).is_some()
        })
    }
}

fn unfit(uri: &str, fault: &str) -> Error {
    Error::protocol(format!("the skill's file {:?} {fault}", excerpt(uri)))
}
