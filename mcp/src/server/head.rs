//! What routing needs of a request's params, read in the same pass as a tool's arguments.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tieline_jsonrpc::json::{DecodeError, Reader};
use tieline_jsonrpc::{Decoded, Error, Payload, Result};

use super::catalog::Catalog;
use super::function::Start;
use super::{ToolDef, errors, lock};
use crate::types::{CallToolParams, CallToolResult, RawJson, RequestMeta, headers, method};

#[derive(Default)]
pub(super) struct Head {
    pub(super) meta: Option<Arc<RequestMeta>>,
    name: Option<String>,
    tool: Option<Arc<ToolDef>>,
    /// The arguments of a call that is not [plain](ToolDef::is_plain), if they followed its name.
    arguments: Option<RawJson>,
    has_other_members: bool,
    /// Whether it has a cursor, or goes on from an earlier round.
    pub(super) is_continued: bool,
    /// The tool with its arguments, if they are sound and nothing else stands before the call.
    pub(super) start: Option<Start<CallToolResult>>,
}

/// A head that was read with its frame.
struct Early(Mutex<Option<Head>>);

impl Head {
    pub(super) fn decode(
        method: &str,
        params: &mut Reader<'_>,
        catalog: &Catalog,
    ) -> Option<Decoded> {
        let head = Self::read(method, params, catalog).ok()?;
        Some(Box::new(Early(Mutex::new(Some(head)))))
    }

    pub(super) fn of(method: &str, params: &Payload, catalog: &Catalog) -> Result<Self> {
        if let Some(head) = params
            .downcast_ref()
            .and_then(|Early(head)| lock(head).take())
        {
            return Ok(head);
        }
        if let Some(params) = params
            .downcast_ref()
            .filter(|_| method == method::CALL_TOOL.name)
        {
            return Ok(Self::of_typed(params, catalog));
        }
        let json = params.json()?;
        if !json.starts_with('{') {
            return Ok(Self::default());
        }
        Self::read(method, &mut Reader::new(&json), catalog)
    }

    /// The tool, prompt, resource or task that the request is about.
    pub(super) fn subject(&self) -> Option<&str> {
        self.tool
            .as_ref()
            .map(|it| &*it.tool.name)
            .or(self.name.as_deref())
    }

    /// The params of a tool's call, if they need not be read again.
    pub(super) fn take_call(&mut self) -> Option<CallToolParams> {
        let arguments = self.arguments.take().filter(|_| !self.has_other_members)?;
        let mut params = CallToolParams::new(self.subject()?).arguments(arguments);
        params.meta = self.meta.as_deref().cloned();
        Some(params)
    }

    fn of_typed(params: &CallToolParams, catalog: &Catalog) -> Self {
        let mut head = Self {
            meta: params.meta.clone().map(Arc::new),
            is_continued: params.request_state.is_some() || params.input_responses.is_some(),
            ..Self::default()
        };
        head.set_subject(&params.name, Some(catalog));
        head.prepare(&mut Reader::new(
            params.arguments.as_ref().map_or("{}", RawJson::as_str),
        ));
        head
    }

    fn read(method: &str, reader: &mut Reader<'_>, catalog: &Catalog) -> Result<Self> {
        let tools = (method == method::CALL_TOOL.name).then_some(catalog);
        let named = headers::named_member(method);
        let mut head = Self::default();
        let (mut has_meta, mut has_arguments, mut is_in_meta) = (false, false, false);
        // Arguments that come before the name wait for it.
        let mut waiting = Some(Reader::new("{}"));
        let read = reader.object(|key, reader| {
            let is_repeated = match key {
                "_meta" => {
                    head.meta = read_meta(reader).inspect_err(|_| is_in_meta = true)?;
                    std::mem::replace(&mut has_meta, true)
                }
                "arguments" => {
                    waiting = head.tool.is_none().then_some(*reader);
                    match head.prepare(reader) {
                        true => {}
                        false if tools.and(head.subject()).is_some() => {
                            head.arguments = reader.value()?
                        }
                        false => _ = reader.raw()?,
                    }
                    std::mem::replace(&mut has_arguments, true)
                }
                _ if Some(key) == named && reader.peek() == Some(b'"') => {
                    let is_repeated = head.subject().is_some();
                    head.set_subject(&reader.string()?, tools);
                    is_repeated
                }
                _ => {
                    let continues = matches!(key, "cursor" | "requestState" | "inputResponses");
                    head.has_other_members = true;
                    head.is_continued |= reader.raw()? != "null" && continues;
                    if Some(key) == named {
                        return Err(DecodeError::new(format_args!("`{key}` must be a string")));
                    }
                    false
                }
            };
            match is_repeated {
                true => Err(DecodeError::new(format_args!(
                    "the member `{key}` is repeated"
                ))),
                false => Ok(()),
            }
        });
        match read {
            Err(fault) if is_in_meta => return Err(errors::bad_meta(fault)),
            read => read.map_err(Error::invalid_params)?,
        }
        if let Some(mut arguments) = waiting {
            head.prepare(&mut arguments);
        }
        Ok(head)
    }

    fn set_subject(&mut self, name: &str, tools: Option<&Catalog>) {
        self.tool = tools.and_then(|catalog| catalog.read().tools.get(name).cloned());
        self.name = self.tool.is_none().then(|| name.to_owned());
    }

    /// Decodes the arguments if that is all they need. A fault is left for the slow path to name.
    fn prepare(&mut self, arguments: &mut Reader<'_>) -> bool {
        let Some(tool) = self.tool.as_ref().filter(|tool| tool.is_plain()) else {
            return false;
        };
        let mut ahead = *arguments;
        if ahead.peek() == Some(b'{')
            && let Ok(start) = (tool.function.decode)(&mut ahead)
        {
            (self.start, *arguments) = (Some(start), ahead);
            return true;
        }
        false
    }
}

/// A client repeats its `_meta` in every request, but for a progress token at
/// its end. So the last one is remembered with its text, up to that token.
fn read_meta(reader: &mut Reader<'_>) -> Result<Option<Arc<RequestMeta>>, DecodeError> {
    const LONGEST: usize = 4096;
    const TOKEN: &str = r#""progressToken":"#;
    thread_local! {
        static LAST: RefCell<(String, Option<Arc<RequestMeta>>)> = const { RefCell::new((String::new(), None)) };
    }
    LAST.with_borrow_mut(|(known, last)| {
        let mut ahead = *reader;
        if let Some(last) = last.as_ref().filter(|_| ahead.eat(known)) {
            if !known.ends_with(TOKEN) {
                *reader = ahead;
                return Ok(Some(last.clone()));
            }
            if let Ok(token @ (Value::Number(_) | Value::String(_))) = ahead.value()
                && ahead.eat("}")
            {
                *reader = ahead;
                return Ok(Some(Arc::new(
                    RequestMeta::clone(last).progress_token(token),
                )));
            }
        }
        reader.peek();
        let start = *reader;
        let meta: Option<Arc<RequestMeta>> = reader.value()?;
        let text = reader.since(start);
        if text.len() <= LONGEST {
            // Only the last member of the outermost object is followed by a value and one brace.
            let token = text.rfind(TOKEN).map(|at| text.split_at(at + TOKEN.len()));
            let ends = |(before, rest): &(&str, &str)| {
                let mut rest = Reader::new(rest);
                before[..before.len() - TOKEN.len()].ends_with([',', '{'])
                    && rest.raw().is_ok()
                    && rest.rest() == "}"
            };
            token.filter(ends).map_or(text, |it| it.0).clone_into(known);
            last.clone_from(&meta);
        }
        Ok(meta)
    })
}
