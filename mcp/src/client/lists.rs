//! Lists that come in pages.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tieline_jsonrpc::json::{self, DecodeError, Reader};
use tieline_jsonrpc::{Error, ErrorKind, Result, excerpt};

use super::call::Options;
use super::request::{Request, write_member};
use super::{Call, Client};
use crate::types::RawJson;

const MAX_PAGES: usize = 10_000;

/// The sound entries of a list, and why each other one is not.
type Entries<T> = (Vec<T>, Vec<Error>);

impl Client {
    pub(super) fn list<T>(
        &self,
        offered: Result<()>,
        method: &'static str,
        member: &'static str,
    ) -> Call<Vec<T>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        self.begin(async move |client, options| {
            offered?;
            Ok(client.pages(method, None, member, &options).await?.0)
        })
    }

    /// Reads `member` of every page. `uri` names a list of which there are many.
    pub(super) async fn pages<T: DeserializeOwned>(
        &self,
        method: &'static str,
        uri: Option<&str>,
        member: &str,
        options: &Options,
    ) -> Result<Entries<T>> {
        let (mut entries, mut seen) = (Entries::default(), HashSet::<String>::new());
        let mut cursor = None;
        let (limit, mut bytes) = (self.0.peer.limits().running_bytes, 0);
        let mut has_cached_page = false;
        loop {
            let key = (method, cursor.clone());
            let (page, asked): (Arc<str>, _) = match self.0.inbox.cached(&key) {
                Ok(cached) => {
                    has_cached_page = true;
                    (cached, None)
                }
                Err(asked) => {
                    let mut members = Vec::new();
                    for (name, value) in [("uri", uri), ("cursor", cursor.as_deref())] {
                        value.map_or(Ok(()), |value| write_member(&mut members, name, &value))?;
                    }
                    let request = Request::of_members(method.into(), members);
                    let page: RawJson = match self.send(&request, options).await {
                        // The cursor of a cached page may have expired at the server.
                        Err(error) if has_cached_page && error.kind() == ErrorKind::Peer => {
                            self.clear_cache();
                            (entries, seen, cursor, bytes, has_cached_page) = Default::default();
                            continue;
                        }
                        page => page?,
                    };
                    (page.as_str().into(), uri.is_none().then_some(asked))
                }
            };
            let broken =
                |how: &dyn Display| Error::protocol(format!("the result of `{method}` {how}"));
            let (next, ttl_ms) = read_page(&page, member, &mut entries)
                .map_err(|cause| broken(&format_args!("is malformed: {cause}")))?;
            if let Some(asked) = asked.filter(|_| ttl_ms > 0) {
                self.0.inbox.store(key, &page, asked, ttl_ms);
            }
            bytes += page.len();
            cursor = match next {
                None => return Ok(entries),
                Some(next) if !seen.insert(next.clone()) => {
                    return Err(broken(&"repeats a cursor"));
                }
                Some(_) if seen.len() >= MAX_PAGES || bytes > limit => {
                    return Err(broken(&format_args!(
                        "is over the limit of {MAX_PAGES} pages or {limit} bytes"
                    )));
                }
                next => next,
            };
        }
    }
}

/// Gives the next cursor, and for how many milliseconds the page is fresh.
fn read_page<T: DeserializeOwned>(
    page: &str,
    member: &str,
    (sound, rejected): &mut Entries<T>,
) -> Result<(Option<String>, u64), DecodeError> {
    let (mut next, mut ttl_ms) = (None, 0);
    Reader::new(page).object(|key, reader| match key {
        "nextCursor" => reader.value().map(|cursor| next = cursor),
        "ttlMs" => reader
            .value()
            .map(|ttl: Value| ttl_ms = ttl.as_u64().unwrap_or(0)),
        "resultType" => match reader.value::<Option<String>>()?.as_deref() {
            None | Some("complete") => Ok(()),
            Some(_) => Err(DecodeError::new("`resultType` is not `complete`")),
        },
        _ if key == member && reader.peek() != Some(b'n') => reader.array(|reader| {
            let start = *reader;
            match reader.value() {
                Ok(entry) => sound.push(entry),
                Err(cause) => {
                    *reader = start;
                    let entry: Value = json::decode(reader.raw()?).unwrap_or_default();
                    rejected.push(rejection(
                        member,
                        entry["name"].as_str().unwrap_or("?"),
                        cause,
                    ));
                }
            }
            Ok(())
        }),
        _ => reader.raw().map(drop),
    })?;
    Ok((next, ttl_ms))
}

pub(super) fn rejection(list: &str, name: &str, cause: impl Display) -> Error {
    let error = Error::protocol(format!(
        "{:?} is left out of the {list}: {cause}",
        excerpt(name)
    ));
    tracing::warn!(%error, "a server listed something unusable");
    error
}
