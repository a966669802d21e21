use crate::{Error, Result};

/// The scripts that take a database at version `found` to the newest. Script
/// `n` makes version `n + 1`, and is never edited once released.
pub(crate) fn pending(scripts: &'static [&str], found: i32) -> Result<&'static [&'static str]> {
    usize::try_from(found).ok().and_then(|found| scripts.get(found..)).ok_or_else(|| {
        let known = scripts.len();
        Error::Failed(format!(
            "its schema has version {found}, and this release knows up to {known}: use a newer release"
        ))
    })
}
