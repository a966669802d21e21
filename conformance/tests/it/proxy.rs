//! Proxies that apply [faults](crate::fault) to the frames of a sound peer.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tieline_http::{ClientOptions, reqwest};

use crate::fault::Passing;

/// Stands for a byte that is not UTF-8.
const BAD_BYTE: char = '¤';

type Requests = Mutex<HashMap<(char, String), String>>;

/// Joins a client to a server that speaks lines over TCP. With `has_headers` the client speaks LSP's framing.
pub(crate) fn streams(
    input: impl Read + Send + 'static,
    output: impl Write + Send + 'static,
    server: SocketAddr,
    faults: String,
    has_headers: bool,
) {
    let server = TcpStream::connect(server).unwrap();
    server.set_nodelay(true).unwrap();
    let (output, requests) = (
        Arc::new(Mutex::new(Some(output))),
        Arc::new(Requests::default()),
    );
    let to_client = {
        let output = output.clone();
        move |passing: &Passing, text: &str| {
            let header = passing
                .framing
                .as_deref()
                .unwrap_or("Content-Length: #\r\n\r\n")
                .replace('#', &text.len().to_string());
            let text = if has_headers {
                header + text
            } else {
                format!("{text}\n")
            };
            let parts: Vec<_> = text.split(BAD_BYTE).map(str::as_bytes).collect();
            let _ = output
                .lock()
                .unwrap()
                .as_mut()
                .map(|output| output.write_all(&parts.join(&0xFF)));
        }
    };
    let upward = {
        let (mut server, requests, faults, to_client) = (
            server.try_clone().unwrap(),
            requests.clone(),
            faults.clone(),
            to_client.clone(),
        );
        move || {
            let mut input = BufReader::new(input);
            while let Some((text, mut cause)) = read(&mut input, has_headers) {
                cause += if input.buffer().is_empty() {
                    ""
                } else {
                    "(queued)"
                };
                let passing = pass(&requests, &text, cause, &faults, '>');
                passing
                    .answer
                    .iter()
                    .for_each(|answer| to_client(&passing, answer));
                if passing.exits {
                    let _ = server.shutdown(Shutdown::Both);
                }
                passing
                    .frames()
                    .for_each(|text| drop(server.write_all(format!("{text}\n").as_bytes())));
            }
            if !Passing::new("(end)", "").apply(&faults, '>').holds {
                let _ = server.shutdown(Shutdown::Write);
            }
        }
    };
    thread::spawn(upward);
    for text in BufReader::new(server).lines().map_while(Result::ok) {
        let passing = pass(&requests, &text, String::new(), &faults, '<');
        passing.frames().for_each(|text| to_client(&passing, text));
    }
    output.lock().unwrap().take();
}

/// A frame, and its header.
fn read(input: &mut impl BufRead, has_headers: bool) -> Option<(String, String)> {
    let (mut bytes, mut header) = (Vec::new(), String::new());
    if has_headers {
        while !header.ends_with("\r\n\r\n") {
            input
                .read_line(&mut header)
                .ok()
                .filter(|length| *length > 0)?;
        }
        bytes.resize(header.split_whitespace().nth(1)?.parse().ok()?, 0);
        input.read_exact(&mut bytes).ok()?;
    } else {
        input
            .read_until(b'\n', &mut bytes)
            .ok()
            .filter(|length| *length > 0)?;
        bytes.pop();
    }
    header += if bytes.len() > 100_000 { "(large)" } else { "" };
    header += if bytes.starts_with("\u{FEFF}".as_bytes()) {
        "(bom)"
    } else {
        ""
    };
    header += if bytes.ends_with(b"\r") { "(cr)" } else { "" };
    Some((String::from_utf8_lossy(&bytes).into_owned(), header))
}

fn pass(
    requests: &Requests,
    text: &str,
    mut cause: String,
    faults: &str,
    direction: char,
) -> Passing {
    let json: Value = text.parse().unwrap_or_default();
    let (mut requests, id) = (requests.lock().unwrap(), json["id"].to_string());
    if json.get("method").is_none() {
        cause += requests
            .get(&(if direction == '<' { '>' } else { '<' }, id))
            .map_or("", |request| request);
    } else if json.get("id").is_some() {
        requests.insert((direction, id), text.to_owned());
    }
    drop(requests);
    Passing::new(text, &cause).apply(faults, direction)
}

/// Serves on the current runtime. Returns the URL that stands for `url`.
pub(crate) async fn http(url: &str, faults: String) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (ours, theirs) = (
        listener.local_addr().unwrap().to_string(),
        url.split('/').nth(2).unwrap().to_owned(),
    );
    let url = url.replace(&theirs, &ours);
    let client = ClientOptions::new().build().unwrap();
    let forward = async move |request: Request| {
        let (head, body) = request.into_parts();
        let body = String::from_utf8_lossy(&to_bytes(body, usize::MAX).await.unwrap()).into_owned();
        let about =
            format!("{} {} {:?}", head.method, head.uri, head.headers).replace("\": \"", ":");
        let sent = Passing {
            headers: head.headers,
            ..Passing::new(&body, &about)
        };
        let mut sent = sent.apply(&faults, '>');
        sent.headers.remove("content-length");
        let onward = client
            .request(head.method, format!("http://{theirs}{}", head.uri))
            .headers(sent.headers)
            .body(sent.text);
        let Ok(answer) = client.send(onward).await else {
            return Response::new(Body::empty());
        };
        let (answer, cause) = (
            reqwest::Response::from(answer.into_http()),
            format!("{body} {about}"),
        );
        let faults = faults.replace("$origin", &format!("http://{ours}"));
        respond(answer, cause, faults, move |text| {
            text.replace(&theirs, &ours)
        })
        .await
    };
    tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(forward)).await });
    url
}

async fn respond(
    mut answer: reqwest::Response,
    cause: String,
    faults: String,
    relocate: impl Fn(&str) -> String,
) -> Response {
    let is_stream = answer
        .headers()
        .get("content-type")
        .is_some_and(|kind| kind == "text/event-stream");
    let mut head = Passing::new(
        "",
        &format!("{cause} {}", if is_stream { "(stream)" } else { "" }),
    );
    (head.status, head.headers) = (answer.status().as_u16(), answer.headers().clone());
    while let Some(chunk) = if is_stream {
        None
    } else {
        answer.chunk().await.unwrap_or_default()
    } {
        head.text += &String::from_utf8_lossy(&chunk);
    }
    head.text = relocate(&head.text);
    let mut head = head.apply(&faults, '<');
    ["content-length", "transfer-encoding"]
        .iter()
        .for_each(|name| drop(head.headers.remove(*name)));
    let rest = stream::unfold((answer, String::new()), move |(mut answer, mut buffer)| {
        let (cause, faults) = (cause.clone(), faults.clone());
        async move {
            while !buffer.contains('\n') {
                buffer += &String::from_utf8_lossy(&answer.chunk().await.ok()??);
            }
            let (line, buffer) = buffer
                .split_once('\n')
                .map(|(line, rest)| (line.to_owned(), rest.to_owned()))?;
            let text = match line
                .strip_prefix("data:")
                .filter(|data| !data.trim().is_empty())
            {
                Some(data) => Passing::new(data.trim(), &cause)
                    .apply(&faults, '<')
                    .frames()
                    .map(|text| format!("data: {text}\n"))
                    .collect::<Vec<_>>()
                    .join("\n"),
                None => line + "\n",
            };
            Some((text, (answer, buffer)))
        }
    });
    let open = stream::pending().take(usize::from(head.holds));
    let chunks = stream::iter([head.text])
        .chain(rest)
        .chain(open)
        .map(Ok::<_, std::io::Error>);
    let mut response = Response::new(Body::from_stream(chunks));
    (*response.status_mut(), *response.headers_mut()) =
        (head.status.try_into().unwrap(), head.headers);
    response
}
