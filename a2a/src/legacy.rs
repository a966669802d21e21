//! A2A 0.3 over JSON-RPC, translated to and from 1.0 as JSON values.
//!
//! Malformed input passes through unchanged, for the 1.0 decoder to report.

use serde_json::{Value, json};
use tieline_jsonrpc::wire::Object;

use crate::types::{Binding, Operation, Timestamp};

pub(crate) const VERSION: &str = "0.3";
pub(crate) const EXTENSIONS_HEADER: &str = "x-a2a-extensions";

/// Marks a data part whose value had to be wrapped, since 0.3 takes only objects.
/// The official SDKs use the same mark.
const WRAPPED: &str = "data_part_compat";

const KINDS: [(&str, &str); 4] = [
    ("task", "task"),
    ("message", "message"),
    ("statusUpdate", "status-update"),
    ("artifactUpdate", "artifact-update"),
];

const SCHEMES: [(&str, &str); 5] = [
    ("apiKeySecurityScheme", "apiKey"),
    ("httpAuthSecurityScheme", "http"),
    ("oauth2SecurityScheme", "oauth2"),
    ("openIdConnectSecurityScheme", "openIdConnect"),
    ("mtlsSecurityScheme", "mutualTLS"),
];

/// Which way a value is translated.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum To {
    Current,
    Legacy,
}

impl To {
    /// Translates the parameters of an operation.
    pub(crate) fn params(self, operation: Operation, params: &mut Value) {
        use Operation::*;
        match operation {
            SendMessage | SendStreamingMessage => {
                at(params, "message", |message| self.message(message));
                at(params, "configuration", |value| self.configuration(value));
            }
            CreatePushConfig => self.task_webhook(params),
            GetPushConfig | DeletePushConfig | ListPushConfigs => {
                let (task, webhook) = (("taskId", "id"), ("id", "pushNotificationConfigId"));
                if self == Self::Legacy {
                    self.rename(params, webhook);
                    return self.rename(params, task);
                }
                self.rename(params, task);
                self.rename(params, webhook);
                // In 0.3 a task's default webhook goes by the task's id.
                if let Some(task) = params.get("taskId").cloned()
                    && params.get("id").is_none_or(Value::is_null)
                    && operation == GetPushConfig
                {
                    set(params, "id", task);
                }
            }
            GetTask | ListTasks | CancelTask | SubscribeToTask | GetExtendedCard => {}
        }
    }

    /// Translates the result of an operation, or an item of its stream.
    pub(crate) fn result(self, operation: Operation, result: &mut Value) {
        use Operation::*;
        match (operation, self) {
            (SendMessage | SendStreamingMessage | SubscribeToTask, _) => self.event(result),
            (GetTask | CancelTask, _) => self.task(result),
            (CreatePushConfig | GetPushConfig, _) => self.task_webhook(result),
            (ListPushConfigs, Self::Legacy) => {
                each(result, "configs", |webhook| self.task_webhook(webhook));
                *result = take(result, "configs").unwrap_or_else(|| json!([]));
            }
            (ListPushConfigs, Self::Current) => {
                *result = json!({ "configs": result.take() });
                each(result, "configs", |webhook| self.task_webhook(webhook));
            }
            (GetExtendedCard, Self::Legacy) => add_legacy_members(result),
            (GetExtendedCard, Self::Current) => upgrade_card(result),
            (DeletePushConfig, Self::Legacy) => *result = Value::Null,
            (DeletePushConfig, Self::Current) => *result = json!({}),
            (ListTasks, _) => {}
        }
    }

    pub(crate) fn event(self, event: &mut Value) {
        let is_it = |(member, kind): &(&str, &str)| match self {
            Self::Legacy => event.get(member).is_some(),
            Self::Current => event.get("kind").is_some_and(|found| found == kind),
        };
        let Some((member, kind)) = KINDS.into_iter().find(is_it) else {
            return;
        };
        let mut body = match self {
            Self::Legacy => take(event, member).unwrap_or_default(),
            Self::Current => event.take(),
        };
        match member {
            "task" => self.task(&mut body),
            "message" => self.message(&mut body),
            "statusUpdate" => {
                at(&mut body, "status", |status| self.status(status));
                let state = body["status"]["state"].as_str();
                let last = !matches!(state, Some("submitted" | "working" | "auth-required"));
                self.mark(&mut body, "final", last);
            }
            _ => at(&mut body, "artifact", |artifact| self.parts(artifact)),
        }
        self.mark(&mut body, "kind", kind);
        *event = match self {
            Self::Legacy => body,
            Self::Current => json!({ member: body }),
        };
    }

    pub(crate) fn task(self, task: &mut Value) {
        self.mark(task, "kind", "task");
        at(task, "status", |status| self.status(status));
        each(task, "history", |message| self.message(message));
        each(task, "artifacts", |artifact| self.parts(artifact));
    }

    fn status(self, status: &mut Value) {
        at(status, "state", |state| self.name(state, "TASK_STATE_"));
        at(status, "message", |message| self.message(message));
        // Some 0.3 servers leave the zone out.
        at(status, "timestamp", |time| match time.as_str() {
            Some(text) if text.parse::<Timestamp>().is_err() => *time = format!("{text}Z").into(),
            _ => {}
        });
    }

    fn message(self, message: &mut Value) {
        self.mark(message, "kind", "message");
        at(message, "role", |role| self.name(role, "ROLE_"));
        self.parts(message);
    }

    fn parts(self, holder: &mut Value) {
        each(holder, "parts", |part| match self {
            Self::Legacy => downgrade_part(part),
            Self::Current => upgrade_part(part),
        });
    }

    fn configuration(self, configuration: &mut Value) {
        let webhook = ("taskPushNotificationConfig", "pushNotificationConfig");
        at(configuration, self.order(webhook).0, |it| self.webhook(it));
        self.rename(configuration, webhook);
        let (from, to) = self.order(("returnImmediately", "blocking"));
        match take(configuration, from) {
            Some(Value::Bool(flag)) => set(configuration, to, !flag),
            Some(other) => set(configuration, to, other),
            None => self.mark(configuration, to, true),
        }
    }

    fn task_webhook(self, webhook: &mut Value) {
        let task = take(webhook, "taskId");
        if self == Self::Current {
            *webhook = take(webhook, "pushNotificationConfig").unwrap_or_else(|| json!({}));
        }
        self.webhook(webhook);
        if self == Self::Legacy {
            *webhook = json!({ "pushNotificationConfig": webhook.take() });
        }
        set(webhook, "taskId", task);
    }

    fn webhook(self, webhook: &mut Value) {
        at(webhook, "authentication", |authentication| {
            let (from, to) = self.order(("scheme", "schemes"));
            match take(authentication, from) {
                Some(scheme) if self == Self::Legacy => set(authentication, to, [scheme]),
                Some(schemes) => set(authentication, to, schemes.get(0).cloned()),
                None => {}
            }
        });
    }

    /// Turns `TASK_STATE_INPUT_REQUIRED` into `input-required`, or back.
    fn name(self, value: &mut Value, prefix: &str) {
        let Value::String(name) = value else { return };
        *name = match (self, name.strip_prefix(prefix)) {
            (Self::Legacy, Some("UNSPECIFIED") | None) => "unknown".to_owned(),
            (Self::Legacy, Some(rest)) => rest.to_lowercase().replace('_', "-"),
            (Self::Current, Some(_)) => return,
            (Self::Current, None) if name == "unknown" => format!("{prefix}UNSPECIFIED"),
            (Self::Current, None) => format!("{prefix}{}", name.to_uppercase().replace('-', "_")),
        };
    }

    /// Adds or removes a member that only 0.3 has.
    fn mark(self, object: &mut Value, key: &str, value: impl Into<Value>) {
        match self {
            Self::Legacy => set(object, key, value),
            Self::Current => drop(take(object, key)),
        }
    }

    fn order<'a>(self, (current, legacy): (&'a str, &'a str)) -> (&'a str, &'a str) {
        match self {
            Self::Legacy => (current, legacy),
            Self::Current => (legacy, current),
        }
    }

    fn rename(self, object: &mut Value, names: (&str, &str)) {
        let (from, to) = self.order(names);
        if let Some(value) = take(object, from) {
            set(object, to, value);
        }
    }
}

const FILE_MEMBERS: [(&str, &str); 4] = [
    ("raw", "bytes"),
    ("url", "uri"),
    ("mediaType", "mimeType"),
    ("filename", "name"),
];

fn downgrade_part(part: &mut Value) {
    let file = FILE_MEMBERS.into_iter();
    let file: Object = file
        .filter_map(|(current, legacy)| Some((legacy.to_owned(), take(part, current)?)))
        .collect();
    let kind = match part.get_mut("data") {
        Some(Value::Object(_)) => "data",
        Some(data) => {
            *data = json!({ "value": data.take() });
            part["metadata"][WRAPPED] = true.into();
            "data"
        }
        None if file.contains_key("bytes") || file.contains_key("uri") => {
            set(part, "file", file);
            "file"
        }
        None => "text",
    };
    set(part, "kind", kind);
}

fn upgrade_part(part: &mut Value) {
    take(part, "kind");
    if let Some(mut file) = take(part, "file") {
        for (current, legacy) in FILE_MEMBERS {
            if let Some(value) = take(&mut file, legacy) {
                set(part, current, value);
            }
        }
    }
    let mark = part.get_mut("metadata").and_then(|it| take(it, WRAPPED));
    if mark.is_some() {
        at(part, "data", |data| {
            *data = take(data, "value").unwrap_or_default()
        });
        if part["metadata"] == json!({}) {
            take(part, "metadata");
        }
    }
}

/// Adds to a 1.0 card what a 0.3 client looks for, so that it serves both.
pub(crate) fn add_legacy_members(card: &mut Value) {
    let interfaces = card["supportedInterfaces"].as_array();
    let mut interfaces = interfaces.into_iter().flatten();
    let Some(interface) = interfaces.find(|it| it["protocolVersion"] == VERSION) else {
        return;
    };
    let url = interface["url"].clone();
    set(card, "url", url);
    set(card, "preferredTransport", Binding::JsonRpc.as_str());
    set(card, "protocolVersion", "0.3.0");
    if card["capabilities"]["extendedAgentCard"] == true {
        set(card, "supportsAuthenticatedExtendedCard", true);
    }
    for scheme in members(card, "securitySchemes") {
        let named = SCHEMES
            .into_iter()
            .find_map(|(member, kind)| Some((scheme.get(member)?.as_object()?.clone(), kind)));
        if let Some((body, kind)) = named {
            body.into_iter()
                .for_each(|(key, value)| set(scheme, &key, value));
            To::Legacy.rename(scheme, ("location", "in"));
            set(scheme, "type", kind);
        }
    }
    if let Some(Value::Array(mut requirements)) = card.get("securityRequirements").cloned() {
        for requirement in &mut requirements {
            for scopes in members(requirement, "schemes") {
                *scopes = take(scopes, "list").unwrap_or_else(|| json!([]));
            }
            *requirement = take(requirement, "schemes").unwrap_or_else(|| json!({}));
        }
        set(card, "security", requirements);
    }
}

/// Rewrites a card that has only 0.3's members.
pub(crate) fn upgrade_card(card: &mut Value) {
    if card.get("supportedInterfaces").is_some() {
        return;
    }
    let Some(url) = take(card, "url") else { return };
    take(card, "protocolVersion");
    let preferred = take(card, "preferredTransport").unwrap_or(Binding::JsonRpc.as_str().into());
    let others = take(card, "additionalInterfaces").unwrap_or_default();
    let others = others.as_array().into_iter().flatten();
    let interfaces = [(&url, &preferred)]
        .into_iter()
        .chain(others.map(|other| (&other["url"], &other["transport"])))
        .map(|(url, binding)| json!({ "url": url, "protocolBinding": binding, "protocolVersion": VERSION }));
    set(card, "supportedInterfaces", interfaces.collect::<Value>());
    if let Some(extended) = take(card, "supportsAuthenticatedExtendedCard") {
        at(card, "capabilities", |it| {
            set(it, "extendedAgentCard", extended)
        });
    }
    for scheme in members(card, "securitySchemes") {
        if let Some((member, _)) = SCHEMES
            .into_iter()
            .find(|(_, kind)| scheme["type"] == *kind)
        {
            take(scheme, "type");
            To::Current.rename(scheme, ("location", "in"));
            // 1.0 has room for one flow.
            if let Some(Value::Object(flows)) = scheme.get_mut("flows") {
                let mut first = true;
                flows.retain(|_, flow| !flow.is_null() && std::mem::take(&mut first));
            }
            *scheme = json!({ member: scheme.take() });
        }
    }
    let upgrade_security = |holder: &mut Value| {
        each(holder, "security", |requirement| {
            *requirement = json!({ "schemes": requirement.take() });
            members(requirement, "schemes")
                .for_each(|scopes| *scopes = json!({ "list": scopes.take() }));
        });
        To::Current.rename(holder, ("securityRequirements", "security"));
    };
    upgrade_security(card);
    each(card, "skills", upgrade_security);
}

fn at(object: &mut Value, key: &str, change: impl FnOnce(&mut Value)) {
    if let Some(value) = object.get_mut(key) {
        change(value);
    }
}

fn each(object: &mut Value, key: &str, change: impl FnMut(&mut Value)) {
    if let Some(Value::Array(items)) = object.get_mut(key) {
        items.iter_mut().for_each(change);
    }
}

fn members<'a>(object: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> {
    let members = object.get_mut(key).and_then(Value::as_object_mut);
    members.into_iter().flat_map(Object::values_mut)
}

fn take(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.remove(key)
}

fn set(object: &mut Value, key: &str, value: impl Into<Value>) {
    if let Value::Object(members) = object {
        members.insert(key.to_owned(), value.into());
    }
}
