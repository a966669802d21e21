//! Skills: folders of instructions, served as resources with their digests.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use tieline_jsonrpc::{Error, Result};

use super::group::Entry;
use super::{Group, ResourceDef, Shelves};
use crate::server::errors::unknown;
use crate::types::{DIRECTORY_MIME_TYPE, Frontmatter, Resource, Skill, SkillFile};

const MANIFEST: &str = "SKILL.md";
/// Hosts need not load a skill past these.
const MOST_FILES: usize = 512;
const MOST_BYTES: usize = 16 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'~');

/// A skill with its files, at `skill://NAME/`. [`Server::mount`](crate::Server::mount) takes it.
///
/// ```
/// # use tieline_mcp::{Server, SkillDef};
/// let manifest = "---\nname: refunds\ndescription: How to refund an order\n---\nSee policy.md.";
/// let skill = SkillDef::new(manifest)?.file("policy.md", "Within 30 days.")?;
/// let server = Server::new("shop", "1.0.0").mount(skill);
/// # Ok::<(), tieline_mcp::Error>(())
/// ```
#[must_use]
pub struct SkillDef {
    frontmatter: Frontmatter,
    files: BTreeMap<String, Arc<[u8]>>,
}

impl SkillDef {
    /// A skill from the text of its `SKILL.md`.
    pub fn new(manifest: &str) -> Result<Self> {
        let manifest = manifest.trim_start_matches('\u{feff}');
        let frontmatter = frontmatter(manifest)
            .map_err(|fault| Error::internal(format!("{MANIFEST}: {fault}")))?;
        Self {
            frontmatter,
            files: BTreeMap::new(),
        }
        .file(MANIFEST, manifest)
    }

    /// Reads a skill's folder. Hidden files and symbolic links are left out.
    pub fn from_dir(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let read =
            || Self::new(&std::fs::read_to_string(folder.join(MANIFEST))?)?.add_dir(folder, "");
        read().map_err(|error| error.context(format_args!("the skill in {}", folder.display())))
    }

    /// Adds a file, at a relative path with `/` between its parts.
    pub fn file(mut self, path: &str, contents: impl AsRef<[u8]>) -> Result<Self> {
        if path.split('/').any(|part| matches!(part, "" | "." | ".."))
            || self.files.contains_key(path)
        {
            return Err(Error::internal(format!(
                "`{path}` is not a new path inside the skill"
            )));
        }
        self.make_room(contents.as_ref().len() as u64)?;
        self.files.insert(path.to_owned(), contents.as_ref().into());
        Ok(self)
    }

    fn make_room(&self, bytes: u64) -> Result<()> {
        let held: usize = self.files.values().map(|it| it.len()).sum();
        if self.files.len() == MOST_FILES || held as u64 + bytes > MOST_BYTES as u64 {
            return Err(Error::internal(format!(
                "a skill has at most {MOST_FILES} files and {MOST_BYTES} bytes"
            )));
        }
        Ok(())
    }

    fn add_dir(mut self, folder: &Path, prefix: &str) -> Result<Self> {
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let (path, metadata) = (format!("{prefix}{name}"), entry.metadata()?);
            if name.starts_with('.') || path == MANIFEST {
                continue;
            } else if metadata.is_dir() {
                self = self.add_dir(&entry.path(), &format!("{path}/"))?;
            } else if metadata.is_file() {
                self.make_room(metadata.len())?;
                self = self.file(&path, std::fs::read(entry.path())?)?;
            }
        }
        Ok(self)
    }
}

fn frontmatter(manifest: &str) -> Result<Frontmatter, String> {
    let header = Frontmatter::parse(manifest)?;
    let is_word = |word: &str| {
        !word.is_empty()
            && word
                .bytes()
                .all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9'))
    };
    if header.name.len() > 64 || !header.name.split('-').all(is_word) {
        return Err(
            "a name is up to 64 lower-case letters and digits, with single hyphens between"
                .to_owned(),
        );
    }
    Ok(header)
}

impl From<SkillDef> for Group {
    fn from(SkillDef { frontmatter, files }: SkillDef) -> Self {
        let uri = |path: &str| {
            format!(
                "skill://{}/{}",
                frontmatter.name,
                utf8_percent_encode(path, ESCAPED)
            )
        };
        let (mut group, mut listed) = (Self::new(), Vec::new());
        for (path, bytes) in files {
            listed.push(SkillFile::of(uri(&path), &bytes));
            let mut resource = Resource::new(uri(&path), path.rsplit('/').next().unwrap_or(&path));
            (resource.size, resource.mime_type) = (
                Some(bytes.len() as u64),
                mime_guess::from_path(&path).first_raw().map(String::from),
            );
            if path == MANIFEST {
                (resource.name, resource.description) = (
                    frontmatter.name.clone(),
                    Some(frontmatter.description.clone()),
                );
            }
            let def = match str::from_utf8(&bytes).map(Arc::<str>::from) {
                Ok(text) => ResourceDef::new("", "", async move || text.to_string()),
                Err(_) => ResourceDef::new("", "", async move || bytes.to_vec()),
            };
            group = group.mount(def.describe(|_| resource));
        }
        group.0.push(Entry::Skill(
            Skill::new(uri(MANIFEST), frontmatter.clone(), listed).into(),
        ));
        group
    }
}

impl fmt::Debug for SkillDef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "skill `{}`", self.frontmatter.name)
    }
}

impl Shelves {
    /// The files and folders right inside a skill's folder.
    pub(in crate::server) fn directory(&self, uri: &str) -> Result<Vec<Resource>> {
        let files = self.skills.iter().flat_map(|skill| super::files(skill));
        let children = files.filter_map(|file| {
            let below = file
                .uri
                .strip_prefix(uri)?
                .strip_prefix('/')
                .filter(|it| !it.starts_with('/'))?;
            Some(match below.split_once('/') {
                Some((folder, _)) => {
                    let name = percent_decode_str(folder).decode_utf8_lossy();
                    (
                        folder,
                        Resource::new(format!("{uri}/{folder}"), name)
                            .mime_type(DIRECTORY_MIME_TYPE),
                    )
                }
                None => (below, self.resources.get(&file.uri)?.resource.clone()),
            })
        });
        let children: BTreeMap<_, _> = children.collect();
        match children.is_empty() {
            true => Err(unknown("directory", uri)),
            false => Ok(children.into_values().collect()),
        }
    }
}
