//! `tieline-lsp-bridge`
