//! Conversions between parts and the content blocks of MCP and ACP.
//!
//! | Part | Block |
//! |---|---|
//! | text | text |
//! | bytes of an `image/*` or `audio/*` type | image, audio |
//! | other bytes | embedded blob |
//! | URL | resource link |
//! | data | text, as JSON |
//! | text with a file name | embedded text |
//!
//! `metadata` and `_meta` carry over. Any other block becomes a data part.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use serde_json::json;
use tieline_mcp::types::{
    AudioContent, BlobResource, Content, EmbeddedResource, ImageContent, Resource,
    ResourceContents, TextContent, TextResource,
};

use crate::types::part::{decode_base64, encode_base64};
use crate::types::{Part, PartContent};

/// Stands in for the URI that an embedded resource needs and a file in a part lacks.
const ATTACHMENT: &str = "attachment:";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

fn uri_of(filename: Option<&str>) -> String {
    let name = filename.unwrap_or_default();
    if name.contains("://") {
        return name.to_owned();
    }
    let name = percent_encoding::utf8_percent_encode(name, ESCAPED);
    format!("{ATTACHMENT}{name}")
}

fn filename_of(uri: String) -> Option<String> {
    let name = uri.strip_prefix(ATTACHMENT).map(|name| {
        let name = percent_encoding::percent_decode_str(name);
        name.decode_utf8_lossy().into_owned()
    });
    Some(name.unwrap_or(uri)).filter(|name| !name.is_empty())
}

impl From<Part> for Content {
    fn from(part: Part) -> Self {
        let (media_type, meta) = (part.media_type, part.metadata);
        let family = media_type.as_deref().and_then(|it| it.split_once('/'));
        macro_rules! block {
            ($block:expr) => {{
                let mut block = $block;
                block.meta = meta;
                block.into()
            }};
        }
        match (part.content, family) {
            (PartContent::Text(text), _) if part.filename.is_some() => {
                let mut file = TextResource::new(uri_of(part.filename.as_deref()), text);
                file.mime_type = media_type;
                block!(EmbeddedResource::new(file))
            }
            (PartContent::Text(text), _) => block!(TextContent::new(text)),
            (PartContent::Raw(bytes), Some(("image", _))) => {
                block!(ImageContent::new(
                    encode_base64(&bytes),
                    media_type.unwrap_or_default()
                ))
            }
            (PartContent::Raw(bytes), Some(("audio", _))) => {
                block!(AudioContent::new(
                    encode_base64(&bytes),
                    media_type.unwrap_or_default()
                ))
            }
            (PartContent::Raw(bytes), _) => {
                let mut file = BlobResource::from_bytes(uri_of(part.filename.as_deref()), bytes);
                file.mime_type = media_type;
                block!(EmbeddedResource::new(file))
            }
            (PartContent::Url(url), _) => {
                let name = part.filename.unwrap_or_else(|| url.clone());
                let mut link = Resource::new(url, name);
                link.mime_type = media_type;
                block!(link)
            }
            (PartContent::Data(data), _) => block!(TextContent::new(data.to_string())),
            (PartContent::Unknown, _) => block!(TextContent::new(json!(part.extra).to_string())),
        }
    }
}

impl From<Content> for Part {
    fn from(block: Content) -> Self {
        // What has no part of its own, bad base64 included, is kept whole.
        convert(block).unwrap_or_else(|block| Self::data(json!(block)))
    }
}

fn convert(block: Content) -> Result<Part, Box<Content>> {
    let encoded = match &block {
        Content::Image(ImageContent { data, .. }) | Content::Audio(AudioContent { data, .. }) => {
            data
        }
        Content::Resource(EmbeddedResource {
            resource: ResourceContents::Blob(file),
            ..
        }) => &file.blob,
        _ => "",
    };
    let Ok(bytes) = decode_base64(encoded).map(PartContent::Raw) else {
        return Err(block.into());
    };
    let (content, media_type, filename, metadata) = match block {
        Content::Text(it) => (PartContent::Text(it.text), None, None, it.meta),
        Content::Image(it) => (bytes, Some(it.mime_type), None, it.meta),
        Content::Audio(it) => (bytes, Some(it.mime_type), None, it.meta),
        Content::ResourceLink(it) => {
            let name = Some(it.name).filter(|name| *name != it.uri);
            (PartContent::Url(it.uri), it.mime_type, name, it.meta)
        }
        Content::Resource(EmbeddedResource {
            resource: ResourceContents::Text(it),
            meta,
            ..
        }) => (
            PartContent::Text(it.text),
            it.mime_type,
            filename_of(it.uri),
            meta,
        ),
        Content::Resource(EmbeddedResource {
            resource: ResourceContents::Blob(it),
            meta,
            ..
        }) => (bytes, it.mime_type, filename_of(it.uri), meta),
        other => return Err(other.into()),
    };
    Ok(Part {
        content,
        media_type,
        filename,
        metadata,
        ..Part::default()
    })
}
