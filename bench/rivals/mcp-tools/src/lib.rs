//! The tools of `echo-service` and the resource of `bench-mcp`, on rmcp with a router that
//! is built once.

use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::{Json, Parameters};
use rmcp::model::{
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, ResourceContents,
};
use rmcp::schemars::{self, JsonSchema};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, tool, tool_handler, tool_router};
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
struct Echo {
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Sleep {
    ms: u64,
}

#[derive(Deserialize, JsonSchema)]
struct Order {
    items: Vec<Item>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "decoding the fields is the work being measured")]
struct Item {
    id: u64,
    name: String,
    price: f64,
    tags: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Sum {
    count: usize,
    total: f64,
}

#[derive(Clone)]
pub struct Tools;

#[tool_router]
impl Tools {
    #[tool(description = "Returns the text")]
    fn echo(&self, Parameters(Echo { text }): Parameters<Echo>) -> String {
        text
    }

    #[tool(description = "Counts the items and adds up their prices")]
    fn sum(&self, Parameters(Order { items }): Parameters<Order>) -> Json<Sum> {
        Json(Sum {
            count: items.len(),
            total: items.iter().map(|item| item.price).sum(),
        })
    }

    #[tool(description = "Waits for some milliseconds")]
    async fn sleep(&self, Parameters(Sleep { ms }): Parameters<Sleep>) -> String {
        tokio::time::sleep(Duration::from_millis(ms)).await;
        "done".to_owned()
    }

    #[tool(description = "Panics")]
    fn boom(&self) -> String {
        panic!("boom")
    }
}

static ROUTER: LazyLock<ToolRouter<Tools>> = LazyLock::new(|| {
    let mut router = Tools::tool_router();
    let tools = std::env::var("TOOLS").map_or(50, |count| count.parse().expect("a number"));
    for number in 0..tools - 4 {
        let mut route = router.map["sum"].clone();
        route.attr.name = format!("sum_{number}").into();
        router.add_route(route);
    }
    router
});

#[tool_handler(router = ROUTER, name = "echo-service", version = "0.1.0")]
impl ServerHandler for Tools {
    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let size = request.uri.strip_prefix("bytes://");
        let size = size.and_then(|size| size.parse().ok());
        let size = size.ok_or_else(|| ErrorData::resource_not_found("no size", None))?;
        let blob = BASE64_STANDARD.encode(vec![0xA5_u8; size]);
        Ok(ReadResourceResult::new(vec![ResourceContents::blob(blob, request.uri)]).into())
    }
}
