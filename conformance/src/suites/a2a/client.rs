//! What A2A asks of clients.

use super::*;

const CALLS: &str = "Send*|Get*|List*|CancelTask|SubscribeToTask|Create*|Delete* [method]";

checks! {
    since "1.0":
    Must "a2a.client.version" "361-client-responsibilities" [client]
        "Each request names its protocol version" "Send A2A-Version: 1.0; without it agents assume 0.3."
        Each(CALLS, |_, f| {
            let is_in_query = f.head.as_ref().is_some_and(|head| head.url.contains("A2A-Version="));
            ensure!(is_in_query || f.header("a2a-version").is_some_and(|version| !version.is_empty()), "{} does not", f.method)
        });
    Must "a2a.client.message" "414-message" [client]
        "A message has an id, a role and at least one part" "Write messageId, ROLE_USER and parts."
        Shape("Send* params", "{message: Message, configuration?: {returnImmediately?: bool, acceptedOutputModes?: [str]}}");
    Must "a2a.client.parts" "416-part" [client]
        "A part has exactly one of text, raw, url and data" "Put the content directly into the part, with raw in base64."
        Shape("Send* params.message.parts[]", "Part");
    Should "a2a.client.role" "415-role" [client]
        "The client's messages have the role of the user" "Write ROLE_USER."
        Each("Send* params.message.role", |v, _| ensure!(v != "ROLE_AGENT", "it speaks as the agent"));
    Should "a2a.client.message-id" "331-idempotency" [client]
        "Different messages have different ids" "Make a new messageId each time: agents may drop a repeat."
        Each("Send* params.message", |v, f| {
            let clashes = |other: &Value| other["messageId"] == v["messageId"] && other["parts"] != v["parts"];
            ensure!(!f.before().rev().take(1000).any(|sent| clashes(&sent.json["params"]["message"])), "{} was used before", brief(&v["messageId"]))
        });
    Should "a2a.client.capabilities" "334-capability-validation" [client]
        "The client uses only what the card declares" "Look at the card's capabilities first."
        Each(CALLS, |_, f| {
            let declared = need!(f.context.server.get("capabilities"), "the card was not seen");
            let capability = match f.method.as_str() {
                "SendStreamingMessage" | "SubscribeToTask" => "streaming",
                "GetExtendedAgentCard" => "extendedAgentCard",
                method if method.contains("Push") => "pushNotifications",
                _ => return Ok(()),
            };
            ensure!(declared[capability] == true, "it sent {}, but the card does not declare {capability}", f.method)
        });
    Must "a2a.client.content-type" "91-protocol-requirements" [client]
        "A request's body is declared as JSON" "Send Content-Type: application/json."
        Each("Send* [method]", |_, f| {
            let kind = f.head.as_ref().map(|head| head.media_type()).unwrap_or_default();
            ensure!(kind == "application/json" || kind == "application/a2a+json", "the content type is {kind:?}")
        });
}
