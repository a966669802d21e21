//! `tieline-interop-mcp-client`
