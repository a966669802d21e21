//! `tieline-interop-mcp-server`
