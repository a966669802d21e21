//! What the client offers, and how to read what a server offers.

use serde_json::{Value, json};

use crate::text::Encoding;

pub(super) fn offered() -> Value {
    let kinds = json!({ "valueSet": (1..=26).collect::<Vec<_>>() });
    let links = json!({ "linkSupport": true });
    json!({
        "general": { "positionEncodings": ["utf-8", "utf-16", "utf-32"] },
        "window": { "workDoneProgress": true },
        "experimental": { "serverStatusNotification": true },
        "workspace": {
            "applyEdit": true,
            "configuration": true,
            "workspaceFolders": true,
            "didChangeWatchedFiles": { "dynamicRegistration": true },
            "diagnostics": { "refreshSupport": true },
            "executeCommand": {},
            "symbol": { "symbolKind": kinds },
            "workspaceEdit": {
                "documentChanges": true,
                "failureHandling": "transactional",
                "normalizesLineEndings": true,
                "resourceOperations": ["create", "rename", "delete"],
            },
        },
        "textDocument": {
            "synchronization": { "didSave": true },
            "callHierarchy": {},
            "codeAction": {
                "codeActionLiteralSupport": { "codeActionKind": { "valueSet": ["quickfix", "refactor", "source"] } },
                "dataSupport": true,
                "resolveSupport": { "properties": ["edit"] },
            },
            "completion": { "completionItem": { "snippetSupport": false } },
            "definition": links,
            "diagnostic": { "dynamicRegistration": true },
            "documentSymbol": { "hierarchicalDocumentSymbolSupport": true, "symbolKind": kinds },
            "formatting": {},
            "hover": { "contentFormat": ["markdown", "plaintext"] },
            "implementation": links,
            "publishDiagnostics": { "versionSupport": true, "dataSupport": true },
            "references": {},
            "rename": {},
        },
    })
}

pub(super) fn encoding(capabilities: &Value) -> Encoding {
    match capabilities["positionEncoding"].as_str() {
        Some("utf-8") => Encoding::Utf8,
        Some("utf-32") => Encoding::Utf32,
        _ => Encoding::Utf16,
    }
}

/// Whether `capabilities` declare `method`. One that no capability governs counts as declared.
pub(super) fn declares(capabilities: &Value, method: &str) -> bool {
    let pointer = match method {
        "workspace/symbol" => "/workspaceSymbolProvider".into(),
        "workspace/executeCommand" => "/executeCommandProvider".into(),
        "codeAction/resolve" => "/codeActionProvider/resolveProvider".into(),
        "textDocument/formatting" => "/documentFormattingProvider".into(),
        "textDocument/prepareCallHierarchy" => "/callHierarchyProvider".into(),
        "textDocument/didSave" => "/textDocumentSync/save".into(),
        _ => match method.strip_prefix("textDocument/") {
            Some(
                name @ ("codeAction" | "completion" | "declaration" | "definition" | "diagnostic"
                | "documentHighlight" | "documentSymbol" | "foldingRange" | "hover"
                | "implementation" | "inlayHint" | "references" | "rename"
                | "signatureHelp" | "typeDefinition"),
            ) => format!("/{name}Provider"),
            _ => return true,
        },
    };
    !matches!(
        capabilities.pointer(&pointer),
        None | Some(Value::Null | Value::Bool(false))
    )
}
