//! The HTTP+JSON binding.

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::StreamExt;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tieline_http::http::header::{ACCEPT, ALLOW};
use tieline_http::http::{HeaderValue, Method, StatusCode};
use tieline_http::{Event, Request, Response, response};
use tieline_jsonrpc::{Encode, Payload, code, excerpt};

use super::engine::Call;
use super::front::{Front, advise, expect_json, read_body};
use crate::binding::{MEDIA_TYPE, to_json};
use crate::error::{Class, details};
use crate::types::{Object, Operation, SendMessageRequest};
use crate::{Error, Result};

/// The members of a request that its path gives.
type Variables = Vec<(&'static str, String)>;

impl Front {
    pub(super) async fn serve_rest(
        &self,
        path: &str,
        request: &Request,
        call: &Arc<Call>,
    ) -> Response {
        let (operation, variables) = match route(request.method(), path) {
            Ok(route) => route,
            Err(allowed) => return unrouted(request, &allowed),
        };
        let answer = async {
            self.versions.expect_current(call.version)?;
            let result = self
                .perform(operation, params(operation, variables, request)?, call)
                .await?;
            if !operation.streams() {
                let mut body = Vec::with_capacity(512);
                return result
                    .encode(&mut body)
                    .map(|()| respond(request, StatusCode::OK, body));
            }
            Ok(
                request.events(self.events(result, call, request).map(|event| match event {
                    Ok(event) => Event::new(to_json(&event)),
                    Err(error) => Event::new(status(Class::of(error.code()), error)).name("error"),
                })),
            )
        };
        answer
            .await
            .unwrap_or_else(|error| refuse(request, Class::of(error.code()), error))
    }
}

pub(super) fn unescape(segment: &str) -> Cow<'_, str> {
    percent_decode_str(segment).decode_utf8_lossy()
}

/// The operation at `path`, or else the methods that have one there.
fn route(method: &Method, path: &str) -> Result<(Operation, Variables), Vec<&'static str>> {
    const LONGEST: usize = 5;
    let segments: Vec<_> = path
        .trim_matches('/')
        .splitn(LONGEST + 1, '/')
        .map(unescape)
        .collect();
    let mut allowed = Vec::new();
    for tenants in [0, 1] {
        // Backwards, so that `{id}:subscribe` is tried before `{id}`.
        for operation in Operation::ALL.into_iter().rev() {
            let (verb, template) = operation.route();
            let Some(mut variables) = bind(template, &segments[tenants..]) else {
                continue;
            };
            // The specification's text has POST for this one, and its protobuf file GET.
            if method == verb || (method == Method::GET && operation == Operation::SubscribeToTask)
            {
                variables.extend(
                    segments[..tenants]
                        .iter()
                        .map(|it| ("tenant", it.to_string())),
                );
                return Ok((operation, variables));
            } else if !allowed.contains(&verb) {
                allowed.push(verb);
            }
        }
    }
    Err(allowed)
}

fn bind(template: &'static str, segments: &[Cow<'_, str>]) -> Option<Variables> {
    let (mut segments, mut variables) = (segments.iter(), Vec::new());
    for pattern in template.split('/').skip(1) {
        let segment = segments.next()?;
        match pattern
            .strip_prefix('{')
            .and_then(|rest| rest.split_once('}'))
        {
            Some((name, verb)) => variables.push((name, segment.strip_suffix(verb)?.to_owned())),
            None if segment == pattern => {}
            None => return None,
        }
    }
    segments.next().is_none().then_some(variables)
}

fn params(operation: Operation, mut variables: Variables, request: &Request) -> Result<Payload> {
    expect_json(request)?;
    if matches!(
        operation,
        Operation::SendMessage | Operation::SendStreamingMessage
    ) {
        let mut params: SendMessageRequest = read_body(request.body())?;
        params.tenant = variables.pop().map(|(_, tenant)| tenant).or(params.tenant);
        return Ok(Payload::new(params));
    }
    let mut params: Object = read_body(request.body())?;
    for (name, value) in
        form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes())
    {
        let is_flag = matches!(&*name, "includeArtifacts" | "include_artifacts");
        let flag = value.to_ascii_lowercase().parse().ok().filter(|_| is_flag);
        if !value.is_empty() {
            params.insert(
                name.into_owned(),
                flag.map_or_else(|| value.into(), Value::Bool),
            );
        }
    }
    params.remove("task_id");
    params.extend(
        variables
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value.into())),
    );
    Ok(Payload::new(params))
}

/// Answers in A2A's media type, unless the caller uses plain JSON, as those of release 1.0.0 do.
fn respond(request: &Request, status: StatusCode, body: Vec<u8>) -> Response {
    let asked = request
        .header(ACCEPT)
        .is_some_and(|accept| accept.contains(MEDIA_TYPE));
    let plain = request.has_content_type("application/json") || !request.accepts(MEDIA_TYPE);
    if plain && !asked {
        return response::json(status, body);
    }
    response::typed(status, HeaderValue::from_static(MEDIA_TYPE), body.into())
}

/// An error as a `google.rpc.Status`.
fn status(class: Class, error: Error) -> Vec<u8> {
    let error = error.into_reply();
    let details = details(&error);
    to_json(&json!({
        "error": { "code": class.http, "status": class.name, "message": error.message, "details": details }
    }))
}

fn refuse(request: &Request, class: Class, error: Error) -> Response {
    let http = StatusCode::from_u16(class.http).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response = respond(request, http, status(class, error));
    advise(class.code, request, &mut response);
    response
}

fn unrouted(request: &Request, allowed: &[&str]) -> Response {
    let route = format!("{} {}", request.method(), excerpt(request.path()));
    let error = Error::new(
        code::METHOD_NOT_FOUND,
        format!("no operation is at {route}"),
    );
    let Some(allowed) = HeaderValue::try_from(allowed.join(", "))
        .ok()
        .filter(|it| !it.is_empty())
    else {
        return refuse(request, Class::NOT_FOUND, error);
    };
    let mut response = refuse(
        request,
        Class {
            http: 405,
            ..Class::of(error.code())
        },
        error,
    );
    response.headers_mut().insert(ALLOW, allowed);
    response
}
