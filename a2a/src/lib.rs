//! `tieline-a2a`
