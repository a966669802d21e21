//! `tieline-acp`
