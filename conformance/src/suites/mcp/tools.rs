//! MCP's tools: their definitions, whether hosts accept their schemas, and calls to them.

use super::*;

const TOOL: &str = "tools/list result.tools[]";

checks! {
    Must "mcp.tools.shape" "server/tools#tool"
        "Each tool has a name and an input schema" "Return `tools`, and leave out what is unset rather than sending null."
        Shape("tools/list result", "{tools: [Tool]}");
    Should "mcp.tools.name" "server/tools#tool-names" [since(LEGACY)]
        "A tool's name has 1 to 128 letters, digits, dots, hyphens or underscores" "Rename it, and put the readable name into `title`."
        Each("tools/list result.tools[].name", |v, _| ensure!(is_name(text(v), 128, "_-."), "{} is not such a name", brief(v)));
    Advice "mcp.tools.name-portable" "server/tools#tool-names"
        "A tool's name suits model APIs: at most 64 characters, and no dot" "Keep to letters, digits, hyphens and underscores."
        Each("tools/list result.tools[].name", |v, _| ensure!(is_name(text(v), 64, "_-"), "some hosts refuse or rename {}", brief(v)));
    Should "mcp.tools.unique" "server/tools#tool-names"
        "No two tools share a name" "Rename one of them." Probe(|s| distinct(&listed(s, TOOLS)?.into(), "name"));
    Advice "mcp.tools.description" "server/tools#tool"
        "Each tool has a description" "Say what it does: the model chooses by this text."
        Each(TOOL, |v, _| ensure!(!text(&v["description"]).trim().is_empty(), "{} has none", brief(&v["name"])));
    Should "mcp.tools.order" "server/tools#capabilities" [since(MODERN)]
        "Tools are listed in the same order each time" "Sort them: a stable list keeps prompt caches warm."
        Probe(|s| {
            let names = |all: Vec<Value>| all.iter().map(|tool| tool["name"].to_string()).collect::<Vec<_>>();
            let first = names(listed(s, TOOLS)?);
            let second = names(entries(&read_pages(s, TOOLS).map_err(Miss::excuse)?, TOOLS));
            need!(first.len() > 1 && first.len() == second.len() && second.iter().all(|name| first.contains(name)), "there is no order to compare");
            ensure!(first == second, "the order changed between two requests")
        });
    Must "mcp.schema.object" "server/tools#tool"
        "An input schema, and before 2026-07-28 an output schema, has the type object" "Put \"type\": \"object\" at the root."
        Each(TOOL, |v, f| {
            let roots = schemas(v).take(if f.revision() < MODERN { 2 } else { 1 });
            faults(v, roots.filter(|(_, schema)| schema["type"] != "object").map(|(key, _)| format!("{key} is not of type object")))
        });
    Must "mcp.schema.valid" "basic#schema-validation" [firm(LEGACY)]
        "Schemas are valid in their dialect, 2020-12 by default" "Correct the keyword, or name your dialect in $schema."
        Each(TOOL, |v, f| faults(v, schemas(v).filter_map(|(key, schema)| Some(format!("{key}: {}", invalidity(schema, f.revision())?)))));
    Should "mcp.schema.refs" "basic#ref-resolution"
        "Each $ref points into its own schema" "Bundle the definition under $defs: clients do not fetch schemas."
        Each(TOOL, |v, _| faults(v, schemas(v).flat_map(|(key, root)| {
            let is_lost = move |target: &&str| match target.strip_prefix('#') {
                Some(pointer) => pointer.starts_with('/') && !pointer.contains('%') && root.pointer(pointer).is_none(),
                None => !root.to_string().contains("\"$id\""),
            };
            parts(key, root).into_iter().filter_map(move |(at, part)| Some(format!("{at} refers to {}", part["$ref"].as_str().filter(is_lost)?)))
        })));
    Advice "mcp.schema.required" "server/tools#tool"
        "Each required name is among the properties" "Describe the property, or stop requiring it."
        Each(TOOL, |v, _| portable(v, "requires a property that it does not describe", |part| {
            part["properties"].is_object() && items(&part["required"]).iter().any(|name| part["properties"].get(text(name)).is_none())
        }));
    Advice "mcp.schema.boolean" "server/tools#tool"
        "No property's schema is a bare true or false" "Write an object schema: one `true` makes Claude Code hide every tool."
        Each(TOOL, |v, _| faults(v, schemas(v).flat_map(|(key, root)| parts(key, root))
            .filter(|(_, part)| part.is_boolean()).map(|(at, part)| format!("{at} is {part}"))));
    Advice "mcp.schema.type-list" "server/tools#tool"
        "No `type` is a list" "For an optional argument give one type and leave it out of `required`: Cursor and Windsurf refuse lists."
        Each(TOOL, |v, _| portable(v, "has a list of types", |part| part["type"].is_array()));
    Advice "mcp.schema.inline" "server/tools#tool"
        "Input schemas use no $ref" "Inline the definition: some hosts skip tools with references."
        Each(TOOL, |v, _| portable(v, "is a $ref", |part| part["$ref"].is_string()));
    Advice "mcp.schema.items" "server/tools#tool"
        "Each array says what its items are" "Add `items`: VS Code refuses a tool without it."
        Each(TOOL, |v, _| portable(v, "is an array without `items`", |part| part["type"] == "array" && part.get("items").is_none()));
    Advice "mcp.schema.typed" "server/tools#tool"
        "Each property has a type" "Add `type`: Gemini CLI skips tools with untyped properties."
        Each(TOOL, |v, _| {
            let is_typed = |part: &Value| ["type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"].iter().any(|key| part.get(key).is_some());
            let all = parts("inputSchema", &v["inputSchema"]).into_iter().skip(1);
            let untyped = all.filter(|(at, part)| part.is_object() && !is_typed(part) && !at.contains("Of["));
            faults(v, untyped.map(|(at, _)| format!("{at} has no type")))
        });
    Advice "mcp.schema.root-union" "server/tools#tool"
        "An input schema has no anyOf, oneOf or allOf at its root" "Move the union into a property: model APIs refuse it at the root."
        Each(TOOL, |v, _| {
            let unions = ["anyOf", "oneOf", "allOf"].into_iter().filter(|key| v["inputSchema"].get(key).is_some());
            faults(v, unions.map(|key| format!("inputSchema has {key} at its root")))
        });
    Must "mcp.schema.header" "server/tools#x-mcp-header" [since(MODERN)]
        "`x-mcp-header` is a unique HTTP token, on a string, integer or boolean property" "Correct or drop the annotation: HTTP clients hide the tool."
        Each(TOOL, header_annotations);
    Must "mcp.call.answered" "server/tools#calling-tools" [tool]
        "A call to a listed tool is answered" "Return a result, with isError if the tool fails."
        Probe(|s| each_tool(s, |s, tool, arguments| {
            let reply = run_tool(s, tool, arguments, json!({}))?;
            ensure!(!matches!(reply.error()["code"].as_i64(), Some(-32601 | -32020)), "it got {}", reply.describe())?;
            let mut meta = json!({"progressToken": s.next_id()});
            if is_modern(s) {
                meta[LOG_LEVEL] = json!("debug");
                meta[CAPABILITIES] = json!({"elicitation": {}, "roots": {}, "sampling": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
            }
            let task = run_tool(s, tool, arguments, meta)?.json()["result"]["taskId"].clone();
            if task.is_string() {
                let meta = json!({CAPABILITIES: {"extensions": {"io.modelcontextprotocol/tasks": {}}}});
                for method in ["tasks/get", "tasks/cancel"] {
                    s.call(method, json!({"taskId": task, "_meta": meta})).map_err(Miss::excuse)?;
                }
            }
            Ok(())
        }));
    Must "mcp.call.shape" "server/tools#tool-result" [tool]
        "A tool's result has `content`" "Return an array of blocks, even an empty one, and isError as a boolean."
        Shape("tools/call result", "{content: [any], isError?: bool, structuredContent?: Structured}|{resultType: 'input_required'|'task'}|{task: obj}");
    Must "mcp.call.output-schema" "server/tools#output-schema" [since("2025-06-18"), tool]
        "Structured content conforms to the tool's output schema" "Return structuredContent that matches, or correct the schema."
        Each("tools/call result", output_conforms);
    Should "mcp.call.text-fallback" "server/tools#structured-content" [since("2025-06-18"), tool]
        "Structured content also comes as text" "Add a text block with the same JSON, for older hosts."
        Each("tools/call result.structuredContent", |_, f| {
            ensure!(items(&f.result()["content"]).iter().any(|block| block["type"] == "text"), "there is no text block")
        });
    Should "mcp.call.unknown" "server/tools#error-handling" [tool]
        "An unknown tool gets -32602" "Return a protocol error, not a result with isError."
        Probe(|s| {
            need!(offers(s, "/tools"), "the server declares no tools");
            s.call("tools/call", json!({"name": UNKNOWN, "arguments": {}}))?.has_code(&[-32602])
        });
    Must "mcp.call.validates" "server/tools#security-considerations" [tool]
        "A call that lacks its required arguments does not succeed" "Validate arguments against the input schema."
        Probe(|s| each_tool(s, |s, tool, _| {
            let reply = without_arguments(s, tool)?;
            let result = &reply.json()["result"];
            need!(result.get("content").is_some() || reply.is_refusal(), "the tool asks for input instead");
            ensure!(reply.is_refusal() || result["isError"] == true, "it succeeded without them")
        }));
    Should "mcp.call.input-error" "server/tools#error-handling" [since(LEGACY), tool]
        "Wrong arguments give a result with isError, which the model can learn from" "Report them in the result, not as a protocol error."
        Probe(|s| each_tool(s, |s, tool, _| {
            let reply = without_arguments(s, tool)?;
            need!(reply.error()["code"] != -32021, "the tool needs a client capability");
            reply.succeeds()
        }));
    Must "mcp.call.cancelled" "basic/transports/stdio#cancellation" [stdio, tool, firm(MODERN)]
        "A cancelled call is not answered" "Stop the work and send nothing more for that id, not even an error."
        Probe(|s| each_tool(s, cancel_call));
    Must "mcp.input.shape" "basic/patterns/mrtr" [since(MODERN), tool]
        "`input_required` has valid requests, a state, or both" "Map keys to {method, params} in inputRequests, and send requestState as a string."
        Shape("* result[resultType=input_required]", "{inputRequests: {*: InputRequest}, requestState?: str}|{requestState: str, inputRequests?: {*: InputRequest}}");
    Must "mcp.input.methods" "basic/patterns/mrtr" [since(MODERN), tool]
        "Only tools/call, prompts/get and resources/read ask for input" "Answer other methods at once."
        Each("* result[resultType=input_required]", |_, f| {
            ensure!(["tools/call", "prompts/get", "resources/read"].contains(&&*f.method), "{} asked for input", f.method)
        });
    Must "mcp.input.capabilities" "basic#_meta" [since(MODERN), tool]
        "Input is asked only of a client that declared the capability" "Return -32021 when the request lacks it."
        Each("* result[resultType=input_required].inputRequests[]", |v, f| client_allows(&f.context.client, text(&v["method"]), &v["params"]));
    Must "mcp.input.missing-capability" "basic#_meta" [since(MODERN), tool]
        "-32021 names the capabilities that are needed" "Put an object under data.requiredCapabilities; over HTTP answer with 400."
        Each("* error", |v, f| {
            need!(v["code"] == -32021, "no request lacked a capability");
            ensure!(v["data"]["requiredCapabilities"].is_object(), "its data is {}", brief(&v["data"]))?;
            ensure!(f.status().is_none_or(|status| status == 400), "it came with HTTP {}", f.status().unwrap_or(0))
        });
    Must "mcp.tasks.shape" "https://github.com/modelcontextprotocol/ext-tasks" [since(MODERN), tool]
        "A task has an id, a status, two times and a time to live" "Return them at the top of the result; ttlMs may be null."
        Shape("tools/call result[resultType=task]; tasks/get result", "Task");
}

fn is_name(name: &str, longest: usize, marks: &str) -> bool {
    (1..=longest).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

fn schemas(tool: &Value) -> impl Iterator<Item = (&'static str, &Value)> {
    let both = ["inputSchema", "outputSchema"].into_iter();
    both.map(|key| (key, &tool[key]))
        .filter(|(_, schema)| schema.is_object())
}

/// A schema and those inside it that describe a value, each with its path.
fn parts<'a>(at: &str, schema: &'a Value) -> Vec<(String, &'a Value)> {
    let mut all = vec![(at.to_owned(), schema)];
    for key in ["properties", "$defs", "definitions"] {
        for (name, inner) in schema[key].as_object().into_iter().flatten() {
            all.extend(parts(&format!("{at}.{key}.{name}"), inner));
        }
    }
    for key in ["anyOf", "oneOf", "allOf"] {
        for (index, inner) in items(&schema[key]).iter().enumerate() {
            all.extend(parts(&format!("{at}.{key}[{index}]"), inner));
        }
    }
    if schema["items"].is_object() {
        all.extend(parts(&format!("{at}.items"), &schema["items"]));
    }
    all
}

fn faults(tool: &Value, found: impl Iterator<Item = String>) -> Verdict {
    let all: Vec<_> = found
        .map(|fault| format!("{}: {fault}", text(&tool["name"])))
        .collect();
    if all.is_empty() {
        Ok(())
    } else {
        Err(Miss::Several(all))
    }
}

fn portable(tool: &Value, fault: &str, is_faulty: fn(&Value) -> bool) -> Verdict {
    let all = parts("inputSchema", &tool["inputSchema"]).into_iter();
    faults(
        tool,
        all.filter(|(_, part)| is_faulty(part))
            .map(|(at, _)| format!("{at} {fault}")),
    )
}

/// Revisions without a default dialect leave draft 7 open too. Unknown dialects are not judged.
fn invalidity(schema: &Value, revision: &str) -> Option<String> {
    let dialect = text(&schema["$schema"]);
    let is_draft7 = dialect.contains("draft-07");
    let may_be_draft7 = is_draft7 || dialect.is_empty() && revision < LEGACY;
    if may_be_draft7 && jsonschema::draft7::meta::is_valid(schema) {
        return None;
    }
    let error = match dialect {
        _ if is_draft7 => jsonschema::draft7::meta::validate(schema).err()?,
        _ if dialect.is_empty() || dialect.contains("2020-12") => {
            jsonschema::draft202012::meta::validate(schema).err()?
        }
        _ => return None,
    };
    Some(crate::text::shorten(
        &format!("at {}, {error}", error.instance_path()),
        200,
    ))
}

fn header_annotations(tool: &Value, _: &Seen<'_>) -> Verdict {
    let mut annotated = parts("inputSchema", &tool["inputSchema"]);
    annotated.retain(|(_, part)| part.get("x-mcp-header").is_some());
    need!(!annotated.is_empty(), "no tool has an x-mcp-header");
    let mut names = std::collections::HashSet::new();
    annotated.retain(|(at, part)| {
        let name = text(&part["x-mcp-header"]);
        let is_reachable = !at.contains("Of[")
            && at.split('.').nth(1) == Some("properties")
            && !at.contains(".items.properties");
        let is_primitive = !matches!(text(&part["type"]), "number" | "object" | "array");
        !(is_name(name, usize::MAX, "!#$%&'*+-.^_`|~")
            && names.insert(name.to_ascii_lowercase())
            && is_reachable
            && is_primitive)
    });
    faults(
        tool,
        annotated
            .iter()
            .map(|(at, _)| format!("{at} has an x-mcp-header that is not allowed")),
    )
}

/// The latest definition of the tool that a call names.
pub(super) fn definition<'a>(f: &Seen<'a>) -> Option<&'a Value> {
    let mut tools = f
        .before()
        .rev()
        .flat_map(|sent| items(&sent.result()["tools"]));
    tools.find(|tool| tool["name"] == f.params()["name"])
}

fn output_conforms(result: &Value, f: &Seen<'_>) -> Verdict {
    need!(
        result["isError"] != true && result.get("content").is_some(),
        "no call succeeded"
    );
    let schema = need!(
        definition(f).and_then(|tool| tool.get("outputSchema")),
        "no called tool has an output schema"
    );
    let options = jsonschema::options()
        .offline()
        .should_validate_formats(false);
    let validator = need!(
        options.build(schema).ok(),
        "the output schema cannot be compiled"
    );
    ensure!(
        result.get("structuredContent").is_some(),
        "the tool has an output schema, but no structuredContent came"
    )?;
    let invalid = |error: jsonschema::ValidationError<'_>| {
        format!("at structuredContent{}, {error}", error.instance_path())
    };
    validator
        .validate(&result["structuredContent"])
        .map_err(|error| Miss::Fail(crate::text::shorten(&invalid(error), 200)))
}

/// Judges each tool that the user allowed. It passes if one does and none fails.
pub(super) fn each_tool(
    s: &mut Session,
    judge: impl Fn(&mut Session, &Value, &Value) -> Verdict,
) -> Verdict {
    let all = listed(s, TOOLS)?;
    let mut verdict = Err(Miss::Skip(
        "the server lists none of the allowed tools".to_owned(),
    ));
    for (name, arguments) in &s.plan.clone().tools {
        if let Some(tool) = all.iter().find(|tool| tool["name"] == *name) {
            s.prepare().map_err(Miss::excuse)?;
            match judge(s, tool, arguments) {
                Err(Miss::Fail(fault)) => return Err(Miss::Fail(format!("{name}: {fault}"))),
                next => verdict = verdict.or(next),
            }
        }
    }
    verdict
}

pub(super) fn tool_call(s: &mut Session, tool: &Value, arguments: &Value, meta: Value) -> Outgoing {
    let request = s.request(
        "tools/call",
        json!({"name": tool["name"], "arguments": arguments, "_meta": meta}),
    );
    let headers = mirrored(&tool["inputSchema"], arguments)
        .into_iter()
        .filter(|_| is_modern(s));
    headers.fold(request, |request, (name, value)| {
        request.header(&name, &encode_header(&value))
    })
}

/// A tool may take as long as it likes, so silence proves nothing.
fn run_tool(s: &mut Session, tool: &Value, arguments: &Value, meta: Value) -> Verdict<Reply> {
    let request = tool_call(s, tool, arguments, meta);
    let sent = s.send(request);
    let timeouts = s.timeouts_in_a_row;
    let reply = s.reply_within(&sent, s.work_time());
    if s.timeouts_in_a_row > timeouts {
        reply.map_err(Miss::excuse)
    } else {
        reply
    }
}

fn without_arguments(s: &mut Session, tool: &Value) -> Verdict<Reply> {
    let schema = &tool["inputSchema"];
    let has_no_default = |name: &Value| schema["properties"][text(name)].get("default").is_none();
    need!(
        items(&schema["required"]).iter().any(has_no_default),
        "no allowed tool requires an argument"
    );
    run_tool(s, tool, &json!({}), json!({}))
}

/// An answer can cross a cancellation, so only one that comes well after it counts.
fn cancel_call(s: &mut Session, tool: &Value, arguments: &Value) -> Verdict {
    const SETTLED: Duration = Duration::from_millis(100);
    let too_quick = "no allowed tool runs long enough to be cancelled";
    let request = tool_call(s, tool, arguments, json!({}));
    let sent = s.send(request);
    let is_answer = |frame: &Frame| frame.answers(&sent);
    need!(
        s.watch(sent.index, SETTLED, is_answer)?.is_none(),
        "{too_quick}"
    );
    s.notify(
        "notifications/cancelled",
        json!({"requestId": sent.id(), "reason": "a check"}),
    )?;
    let fence = s
        .fence()
        .map_err(Miss::excuse)?
        .frame
        .map_or(0, |frame| frame.time);
    let Some(answer) = s.watch(sent.index, SETTLED * 5, is_answer)? else {
        return Ok(());
    };
    let says_cancelled = answer.code() == Some(-32800)
        || text(&answer.json["error"]["message"])
            .to_lowercase()
            .contains("cancel");
    need!(
        says_cancelled || answer.time > fence + SETTLED.as_micros() as u64,
        "{too_quick}"
    );
    ensure!(false, "it was answered after the cancellation")
}
