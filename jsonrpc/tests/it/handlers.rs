//! The shapes that handlers may have, routers, middleware and taps.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use tieline_jsonrpc::{
    Context, Direction, Endpoint, Error, Extension, Method, Next, Peer, Request, Result, Router,
    Transport,
};

use crate::support::{join, pipe, router};

#[derive(Debug, Deserialize, Serialize)]
struct Order {
    items: Vec<Item>,
}

#[derive(Debug, Deserialize, Serialize)]
struct Item {
    price: f64,
}

const TOTAL: Method<Order, f64> = Method::new("total");

async fn total(order: Order) -> f64 {
    order.items.iter().map(|item| item.price).sum()
}

fn serve(router: Router) -> (Peer, Peer) {
    join(&Endpoint::new(), pipe(), Router::new(), router)
}

#[tokio::test]
async fn handlers_capture_state_and_use_the_question_mark() {
    let sum = Arc::new(Mutex::new(0));
    let router = Router::new()
        .method("add", async move |[text]: [String; 1]| -> Result<i32> {
            let mut sum = sum.lock().unwrap();
            *sum += text.parse::<i32>()?;
            Ok(*sum)
        })
        .method("refuse", async || {
            Err::<(), _>(Error::new(409, "Taken").with_data(json!({"by": 1})))
        })
        .method("read", |[path]: [String; 1]| async { std::fs::read(path) });
    let (client, _server) = serve(router);
    assert_eq!(client.call("add", ["2"]).await.ok(), Some(2));
    assert_eq!(client.call("add", ["3"]).await.ok(), Some(5));

    for method in ["add", "read"] {
        let error = client.call::<_, ()>(method, ["/none"]).await.unwrap_err();
        assert_eq!((error.code(), error.message()), (-32603, "Internal error"));
    }
    let error = client.call::<_, ()>("refuse", ()).await.unwrap_err();
    assert_eq!((error.code(), error.data()), (409, Some(&json!({"by": 1}))));
}

#[tokio::test]
async fn a_typed_method_fixes_both_sides_and_bad_params_name_the_field() {
    let (client, _server) = serve(Router::new().method(TOTAL, total));
    let items = vec![Item { price: 1.5 }, Item { price: 2.0 }];
    assert_eq!(client.call(TOTAL, Order { items }).await.unwrap(), 3.5);

    let bad = json!({"items": [{"price": 1}, {"price": "free"}]});
    let error = client.call::<_, f64>("total", bad).await.unwrap_err();
    assert_eq!(error.code(), -32602);
    assert!(error.message().contains("items[1].price"), "{error}");
}

#[tokio::test]
async fn middleware_covers_what_was_added_before_it_and_survives_a_merge() {
    struct User(&'static str);
    let guarded = Router::new()
        .method("who", async |(): (), user: Extension<User>| user.0.0)
        .method(TOTAL, total)
        .middleware(async |request: Request, next: Next| {
            if request.method == "total" {
                return Err(Error::new(403, "Forbidden"));
            }
            request.context.attach(User("admin"));
            next.run(request).await
        });
    let open = async |(): (), context: Context| context.extension::<User>().is_none();
    let (client, _server) = serve(Router::new().method("open", open).merge(guarded));
    assert_eq!(client.call::<_, String>("who", ()).await.unwrap(), "admin");
    assert_eq!(client.call("open", ()).await.ok(), Some(true));

    // The refusal comes before any word about the params.
    let refused = client.call::<_, f64>("total", ["wrong"]).await;
    assert_eq!(refused.unwrap_err().code(), 403);
}

#[test]
#[should_panic = "`echo` already has a handler"]
fn a_method_cannot_be_added_twice() {
    let _ = router().merge(Router::new().method("echo", async || ()));
}

#[tokio::test]
async fn a_fallback_gets_the_other_methods() {
    let (client, _server) = serve(Router::new().fallback(router()));
    assert_eq!(client.call("echo", [1]).await.ok(), Some([1]));
}

#[tokio::test]
async fn the_pair_carries_values_without_encoding_them() {
    #[derive(Debug, Deserialize, PartialEq)]
    struct Opaque(u8);
    impl Serialize for Opaque {
        fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(serde::ser::Error::custom("it was encoded"))
        }
    }
    let router = router().method("next", async |Opaque(n)| Opaque(n + 1));
    let (client, _server) = join(&Endpoint::new(), Transport::pair(), Router::new(), router);
    assert_eq!(client.call("next", Opaque(1)).await.ok(), Some(Opaque(2)));

    let converted: Value = client.call("echo", Item { price: 1.0 }).await.unwrap();
    assert_eq!(converted, json!({"price": 1.0}));
}

#[tokio::test]
async fn a_tap_sees_every_frame_on_every_transport() {
    for (ours, theirs) in [pipe(), Transport::pair()] {
        let frames = Arc::new(Mutex::new(Vec::new()));
        let log = frames.clone();
        let tapped = Endpoint::new().tap(move |direction: Direction, frame: &str| {
            log.lock().unwrap().push(format!("{direction:?} {frame}"));
        });
        let _server = Endpoint::new().connect(theirs, router()).unwrap();
        let client = tapped.connect(ours, Router::new()).unwrap();
        client.call::<_, Value>("echo", [1]).await.unwrap();
        let expected = [
            r#"Sent {"jsonrpc":"2.0","id":1,"method":"echo","params":[1]}"#,
            r#"Received {"jsonrpc":"2.0","id":1,"result":[1]}"#,
        ];
        assert_eq!(*frames.lock().unwrap(), expected);
    }
}

#[tokio::test]
async fn tcp_is_a_transport() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let ours = tokio::net::TcpStream::connect(listener.local_addr().unwrap());
    let (ours, theirs) = (ours.await.unwrap(), listener.accept().await.unwrap().0);
    let ends = (
        Transport::tcp(ours).unwrap(),
        Transport::tcp(theirs).unwrap(),
    );
    let (client, _server) = join(&Endpoint::new(), ends, Router::new(), router());
    assert_eq!(client.call("echo", [1]).await.ok(), Some([1]));
}
