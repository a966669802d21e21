//! MCP's lists, resources, prompts, completions and subscriptions.

use super::*;

const CACHED: &str = "server/discover|tools/list|prompts/list|resources/list|resources/templates/list|resources/read result";
const MISSING: &str = "tieline-check://unknown/resource";

checks! {
    Must "mcp.list.declared" "server/tools#capabilities"
        "Each declared list can be read to its end" "Implement the list method, or drop the capability."
        Probe(|s| each_list(s, |s, list| pages(s, list).map(drop)));
    Must "mcp.list.undeclared" "server/tools#capabilities"
        "A server that has tools, prompts or resources declares them" "Add the capability: hosts do not ask for what is undeclared."
        Probe(|s| {
            need!(s.server().is_object(), "the server's capabilities were not seen");
            for (method, member, capability) in [TOOLS, PROMPTS, RESOURCES] {
                if !offers(s, capability) {
                    let reply = s.call(method, json!({})).map_err(Miss::excuse)?;
                    ensure!(items(&reply.json()["result"][member]).is_empty(), "it lists {member} without declaring them")?;
                }
            }
            Ok(())
        });
    Must "mcp.list.stable" "server/tools#capabilities" [since(MODERN)]
        "A list does not depend on who the client says it is" "Vary lists by credentials only, never by connection or clientInfo."
        Probe(|s| each_list(s, |s, (method, member, _)| {
            let mut names = |client: &str| {
                let page = s.fetch(method, json!({"_meta": {CLIENT_INFO: {"name": client, "version": "1"}}}))?;
                Ok(items(&page[member]).iter().map(|item| item["name"].to_string()).collect::<std::collections::BTreeSet<_>>())
            };
            let (first, other, again, other_again) = (names("one")?, names("other")?, names("one")?, names("other")?);
            need!(first == again && other == other_again, "the list changes by itself");
            ensure!(first == other, "two clients were shown different {member}")
        }));
    Must "mcp.pagination.cursor" "server/utilities/pagination#response-format"
        "`nextCursor` is a string, or is absent" "Leave it out on the last page; do not send null."
        Shape("tools/list|prompts/list|resources/list|resources/templates/list result", "{nextCursor?: str}");
    Should "mcp.pagination.advances" "server/utilities/pagination#implementation-guidelines"
        "Following cursors leads to new pages" "Honour `cursor`, and leave out `nextCursor` at the end."
        Probe(|s| each_list(s, |s, list| {
            let pages = several_pages(s, list)?;
            ensure!(!items(&pages).windows(2).any(|pair| pair[0] == pair[1]), "the same page came twice")
        }));
    Should "mcp.pagination.bad-cursor" "server/utilities/pagination#error-handling"
        "A cursor that the server never gave gets -32602" "Refuse cursors that you cannot decode."
        Probe(|s| each_list(s, |s, list| s.call(list.0, json!({"cursor": UNKNOWN}))?.has_code(&[-32602])));
    Must "mcp.cache.hints" "server/utilities/caching#cacheable-results" [since(MODERN)]
        "Discovery, lists and reads carry `ttlMs` and `cacheScope`" "Add \"ttlMs\": 0 and \"cacheScope\": \"private\": hosts drop results without them."
        Each(CACHED, |v, _| {
            need!(v["resultType"] != "input_required", "no complete result was seen");
            let (ttl, scope) = (&v["ttlMs"], &v["cacheScope"]);
            ensure!(ttl.as_f64() >= Some(0.0), "`ttlMs` is {}", brief(ttl))?;
            ensure!(scope == "public" || scope == "private", "`cacheScope` is {}", brief(scope))
        });
    Must "mcp.cache.one-scope" "server/utilities/caching#interaction-with-pagination" [since(MODERN)]
        "All pages of a list have the same `cacheScope`" "Choose the scope per list."
        Probe(|s| each_list(s, |s, list| {
            let pages = several_pages(s, list)?;
            ensure!(items(&pages).iter().all(|page| page["cacheScope"] == pages[0]["cacheScope"]), "the scope changes between pages")
        }));
    Must "mcp.resources.shape" "server/resources#resource"
        "Each resource has a URI and a name" "Give each a uri with a scheme and a name, and leave out what is unset."
        Shape("resources/list result", "{resources: [Resource]}");
    Advice "mcp.resources.unique" "server/resources#resource"
        "No two resources share a URI" "List each URI once."
        Each("resources/list result.resources", |v, _| distinct(v, "uri"));
    Advice "mcp.resources.readable" "server/resources#reading-resources"
        "Listed resources can be read" "Serve every URI that you list."
        Probe(|s| {
            let all = listed(s, RESOURCES)?;
            // A client fetches web addresses by itself.
            let uris: Vec<_> = all.iter().map(|item| text(&item["uri"])).filter(|uri| !uri.starts_with("http")).take(3).collect();
            need!(!uris.is_empty(), "the server lists no resource");
            uris.iter().try_for_each(|uri| {
                let reply = s.call("resources/read", json!({"uri": uri}))?;
                if reply.error()["code"] == -32021 { Ok(()) } else { reply.succeeds() }
            })
        });
    Must "mcp.resources.contents" "server/resources#resource-contents"
        "Contents have a URI, and either text or a base64 blob" "Return `contents`, each with uri and one of text and blob."
        Shape("resources/read result", "{contents: [Contents]}|{resultType: 'input_required'}");
    Must "mcp.resources.missing" "server/resources#error-handling" [firm(MODERN)]
        "An unknown resource gets -32602, or before 2026-07-28 -32002" "Return that error, never empty contents."
        Probe(|s| {
            need!(offers(s, "/resources"), "the server declares no resources");
            let reply = s.call("resources/read", json!({"uri": MISSING}))?;
            need!(items(&reply.json()["result"]["contents"]).is_empty(), "the server has contents for any URI");
            reply.has_code(&[if is_modern(s) { -32602 } else { -32002 }])
        });
    Advice "mcp.templates.listed" "server/resources#resource-templates"
        "A server with resources answers `resources/templates/list`" "Return an empty list if you have none: hosts ask anyway."
        Probe(|s| pages(s, TEMPLATES).map(drop));
    Must "mcp.templates.shape" "server/resources#resource-templates"
        "Each template has a URI template and a name" "Return `resourceTemplates`, each with uriTemplate and name."
        Shape("resources/templates/list result", "{resourceTemplates: [Template]}");
    Must "mcp.templates.syntax" "https://www.rfc-editor.org/rfc/rfc6570#section-2"
        "The braces of a URI template pair up" "Write each variable as {name}."
        Each("resources/templates/list result.resourceTemplates[].uriTemplate", |v, _| {
            let braces: String = text(v).matches(['{', '}']).collect();
            ensure!(braces.replace("{}", "").is_empty() && !text(v).contains("{}"), "{} is not a URI template", brief(v))
        });
    Should "mcp.resources.subscribe" "server/resources#subscriptions" [until(LEGACY)]
        "A server that declares `subscribe` takes subscriptions and lets them go" "Handle both methods, or drop the option."
        Probe(|s| {
            need!(offers(s, "/resources/subscribe"), "the server declares no subscriptions");
            let first = need!(listed(s, RESOURCES)?.into_iter().next(), "the server lists no resource");
            let uri = json!({"uri": first["uri"]});
            s.call("resources/subscribe", uri.clone())?.succeeds()?;
            s.call("resources/unsubscribe", uri)?.succeeds()
        });
    Must "mcp.prompts.shape" "server/prompts#prompt"
        "Each prompt has a name, and so has each of its arguments" "Return `prompts`, and leave out what is unset."
        Shape("prompts/list result", "{prompts: [Prompt]}");
    Advice "mcp.prompts.unique" "server/prompts#prompt"
        "No two prompts share a name" "List each name once."
        Each("prompts/list result.prompts", |v, _| distinct(v, "name"));
    Advice "mcp.prompts.gettable" "server/prompts#getting-a-prompt"
        "A prompt that requires no argument can be fetched without any" "Mark the arguments that you need as required."
        Probe(|s| {
            let prompt = need!(listed(s, PROMPTS)?.into_iter().find(|prompt| !has_required(prompt)), "every prompt requires arguments");
            let reply = s.call("prompts/get", json!({"name": prompt["name"]}))?;
            need!(reply.error()["code"] != -32021, "the prompt needs a client capability");
            reply.succeeds()
        });
    Must "mcp.prompts.messages" "server/prompts#promptmessage"
        "A prompt's messages have the role user or assistant, and one content block" "There is no system role, and content is not an array."
        Shape("prompts/get result", "{messages: [{role: Role, content: obj}], description?: str}|{resultType: 'input_required'}");
    Should "mcp.prompts.unknown" "server/prompts#error-handling"
        "An unknown prompt gets -32602" "Return that error."
        Probe(|s| {
            need!(offers(s, "/prompts"), "the server declares no prompts");
            s.call("prompts/get", json!({"name": UNKNOWN}))?.has_code(&[-32602])
        });
    Should "mcp.prompts.required" "server/prompts#error-handling"
        "A missing required argument gets -32602" "Validate arguments before rendering."
        Probe(|s| {
            let prompt = need!(listed(s, PROMPTS)?.into_iter().find(has_required), "no prompt requires an argument");
            s.call("prompts/get", json!({"name": prompt["name"], "arguments": {}}))?.has_code(&[-32602])
        });
    Must "mcp.content.shape" "server/tools#tool-result"
        "Content blocks have what their type needs, with binary data in base64" "Give text its text, and media their data and mimeType."
        Shape("tools/call result.content[]; prompts/get result.messages[].content", "Content");
    Must "mcp.content.revision" "server/tools#tool-result" [until("2025-03-26")]
        "Content blocks are of a type that the agreed revision has" "Turn audio and resource links into text for older clients."
        Shape("tools/call result.content[]; prompts/get result.messages[].content", "ContentKind");
    Should "mcp.completion.declared" "server/utilities/completion#capabilities" [since("2025-03-26")]
        "A server that declares completions implements them" "Handle completion/complete, or drop the capability."
        Probe(|s| {
            let has_argument = |prompt: &Value| prompt["arguments"][0]["name"].is_string();
            need!(offers(s, "/completions"), "the server declares no completions");
            let prompt = need!(listed(s, PROMPTS)?.into_iter().find(has_argument), "no prompt has an argument");
            let reply = complete(s, &prompt["name"], &prompt["arguments"][0]["name"])?;
            ensure!(reply.error()["code"] != -32601, "the method is unknown")
        });
    Must "mcp.completion.shape" "server/utilities/completion#completion-results"
        "A completion has `values`, all strings" "Return completion.values, with total and hasMore if known."
        Shape("completion/complete result", "{completion: {values: [str], total?: uint, hasMore?: bool}}");
    Must "mcp.completion.limit" "server/utilities/completion#completion-results"
        "A completion has at most 100 values" "Send the first 100 and set hasMore."
        Each("completion/complete result.completion.values", |v, _| ensure!(items(v).len() <= 100, "it has {}", items(v).len()));
    Should "mcp.completion.unknown" "server/utilities/completion#error-handling" [since("2025-03-26")]
        "Completing for an unknown prompt gets -32602" "Return that error."
        Probe(|s| {
            need!(offers(s, "/completions") && offers(s, "/prompts"), "the server declares no completions for prompts");
            complete(s, &json!(UNKNOWN), &json!("argument"))?.has_code(&[-32602])
        });
    Should "mcp.notifications.declared" "server/tools#list-changed-notification"
        "A list's changes are announced only if `listChanged` is declared" "Set listChanged to true for that capability."
        Each("notifications/tools/list_changed|notifications/prompts/list_changed|notifications/resources/list_changed", |_, f| {
            need!(f.context.server.is_object(), "the server's capabilities were not seen");
            let list = f.method.split('/').nth(1).unwrap_or_default();
            ensure!(f.context.server["capabilities"][list]["listChanged"] == true, "{list}.listChanged is not declared")
        });
    Must "mcp.listen.acknowledged" "basic/patterns/subscriptions#acknowledgment" [since(MODERN)]
        "A subscription begins with an acknowledgment that carries its id" "Send notifications/subscriptions/acknowledged first."
        Probe(|s| {
            let (first, id) = listen(s)?;
            need!(first.code().is_none(), "the server refuses subscriptions");
            ensure!(first.is_call() && first.method.ends_with("/acknowledged"), "something else came first")?;
            let named = &first.params()["_meta"][SUBSCRIPTION];
            ensure!(*named == id, "the request's id is {id}, but the acknowledgment names {}", brief(named))
        });
    Must "mcp.listen.granted" "basic/patterns/subscriptions#acknowledgment" [since(MODERN)]
        "The acknowledgment grants only what was asked for" "Return the subset of the filter that you will honour."
        Each("notifications/subscriptions/acknowledged params", |v, f| {
            let asked = &need!(subscription(f), "no subscription was seen").params()["notifications"];
            let granted = need!(v["notifications"].as_object(), "the acknowledgment has no filter");
            let extra = granted.iter().find(|(key, value)| **value == true && asked[key] != true);
            ensure!(extra.is_none(), "it grants {}", extra.map_or("", |(key, _)| key))
        });
    Must "mcp.listen.requested" "basic/patterns/subscriptions#opening-a-stream" [since(MODERN)]
        "A change is announced only on a subscription that asked for it" "Send it to each matching subscription, with that subscription's id."
        Each("notifications/tools/*|notifications/prompts/*|notifications/resources/*", |_, f| {
            let list = f.method.split('/').nth(1).unwrap_or_default();
            let key = if f.method.ends_with("updated") { "resourceSubscriptions".to_owned() } else { format!("{list}ListChanged") };
            let wish = subscription(f).map(|request| &request.params()["notifications"][&key]);
            ensure!(wish.is_some_and(|wish| wish == true || wish.is_array()), "no subscription with its id asked for {}", f.method)
        });
}

fn has_required(prompt: &Value) -> bool {
    items(&prompt["arguments"])
        .iter()
        .any(|argument| argument["required"] == true)
}

fn several_pages(s: &mut Session, list: List) -> Verdict<Value> {
    let pages = pages(s, list).map_err(Miss::excuse)?;
    need!(items(&pages).len() > 1, "every list fits on one page");
    Ok(pages)
}

fn complete(s: &mut Session, prompt: &Value, argument: &Value) -> Verdict<Reply> {
    let (target, argument) = (
        json!({"type": "ref/prompt", "name": prompt}),
        json!({"name": argument, "value": ""}),
    );
    s.call(
        "completion/complete",
        json!({"ref": target, "argument": argument}),
    )
}

/// Opens a subscription and ends it. Returns its first message and its id.
fn listen(s: &mut Session) -> Verdict<(Arc<Frame>, Value)> {
    let request = s.request(
        "subscriptions/listen",
        json!({"notifications": {"toolsListChanged": true}}),
    );
    let sent = s.send(request);
    let id = sent.json["id"].clone();
    let first = s.expect(sent.index, "acknowledgment", |frame| {
        let is_tagged = frame.is_call() && frame.params()["_meta"].get(SUBSCRIPTION).is_some();
        is_tagged
            || frame.answers(&sent)
            || frame.method.ends_with("/acknowledged")
            || frame.rides(&sent) && frame.kind == Kind::End
    })?;
    need!(
        first.status().is_none_or(|status| status == 200),
        "the server refuses subscriptions"
    );
    match s.is_http() {
        true => s.abandon(&sent),
        false => drop(s.notify("notifications/cancelled", json!({"requestId": id}))),
    }
    Ok((first, id))
}

/// The `subscriptions/listen` request that a notification names.
fn subscription<'a>(f: &Seen<'a>) -> Option<&'a Frame> {
    let id = f.params()["_meta"].get(SUBSCRIPTION)?;
    let is_named = |sent: &&Frame| {
        sent.is_request() && sent.method == "subscriptions/listen" && sent.id() == Some(id)
    };
    f.before()
        .filter(is_named)
        .rfind(|sent| sent.exchange == f.exchange)
}
