//! The Model Context Protocol, in all five revisions behind one API.
//!
//! With no features on, this crate is only its [`types`].

mod budget;
#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "host")]
pub mod host;

pub use budget::Budget;
#[cfg(feature = "client")]
pub use client::{Client, ClientBuilder};
#[cfg(feature = "host")]
pub use host::{Host, ServerConfig};
#[cfg(feature = "server")]
pub mod server;
pub mod types;
#[cfg(any(feature = "client", feature = "server"))]
mod validator;

#[cfg(all(feature = "server", feature = "skills"))]
pub use server::SkillDef;
#[cfg(all(feature = "server", feature = "sealing"))]
pub use server::{Answer, Rounds};
#[cfg(feature = "server")]
pub use server::{
    Context, Group, Handler, Live, PromptDef, ResourceDef, Server, TemplateDef, ToolDef, ToolError,
};
#[cfg(any(feature = "http-client", feature = "http-server"))]
pub use tieline_http as http;
#[cfg(feature = "http-server")]
pub use tieline_http::{Auth, Caller, Listener, RequestInfo};
pub use tieline_jsonrpc::{
    self as rpc, CancelToken, Direction, Error, ErrorKind, Executor, Extension, Limits, Result,
    Router, Runtime, Transport,
};
pub use types::{Content, Revision};
#[cfg(feature = "server")]
pub use {async_trait::async_trait, schemars};
#[cfg(feature = "store")]
pub use {server::TaskPolicy, tieline_store::Store};
