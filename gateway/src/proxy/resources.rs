//! Finding the server of a URI. URIs are not rewritten, since results quote them.

use std::collections::HashMap;

use tieline_mcp::server::resource_not_found;
use tieline_mcp::types::{ReadResourceResult, Resource, ResourceTemplate, code};
use tieline_mcp::{Client, Context};

use super::Front;
use super::forward::passed_on;
use crate::{Error, ErrorKind, Result, lock};

/// Which server listed what, when they were last asked.
#[derive(Default)]
pub(super) struct Directory {
    resources: HashMap<String, String>,
    /// What each template's URIs begin with.
    prefixes: Vec<(String, String)>,
}

impl Directory {
    /// The closest match comes first.
    fn holders(&self, uri: &str) -> Vec<String> {
        let mut fitting: Vec<_> = self
            .prefixes
            .iter()
            .filter(|(prefix, _)| uri.starts_with(prefix))
            .collect();
        fitting.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
        let mut holders = Vec::from_iter(self.resources.get(uri).cloned());
        for (_, server) in fitting {
            if !holders.contains(server) {
                holders.push(server.clone());
            }
        }
        holders
    }
}

impl Front {
    /// Of two servers that list one URI, the first has it.
    pub(super) async fn resources(&self) -> Vec<Resource> {
        let (mut all, mut holders) = (Vec::new(), HashMap::new());
        for (server, resources) in self.gather(Client::list_resources).await {
            for resource in resources {
                if *holders
                    .entry(resource.uri.clone())
                    .or_insert_with(|| server.clone())
                    == server
                {
                    all.push(resource);
                }
            }
        }
        lock(&self.directory).resources = holders;
        all
    }

    pub(super) async fn templates(&self) -> Vec<ResourceTemplate> {
        let (mut all, mut prefixes) = (Vec::new(), Vec::new());
        for (server, templates) in self.gather(Client::list_resource_templates).await {
            let prefix = |it: &ResourceTemplate| {
                it.uri_template
                    .split('{')
                    .next()
                    .unwrap_or_default()
                    .to_owned()
            };
            prefixes.extend(
                templates
                    .iter()
                    .map(|template| (prefix(template), server.clone())),
            );
            all.extend(templates);
        }
        lock(&self.directory).prefixes = prefixes;
        all
    }

    /// The servers that list `uri`, or a template that may fit it.
    pub(super) async fn holders(&self, uri: &str) -> Vec<String> {
        if lock(&self.directory).holders(uri).is_empty() {
            tokio::join!(self.resources(), self.templates());
        }
        lock(&self.directory).holders(uri)
    }

    pub(super) async fn read(&self, uri: &str, context: &Context) -> Result<ReadResourceResult> {
        let holders = self.holders(uri).await;
        let mut clients = self.host.clients();
        // A tool's result may link to what no list has.
        clients.retain(|(name, _)| holders.is_empty() || holders.contains(name));
        clients.sort_by_key(|(name, _)| holders.iter().position(|holder| holder == name));
        let reads = || {
            clients
                .iter()
                .map(|(_, client)| client.read_resource(uri))
                .collect()
        };
        match self.reads.first(context, reads, is_absent).await? {
            Err(error) if is_absent(&error) => Err(resource_not_found(uri)),
            outcome => outcome.map_err(passed_on),
        }
    }
}

/// The eras say so with different codes.
fn is_absent(error: &Error) -> bool {
    let is_refusal = matches!(
        error.code(),
        code::RESOURCE_NOT_FOUND | tieline_jsonrpc::code::INVALID_PARAMS
    );
    is_refusal || error.kind() == ErrorKind::Unsupported
}
