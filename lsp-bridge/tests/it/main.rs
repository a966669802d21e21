//! The bridge against a scripted language server. `interop/lsp` runs real ones.

mod client;
mod diagnostics;
mod edits;
mod failures;
mod fake;
mod limits;
mod navigation;
#[cfg(target_os = "linux")]
mod processes;
mod tools;
