//! `tieline-mcp`
