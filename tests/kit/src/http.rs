//! As much HTTP/1.1 as the CLIs need: one request for each connection.

use std::fmt::Display;
use std::io::{self, BufRead, Write};

use serde_json::{Value, json};

pub(crate) struct Request {
    /// Without the query string.
    pub path: String,
    pub body: Vec<u8>,
}

impl Request {
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let request_line = read_line(input)?;
        let path = request_line.split([' ', '?']).nth(1).unwrap_or_default().to_owned();

        let mut length = 0;
        let mut chunked = false;
        loop {
            let header = read_line(input)?.to_ascii_lowercase();
            match header.split_once(':') {
                Some(("content-length", value)) => length = parse_size(value, 10)?,
                Some(("transfer-encoding", value)) => chunked = value.trim() == "chunked",
                Some(_) => {}
                None => break,
            }
        }

        let body = if chunked { read_chunks(input)? } else { read_bytes(input, length)? };
        Ok(Self { path, body })
    }
}

fn read_chunks(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let size = parse_size(&read_line(input)?, 16)?;
        body.extend(read_bytes(input, size)?);
        read_line(input)?;
        if size == 0 {
            return Ok(body);
        }
    }
}

fn read_bytes(input: &mut impl BufRead, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn read_line(input: &mut impl BufRead) -> io::Result<String> {
    input.lines().next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
}

fn parse_size(text: &str, radix: u32) -> io::Result<usize> {
    usize::from_str_radix(text.trim(), radix).map_err(io::Error::other)
}

pub(crate) struct Response {
    status: u16,
    content_type: &'static str,
    /// Further header lines, each with its line end.
    headers: String,
    body: String,
    delivery: Delivery,
}

/// How much of a response is sent before the connection is closed.
enum Delivery {
    Whole,
    /// The first event, or half of the body if that is less.
    Beginning,
    Nothing,
}

impl Response {
    fn new(content_type: &'static str, body: String) -> Self {
        Self { status: 200, content_type, headers: String::new(), body, delivery: Delivery::Whole }
    }

    pub fn json(document: &Value) -> Self {
        Self::new("application/json", document.to_string())
    }

    pub fn failure(status: u16, document: &Value) -> Self {
        Self { status, ..Self::json(document) }
    }

    /// Closes the connection without a word.
    pub fn none() -> Self {
        Self { delivery: Delivery::Nothing, ..Self::json(&Value::Null) }
    }

    pub fn cut_short(self) -> Self {
        Self { delivery: Delivery::Beginning, ..self }
    }

    pub fn header(mut self, name: &str, value: impl Display) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// An error in a shape that the clients of all four APIs understand.
    pub fn error(status: u16, message: &str) -> Self {
        let error = json!({"type": "api_error", "code": status, "message": message});
        Self::failure(status, &json!({"type": "error", "error": error}))
    }

    /// Server-sent events without names.
    pub fn events(data: impl IntoIterator<Item = String>) -> Self {
        Self::event_stream(data.into_iter().map(|data| format!("data: {data}\n\n")))
    }

    /// Server-sent events, each named after its `type` field.
    pub fn typed_events(events: impl IntoIterator<Item = Value>) -> Self {
        Self::event_stream(events.into_iter().map(|event| {
            format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
        }))
    }

    pub fn event_stream(frames: impl Iterator<Item = String>) -> Self {
        Self::new("text/event-stream", frames.collect())
    }

    pub fn write(&self, output: &mut impl Write) -> io::Result<()> {
        let Self { status, content_type, headers, body, delivery } = self;
        let sent = match delivery {
            Delivery::Whole => body.len(),
            Delivery::Beginning => body.find("\n\n").map_or(0, |end| end + 2).min(body.len() / 2),
            Delivery::Nothing => return Ok(()),
        };
        // Some CLIs cannot be told not to retry, but they can be told not to wait.
        let retry =
            if *status == 200 || !headers.is_empty() { "" } else { "Retry-After-Ms: 1\r\n" };
        let head = format!(
            "HTTP/1.1 {status} Scripted\r\nContent-Type: {content_type}\r\n{retry}{headers}\
             Content-Length: {}\r\nConnection: close\r\n\r\n",
            body.len()
        );
        output.write_all(&[head.as_bytes(), &body.as_bytes()[..sent]].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunked_body_is_joined() {
        let raw = "POST /a?b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n";
        let request = Request::read(&mut raw.as_bytes()).unwrap();
        assert_eq!((request.path.as_str(), request.body.as_slice()), ("/a", &b"abc"[..]));
    }
}
