//! `tieline-interop-a2a`
