//! Name resolution under an address filter.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use crate::{AddressFilter, HttpError, HttpErrorKind};

pub(super) type Lookup =
    Arc<dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync>;

/// Connections go to the very addresses that were checked, so a name cannot change in between.
#[derive(Clone)]
pub(super) struct Resolver {
    pub(super) filter: AddressFilter,
    pub(super) lookup: Option<Lookup>,
}

impl Resolver {
    pub(super) async fn addresses(&self, host: &str) -> Result<Vec<IpAddr>, HttpError> {
        let found = match &self.lookup {
            Some(lookup) => lookup(host.to_owned()).await,
            None => tokio::net::lookup_host((host, 0))
                .await
                .map(|found| found.map(|at| at.ip()).collect()),
        };
        let unresolved = |cause: String| {
            HttpError::new(
                HttpErrorKind::Connect,
                format!("cannot resolve the name: {cause}"),
            )
        };
        let addresses = found.map_err(|error| unresolved(error.to_string()))?;
        if addresses.is_empty() {
            return Err(unresolved("it has no address".to_owned()));
        }
        if !self.filter.allows_host(host) {
            addresses
                .iter()
                .try_for_each(|&address| self.filter.check_ip(address))?;
        }
        Ok(addresses)
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let this = self.clone();
        Box::pin(async move {
            let addresses = this.addresses(name.as_str()).await?;
            Ok(Box::new(
                addresses
                    .into_iter()
                    .map(|address| SocketAddr::new(address, 0)),
            ) as Addrs)
        })
    }
}
