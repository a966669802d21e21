//! HTTP/1.1 over kept-alive connections, each with one request in flight.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use httparse::Status;
use nix::poll::PollTimeout;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use crate::link::{Link, Requests, Traffic, excerpt, lines};
use crate::process::PATIENCE;

pub struct Http {
    /// The request line and the headers that every request has.
    head: String,
    epoll: Epoll,
    connections: Vec<(TcpStream, Vec<u8>)>,
}

impl Http {
    pub fn connect(address: SocketAddr, path: &str, connections: u64) -> Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let open = |index| {
            let stream = TcpStream::connect(address)?;
            stream.set_nodelay(true)?;
            stream.set_write_timeout(Some(PATIENCE))?;
            epoll.add(&stream, EpollEvent::new(EpollFlags::EPOLLIN, index))?;
            Ok((stream, Vec::new()))
        };
        let connections = (0..connections).map(open).collect::<Result<_>>()?;
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: {address}\r\nuser-agent: bench\r\n\
             content-type: application/json\r\naccept: application/json, text/event-stream\r\n"
        );
        Ok(Self {
            head,
            epoll,
            connections,
        })
    }
}

impl Link for Http {
    fn frame(&self, headers: &str, body: &[u8], wire: &mut Vec<u8>) {
        let length = format!("content-length: {}\r\n\r\n", body.len());
        for part in [&self.head, headers, &length] {
            wire.extend_from_slice(part.as_bytes());
        }
        wire.extend_from_slice(body);
    }

    fn exchange(&mut self, requests: &Requests) -> Result<Traffic> {
        let send_next = |stream: &mut TcpStream, traffic: &mut Traffic| {
            let next = traffic.sent.len();
            if next < requests.count() {
                traffic.sent.push(Instant::now());
                stream.write_all(requests.get(next))?;
            }
            anyhow::Ok(())
        };
        let mut traffic = Traffic::default();
        let mut events = vec![EpollEvent::empty(); self.connections.len()];
        let mut scratch = vec![0; 64 << 10];
        for (stream, _) in &mut self.connections {
            send_next(stream, &mut traffic)?;
        }
        while traffic.replies.len() < requests.count() {
            let timeout = PollTimeout::try_from(PATIENCE)?;
            let ready = self.epoll.wait(&mut events, timeout)?;
            ensure!(ready > 0, "no reply within {PATIENCE:?}");
            for event in &events[..ready] {
                let (stream, received) = &mut self.connections[usize::try_from(event.data())?];
                let read = stream.read(&mut scratch)?;
                ensure!(read > 0, "the server closed a connection");
                received.extend_from_slice(&scratch[..read]);
                if take_response(received, &mut traffic)? {
                    received.clear();
                    send_next(stream, &mut traffic)?;
                }
            }
        }
        Ok(traffic)
    }

    fn notify(&mut self, headers: &str, body: &[u8]) -> Result<()> {
        let requests = Requests::new(self, std::iter::once((headers, body.to_vec())));
        self.exchange(&requests).map(drop)
    }
}

/// Adds the response in `received` to `traffic`, if it is complete.
fn take_response(received: &[u8], traffic: &mut Traffic) -> Result<bool> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut head = httparse::Response::new(&mut headers);
    let Status::Complete(start) = head.parse(received)? else {
        return Ok(false);
    };
    let header = |name: &str| {
        let found = (head.headers.iter()).find(|header| header.name.eq_ignore_ascii_case(name));
        found.and_then(|header| str::from_utf8(header.value).ok())
    };
    let joined;
    let body = if header("transfer-encoding").is_some() {
        joined = join_chunks(&received[start..])?;
        joined.as_deref()
    } else {
        let length = header("content-length").map_or(Ok(0), str::parse::<usize>)?;
        received.get(start..start + length)
    };
    let Some(body) = body else { return Ok(false) };
    let status = head.code.unwrap_or_default();
    ensure!(status / 100 == 2, "HTTP {status}: {}", excerpt(body));

    if header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream")) {
        lines(body)
            .filter_map(|line| Some(line.strip_prefix(b"data:")?.trim_ascii()))
            .filter(|data| !data.is_empty())
            .for_each(|data| traffic.push_message(data));
    } else if !body.is_empty() {
        traffic.push_message(body.trim_ascii());
    }
    traffic.end_reply(Instant::now(), header("mcp-session-id").map(str::to_owned));
    Ok(true)
}

/// A chunked body, once its last chunk is there.
fn join_chunks(mut rest: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    loop {
        let size = httparse::parse_chunk_size(rest).map_err(|error| anyhow!("{error}"))?;
        let Status::Complete((start, size)) = size else {
            return Ok(None);
        };
        let end = start + usize::try_from(size)?;
        let Some(after) = rest.get(end + "\r\n".len()..) else {
            return Ok(None);
        };
        if size == 0 {
            return Ok(Some(body));
        }
        body.extend_from_slice(&rest[start..end]);
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_taken_only_when_whole() {
        let response = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\
            transfer-encoding: chunked\r\n\r\n\
            9\r\ndata: 1\n\n\r\nF\r\ndata:\n\ndata:2\n\n\r\n0\r\n\r\n";
        let mut traffic = Traffic::default();
        for end in 0..response.len() {
            assert!(!take_response(&response[..end], &mut traffic).unwrap());
        }
        assert!(take_response(response, &mut traffic).unwrap());
        assert_eq!(traffic.messages(&traffic.replies[0]), [b"1", b"2"]);
    }
}
