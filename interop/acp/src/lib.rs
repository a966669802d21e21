//! `tieline-interop-acp`
