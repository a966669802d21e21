//! The HTTP+JSON binding.

use serde::Deserialize;
use serde_json::{Value, json};
use tieline_http::Url;
use tieline_http::http::header::{ACCEPT, CONTENT_TYPE};
use tieline_http::http::{HeaderMap, Method};
use tieline_jsonrpc::json::Reader;

use super::link::{Answers, Link, Params, Wire, decode};
use crate::Result;
use crate::binding::{MEDIA_TYPE, to_json};
use crate::error::{Class, from_peer, internal, invalid};
use crate::types::{Object, Operation};

/// An error, as a `google.rpc.Status`.
#[derive(Deserialize)]
struct Refusal {
    error: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    status: String,
    message: String,
    details: Vec<Value>,
}

impl Link {
    pub(super) async fn rest<R: Wire>(
        &self,
        operation: Operation,
        mut params: impl Params,
        headers: &HeaderMap,
    ) -> Result<Answers<R>> {
        let (verb, template) = operation.route();
        let method: Method = verb.parse().map_err(internal)?;
        let tenant = params.tenant_mut().take();
        let mut members = match operation {
            // Large, and with nothing for the path.
            Operation::SendMessage | Operation::SendStreamingMessage => Object::new(),
            _ => serde_json::from_value(json!(params))?,
        };
        let mut url = self.locate(tenant, template, &mut members)?;
        let accept = match operation.streams() {
            true => "text/event-stream, application/a2a+json, application/json",
            false => "application/a2a+json, application/json",
        };
        let request = if method == Method::POST {
            let request = self.request(method, url, headers);
            request
                .header(CONTENT_TYPE, MEDIA_TYPE)
                .body(to_json(&params))
        } else {
            for (name, value) in members {
                let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
                url.query_pairs_mut().append_pair(&name, &text);
            }
            self.request(method, url, headers)
        };
        self.exchange(request.header(ACCEPT, accept), read).await
    }

    /// The URL of a route, whose variables are taken out of `members`.
    fn locate(&self, tenant: Option<String>, template: &str, members: &mut Object) -> Result<Url> {
        let usable = |name: &str, value: String| match &*value {
            "" => Err(invalid(name, "is required")),
            "." | ".." => Err(invalid(name, "cannot be part of a path")),
            _ => Ok(value),
        };
        let mut segments: Vec<_> = tenant
            .map(|it| usable("tenant", it))
            .transpose()?
            .into_iter()
            .collect();
        for pattern in template.split('/').skip(1) {
            segments.push(
                match pattern
                    .strip_prefix('{')
                    .and_then(|rest| rest.split_once('}'))
                {
                    Some((name, verb)) => {
                        let value = members.remove(name).unwrap_or_default();
                        usable(name, value.as_str().unwrap_or_default().to_owned())? + verb
                    }
                    None => pattern.to_owned(),
                },
            );
        }
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        Ok(url)
    }
}

fn read<R: Wire>(body: &[u8]) -> Result<R> {
    let mut start = Reader::new(crate::binding::text(body).unwrap_or_default());
    if start.peek().is_none() && body.trim_ascii().is_empty() {
        return decode(b"{}");
    }
    // No result begins with this member.
    if !(start.eat("{") && start.peek().is_some() && start.eat(r#""error""#)) {
        return decode(body);
    }
    let Refusal { error } = decode(body)?;
    let class = Class::find(|class| class.name == error.status)
        .or(Class::find(|class| class.http == error.code));
    Err(from_peer(class, &error.message, error.details))
}
