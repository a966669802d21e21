//! `tieline-store`
