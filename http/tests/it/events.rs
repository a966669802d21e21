use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::{HeaderValue, StatusCode};
use tieline_http::{
    Body, Bytes, Event, EventStream, HttpErrorKind, HttpService, Request, ServerOptions, response,
};
use tokio::time::{Instant, sleep};

use crate::support::{chunk, fetch, get, options, serve, soon, text};

#[tokio::test]
async fn text_cannot_break_out_of_its_field() {
    let event = Event::new("a\r\nb\rid: 9\n")
        .name("x\ndata: y")
        .id("1\r\n\n")
        .retry(Duration::from_secs(2));
    let service = HttpService::new(
        async move |request: Request| request.events(stream::iter([event])),
        ServerOptions::new(),
    );
    let response = get(&service, "/", &[]).await;
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    assert_eq!(response.headers()["x-accel-buffering"], "no");
    let expected = "event: xdata: y\nid: 1\nretry: 2000\ndata: a\ndata: b\ndata: id: 9\ndata: \n\n";
    assert_eq!(text(response).await, expected);
}

#[tokio::test(start_paused = true)]
async fn silence_gets_keep_alives_until_the_service_closes() {
    let endpoint = async |request: Request| {
        let late = stream::once(sleep(Duration::from_secs(20))).map(|()| Event::new("x"));
        request.events(late.chain(stream::pending()).take_until(request.closing()))
    };
    let service = HttpService::new(endpoint, ServerOptions::new());
    let (start, mut body) = (Instant::now(), get(&service, "/", &[]).await.into_body());
    for (second, expected) in [
        (15, ": keep-alive\n\n"),
        (20, "data: x\n\n"),
        (35, ": keep-alive\n\n"),
    ] {
        assert_eq!(chunk(&mut body).await.unwrap(), expected);
        assert_eq!(start.elapsed().as_secs(), second);
    }
    service.close();
    assert_eq!(chunk(&mut body).await, None);
}

#[tokio::test]
async fn what_the_server_writes_the_client_reads() {
    let sent = [
        Event::new(" é\n\nz"),
        Event::new("").id("1"),
        Event::new("{}").name("endpoint").id("2"),
    ];
    let copy = sent.clone();
    let url = serve(async move |request: Request| request.events(stream::iter(copy))).await;
    let response = fetch(options(), &url).await.unwrap();
    assert!(response.is_event_stream());
    assert_eq!(
        response
            .events()
            .map(Result::unwrap)
            .collect::<Vec<_>>()
            .await,
        sent
    );
}

/// Reads `start`, sent a byte at a time and followed by `filler` without end.
async fn read(start: String, filler: Option<&'static str>, limit: usize) -> EventStream {
    let url = serve(async move |_: Request| {
        let bytes = start
            .into_bytes()
            .into_iter()
            .map(|byte| Bytes::from(vec![byte]));
        let body = Body::stream(stream::iter(
            bytes.chain(filler.map(Bytes::from).into_iter().cycle()),
        ));
        response::typed(
            StatusCode::OK,
            HeaderValue::from_static("text/event-stream"),
            body,
        )
    });
    fetch(options().max_response(limit), &url.await)
        .await
        .unwrap()
        .events()
}

#[tokio::test]
async fn other_servers_streams_are_read_as_the_standard_says() {
    let stream = "\u{feff}: hi\r\n\r\ndata:é\r\nwho: me\r\n\r\nid: 7\rretry: 500\r\rdata: cut off";
    let mut events = read(stream.into(), None, 100).await;
    assert_eq!(events.next().await.unwrap().unwrap(), Event::new("é"));
    assert!(events.next().await.is_none());
    assert_eq!(
        (events.last_event_id(), events.retry()),
        (Some("7"), Some(Duration::from_millis(500)))
    );
}

#[tokio::test]
async fn an_event_may_reach_the_limit_but_not_pass_it() {
    let full = format!("data: {}\n\n", "x".repeat(100));
    let over = format!("data: {}\n\n", "x".repeat(101));
    for (tail, filler) in [(&*over, None), ("data: ", Some("x")), ("", Some("data:\n"))] {
        let mut events = read(format!("{full}{full}{tail}"), filler, 100).await;
        for _ in 0..2 {
            assert_eq!(events.next().await.unwrap().unwrap().data.len(), 100);
        }
        let error = soon(events.next()).await.unwrap().unwrap_err();
        assert!(error.kind() == HttpErrorKind::TooLarge && error.to_string().contains("100 bytes"));
        assert!(events.next().await.is_none());
    }
}

#[tokio::test]
async fn small_events_do_not_inherit_the_room_of_a_large_one() {
    let url = serve(async |request: Request| {
        let large = Event::new("x".repeat(1 << 20)).id("1");
        request.events(stream::iter([large, Event::new("small")]))
    });
    let events = fetch(options(), &url.await).await.unwrap().events();
    let small = events.skip(1).next().await.unwrap().unwrap();
    assert_eq!(small.id.as_deref(), Some("1"));
    assert!(Vec::from(small.data).capacity() < 1024);
}
