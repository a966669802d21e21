//! Serving on a listener of the user's own.

use tieline_a2a::http::Listener;
use tieline_a2a::{Client, Server};
use tokio::sync::oneshot;

use crate::support::*;

#[tokio::test]
async fn its_shutdown_signal_drains_the_server() {
    let ((release, agent), (stop, stopped)) = (gated(), oneshot::channel::<()>());
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr());
    let served = tokio::spawn(Server::new(card(), agent).serve_on(listener.shutdown_on(stopped)));
    let client = Client::connect(url).await.unwrap();
    let stream = client.stream("go").await.unwrap();

    drop(stop);
    for word in ["1", "end"] {
        release.send(word).await.unwrap();
    }
    assert_eq!(gists(stream).await, ["task:", "1", "COMPLETED"]);
    soon(served).await.unwrap().unwrap();
}
