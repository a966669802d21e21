//! The methods of the Skills extension.

use tieline_jsonrpc::{Payload, Result};

use super::Context;
use super::errors::unknown;
use crate::types::{
    GetSkillResult, ListParams, ListResourcesResult, ReadDirectoryParams, SKILLS_EXTENSION,
    UriParams,
};

/// `None` if the server has no skills of its own.
pub(super) fn answer(context: &Context) -> Result<Option<Payload>> {
    let (core, revision) = (context.core(), context.revision());
    let shelves = core.catalog.read();
    if shelves.capabilities.extension(SKILLS_EXTENSION).is_none() {
        return Ok(None);
    }
    macro_rules! finished {
        ($result:expr) => {
            Payload::new(core.finish(core.with_cache_hints($result), revision))
        };
    }
    Ok(Some(match &*context.0.method {
        "skills/list" => {
            let ListParams { cursor, .. } = context.params()?;
            finished!(shelves.skills.page(cursor.as_deref(), core.page_size)?)
        }
        "skills/get" => {
            let UriParams { uri, .. } = context.params()?;
            let skill = shelves
                .skills
                .get(&uri)
                .ok_or_else(|| unknown("skill", &uri))?;
            finished!(GetSkillResult::new((**skill).clone()))
        }
        _ => match context.params()? {
            ReadDirectoryParams {
                cursor: Some(cursor),
                ..
            } => return Err(unknown("cursor", &cursor)),
            ReadDirectoryParams { uri, .. } => {
                finished!(ListResourcesResult::new(shelves.directory(&uri)?))
            }
        },
    }))
}
