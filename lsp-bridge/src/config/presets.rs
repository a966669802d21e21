//! The servers that work without configuration, in order of preference.

use serde_json::json;

use super::{Checker, Readiness, ServerConfig};

const SEARCH_LIMIT: usize = 10_000;

pub(super) fn all() -> Vec<ServerConfig> {
    let direct = |server| ServerConfig {
        may_be_wrapper: false,
        ..server
    };
    vec![
        direct(rust_analyzer()),
        direct(pyright("pyright").install("npm install -g pyright")),
        direct(pyright("basedpyright").install("pip install basedpyright")),
        direct(
            python(ServerConfig::command("ty", ["ty", "server"]))
                .readiness(Readiness::Immediate)
                .install("pip install ty"),
        ),
        direct(tsc()),
        typescript_language_server(),
        direct(gopls()),
        direct(clangd()),
    ]
}

fn rust_analyzer() -> ServerConfig {
    let options = json!({
        "checkOnSave": false,
        "workspace": { "symbol": { "search": { "kind": "all_symbols", "limit": SEARCH_LIMIT } } },
    });
    let server = ServerConfig::command("rust-analyzer", ["rust-analyzer"])
        .extensions(["rs"])
        .project_files(["Cargo.toml", "rust-project.json"])
        .readiness(Readiness::Status)
        .initialization_options(options)
        .install("rustup component add rust-analyzer rust-src");
    ServerConfig {
        // rustup puts the command on PATH whether or not the component is there.
        min_version: Some(0),
        search_limit: Some(SEARCH_LIMIT),
        checker: Some(Checker {
            notification: "rust-analyzer/runFlycheck",
            progress_token: "rust-analyzer/flycheck",
        }),
        ..server
    }
}

fn python(server: ServerConfig) -> ServerConfig {
    server.extensions(["py", "pyi"]).project_files([
        "pyproject.toml",
        "pyrightconfig.json",
        "ty.toml",
    ])
}

/// Its answers cover only open files until it logs `Found 18 source files`.
fn pyright(name: &str) -> ServerConfig {
    python(ServerConfig::command(
        name,
        [&format!("{name}-langserver"), "--stdio"],
    ))
    .readiness(Readiness::Log(" source file".into()))
}

fn typescript(server: ServerConfig) -> ServerConfig {
    let server = server
        .extensions(["ts", "tsx", "mts", "cts", "js", "jsx", "mjs", "cjs"])
        .project_files(["tsconfig.json", "jsconfig.json"])
        .readiness(Readiness::Immediate);
    ServerConfig {
        search_limit: Some(256),
        ..server
    }
}

fn tsc() -> ServerConfig {
    let server = typescript(ServerConfig::command("tsc", ["tsc", "--lsp", "--stdio"]))
        .settings(json!({ "typescript": { "disableAutomaticTypeAcquisition": true } }))
        .install("npm install -g typescript@7");
    ServerConfig {
        min_version: Some(7),
        ..server
    }
}

fn typescript_language_server() -> ServerConfig {
    let name = "typescript-language-server";
    // The syntax server is what answers for one file while the project loads.
    let options = json!({ "disableAutomaticTypingAcquisition": true, "tsserver": { "useSyntaxServer": "never" } });
    typescript(ServerConfig::command(name, [name, "--stdio"]))
        .initialization_options(options)
        .install("npm install -g typescript-language-server typescript@6")
}

fn gopls() -> ServerConfig {
    let options = json!({ "pullDiagnostics": true, "symbolMatcher": "CaseInsensitive", "symbolScope": "workspace" });
    let server = ServerConfig::command("gopls", ["gopls"])
        .extensions(["go"])
        .project_files(["go.mod", "go.work"])
        .readiness(Readiness::Immediate)
        .initialization_options(options)
        .install("go install golang.org/x/tools/gopls@latest");
    ServerConfig {
        search_limit: Some(100),
        ..server
    }
}

fn clangd() -> ServerConfig {
    ServerConfig::command(
        "clangd",
        [
            "clangd",
            "--limit-results=0",
            "--limit-references=0",
            "--rename-file-limit=0",
        ],
    )
    .extensions(["c", "h", "cc", "cpp", "cxx", "hh", "hpp", "hxx"])
    .project_files(["compile_commands.json", "compile_flags.txt"])
    .install("install the clangd package of your system")
}

/// The LSP language identifier for an extension.
pub(super) fn language(extension: &str) -> &str {
    match extension {
        "rs" => "rust",
        "py" | "pyi" => "python",
        "ts" | "mts" | "cts" => "typescript",
        "tsx" => "typescriptreact",
        "js" | "mjs" | "cjs" => "javascript",
        "jsx" => "javascriptreact",
        "h" | "cc" | "cxx" | "hh" | "hpp" | "hxx" => "cpp",
        other => other,
    }
}
