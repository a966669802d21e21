//! `tieline-http`
