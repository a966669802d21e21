//! A caller that loses its stream loses no output.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tieline_a2a::http::{Backoff, Listener};
use tieline_a2a::{Binding, CancelToken, Client, ErrorKind, Following, Reason, Server, TaskState};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

/// Relays connections, unless it has been cut.
struct Wire {
    address: SocketAddr,
    cut: Arc<Mutex<CancelToken>>,
}

impl Wire {
    async fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let wire = Self {
            address: listener.local_addr().unwrap(),
            cut: Arc::default(),
        };
        let cut = wire.cut.clone();
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let cut = cut.lock().unwrap().clone();
                let relay = async move {
                    tokio::io::copy_bidirectional(&mut near, &mut TcpStream::connect(target).await?)
                        .await
                };
                tokio::spawn(async move { cut.run_until_cancelled(relay).await });
            }
        });
        wire
    }

    fn cut(&self) {
        self.cut.lock().unwrap().cancel();
    }

    fn mend(&self) {
        *self.cut.lock().unwrap() = CancelToken::new();
    }
}

/// A server whose card leads through a wire, and a client that goes around it.
async fn behind_wire(server: Server) -> (tieline_a2a::Running, Wire, Client) {
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let (address, wire) = (listener.local_addr(), Wire::to(listener.local_addr()).await);
    let server = server
        .public_url(format!("http://{}", wire.address))
        .grpc_address(wire.address.to_string());
    let server = server.listen(listener).unwrap();
    let mut card = server.card().clone();
    card.supported_interfaces[0].url = format!("http://{address}");
    (server, wire, Client::builder().with_card(card).unwrap())
}

async fn next(following: &mut Following) -> String {
    gist(&soon(following.next()).await.unwrap().unwrap())
}

#[tokio::test]
async fn a_new_subscription_has_what_was_missed_in_its_snapshot() {
    let (release, agent) = gated();
    let (_server, client) = serve(agent).await;
    let mut first = client.stream("go").await.unwrap();
    let id = first
        .next()
        .await
        .unwrap()
        .unwrap()
        .task_id()
        .unwrap()
        .to_owned();
    for chunk in ["1", "2"] {
        release.send(chunk).await.unwrap();
        assert_eq!(gist(&first.next().await.unwrap().unwrap()), chunk);
    }
    drop(first);
    release
        .send("3")
        .await
        .and(release.send("4").await)
        .unwrap();
    let (second, _) = tokio::join!(client.subscribe(&id), release.send("5"));
    release
        .send("6")
        .await
        .and(release.send("end").await)
        .unwrap();
    assert_eq!(
        gists(second.unwrap()).await.concat(),
        "task:123456COMPLETED"
    );
}

#[tokio::test]
async fn following_gives_each_chunk_once_through_cuts() {
    let (release, agent) = gated();
    let (server, wire, direct) = behind_wire(Server::new(card(), agent)).await;
    for client in on_all(Client::builder(), &server).await {
        let mut following = client.start("go").await.unwrap();
        let id = following.task().unwrap().id.clone();
        release.send("1").await.unwrap();
        assert_eq!(
            [next(&mut following).await, next(&mut following).await],
            ["task:", "1"]
        );

        wire.cut();
        release
            .send("2")
            .await
            .and(release.send("3").await)
            .unwrap();
        until(&direct, &id, |task| task.text() == "123").await;
        wire.mend();
        assert_eq!(next(&mut following).await, "23", "{client:?}");
        release.send("4").await.unwrap();
        assert_eq!(next(&mut following).await, "4");

        // The task ends while the caller is away.
        wire.cut();
        release
            .send("5")
            .await
            .and(release.send("end").await)
            .unwrap();
        until(&direct, &id, |task| task.state().is_terminal()).await;
        assert_eq!(
            reason(direct.subscribe(&id).await),
            Some(Reason::UnsupportedOperation)
        );
        wire.mend();
        assert_eq!(
            [next(&mut following).await, next(&mut following).await],
            ["5", "COMPLETED"]
        );
        assert_eq!(following.finish().await.unwrap().text(), "12345");
    }
}

#[tokio::test]
async fn an_agent_that_does_not_stream_is_polled() {
    let (mut card, (release, agent)) = (card(), gated());
    card.capabilities.streaming = Some(false);
    let server = start(Server::new(card, agent)).await;
    let client = connect(&server).await;
    let refusal = client.stream("go").await.unwrap_err();
    assert!(refusal.kind() == ErrorKind::Unsupported && refusal.message().contains("streaming"));

    let mut following = client.start("go").await.unwrap();
    assert_eq!(next(&mut following).await, "task:");
    for (released, seen) in [("1", "1"), ("2", "2"), ("end", "COMPLETED")] {
        release.send(released).await.unwrap();
        assert_eq!(next(&mut following).await, seen);
    }
    assert!(following.next().await.is_none());
}

#[tokio::test]
async fn following_gives_up_on_an_agent_that_stays_away() {
    let (server, wire, _) = behind_wire(server()).await;
    let briefly = Backoff::new(Duration::from_millis(1), Duration::from_millis(2)).attempts(3);
    for client in on_bindings(Client::builder().retries(briefly), &server).await {
        wire.mend();
        let following = client.start("hold").await.unwrap();
        wire.cut();
        assert_eq!(
            soon(following.finish()).await.unwrap_err().kind(),
            ErrorKind::Transport
        );
    }
}

#[tokio::test]
async fn a_busy_agent_is_tried_again() {
    let server = start(server().max_turns(1)).await;
    let client = Client::builder()
        .binding(Binding::HttpJson)
        .connect(server.url())
        .await
        .unwrap();
    let held = begin(&client, "hold").await;
    let (answer, _) =
        soon(async { tokio::join!(client.run("later"), client.cancel(&held.id)) }).await;
    assert_eq!(answer.unwrap().text(), "later");
}

#[tokio::test]
async fn following_stops_at_a_question_unless_told_otherwise() {
    let (_server, client) = serve(script).await;
    let asked = client.run("ask").await.unwrap().into_task().unwrap();
    let stopped = client
        .follow(&asked.id)
        .await
        .unwrap()
        .finish()
        .await
        .unwrap();
    assert_eq!(stopped.task().unwrap().state(), &TaskState::InputRequired);
    let patient = client.follow(&asked.id).await.unwrap().through_questions();
    client.send(asked.answer("yes")).await.unwrap();
    assert_eq!(
        gists(patient.into_stream()).await,
        ["task:Which one?", "WORKING", "yes", "COMPLETED"]
    );
}

#[tokio::test]
async fn a_connection_is_kept_when_a_stream_ends_just_after_its_task() {
    use futures_util::{StreamExt, stream};
    use tieline_a2a::http::{Event, HttpService, Listener, Request, ServerOptions};

    let (report, mut callers) = tokio::sync::mpsc::channel(1);
    let answer = async move |request: Request| {
        report.send(request.remote_addr().unwrap()).await.unwrap();
        let task = r#"{"result":{"task":{"id":"a","status":{"state":"TASK_STATE_COMPLETED"}}}}"#;
        let end = tokio::time::sleep(Duration::from_millis(20));
        let events = stream::iter([Event::new(task)]).chain(stream::pending());
        request.events(events.take_until(end))
    };
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr());
    tokio::spawn(listener.serve(HttpService::new(answer, ServerOptions::new())));
    let interface = tieline_a2a::types::AgentInterface::at(url, tieline_a2a::Binding::JsonRpc);
    let mut card = card().supported_interfaces([interface]);
    card.capabilities.streaming = Some(true);
    let client = Client::builder().with_card(card).unwrap();
    let mut last = None;
    soon(async {
        loop {
            client.run("hi").await.unwrap();
            if std::mem::replace(&mut last, callers.recv().await) == last {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    })
    .await;
}
