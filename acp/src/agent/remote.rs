//! An agent for remote clients, on WebSocket.

use tieline_http::http::StatusCode;
use tieline_http::{
    Auth, Caller, HttpService, Listener, Request, RequestInfo, ServerOptions, response,
};
use tieline_jsonrpc::{Error, Result};
use tokio::net::ToSocketAddrs;

use super::{Confinement, Editor, Server};

impl Server {
    /// Sets who may reach the server, and its HTTP limits.
    pub fn http(self, options: ServerOptions) -> Self {
        self.change(|config| config.http = options)
    }

    /// Authenticates each connection as it is opened. A caller sees only their own sessions.
    pub fn auth(self, auth: Auth) -> Self {
        self.change(|config| config.http = config.http.clone().auth(auth))
    }

    /// A tower service that takes WebSockets, to mount in axum or to give to a [`Listener`].
    ///
    /// Unless [`confine`](Self::confine) says otherwise, clients are confined to this
    /// process's working directory.
    pub fn into_service(self) -> HttpService {
        let server = self.change(|config| {
            let here = || Confinement::new(std::env::current_dir());
            config.confinement.get_or_insert_with(here);
        });
        let options = server.0.http.clone();
        HttpService::new(
            async move |request: Request| server.upgrade(&request),
            options,
        )
    }

    /// Takes WebSockets at the path `/acp` of `address`, until the future is dropped.
    pub async fn serve_http(self, address: impl ToSocketAddrs) -> Result<()> {
        self.serve_on(Listener::bind(address).await.map_err(Error::transport)?)
            .await
    }

    /// As [`serve_http`](Self::serve_http), on a listener with settings of its own.
    /// An address other than loopback needs [`auth`](Self::auth).
    pub async fn serve_on(self, listener: Listener) -> Result<()> {
        let address = listener.local_addr();
        if !address.ip().is_loopback() && self.0.http.authentication().is_none() {
            return Err(Error::internal(format!(
                "anyone could drive the agent on {address}: set `auth`, or listen on loopback"
            )));
        }
        let served = listener.serve(self.into_service().at("/acp")).await;
        served.map_err(Error::transport)
    }

    fn upgrade(self, request: &Request) -> tieline_http::Response {
        if !request.is_websocket() {
            return response::text(
                StatusCode::BAD_REQUEST,
                "this agent speaks ACP over WebSocket",
            );
        }
        let info = request.info().clone();
        // Anonymous clients share one owner, which is not that of a local editor.
        let owner = info.caller().map_or("anonymous", Caller::owner).to_owned();
        let server =
            self.change(|config| config.endpoint = config.endpoint.clone().extension(info));
        request.websocket(move |transport| server.serve_as(transport, owner))
    }
}

impl Editor {
    /// Who opened the WebSocket, if they were authenticated.
    pub fn caller(&self) -> Option<Caller> {
        self.peer().extension::<RequestInfo>()?.caller().cloned()
    }
}
