//! Tieline's reference agent, as the programs beside it use it.

#[cfg(feature = "agent")]
pub mod agent;

#[cfg(all(doctest, feature = "agent"))]
#[doc = include_str!("../../docs/agent.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
