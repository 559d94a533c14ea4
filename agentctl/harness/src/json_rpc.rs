//! One end of a JSON-RPC connection that carries one message a line. It knows no method, so any
//! driver whose CLI speaks JSON-RPC can use it.

use serde_json::{Value, json};

use crate::json::{Any, Field, Text, shapes};

const METHOD_NOT_FOUND: i64 = -32601;

shapes! {
    /// A request has a `method` and an `id`, a notification no `id`, a response no `method`.
    pub struct Message<'a> {
        id: u64,
        method: Text,
        params: Any,
        result: Any,
        error: Error<'a>,
    }

    pub struct Error<'a> {
        pub code: i64,
        message: Text,
        data: Any,
    }
}

/// Numbers our requests, and matches each response to the `Purpose` for which it was asked.
#[derive(Debug)]
pub struct Peer<Purpose> {
    last_id: u64,
    /// The requests that have had no response yet.
    pending: Vec<(u64, Purpose)>,
}

/// What the other end has sent.
pub enum Incoming<'a, Purpose> {
    /// It must be answered with [`response`] or [`method_not_found`], or its sender waits forever.
    Request {
        id: Value,
        method: String,
        params: Field<'a, Any>,
    },
    Notification {
        method: String,
        params: Field<'a, Any>,
    },
    Result(Purpose, Field<'a, Any>),
    Error(Purpose, Error<'a>),
}

impl<Purpose> Default for Peer<Purpose> {
    fn default() -> Self {
        Self { last_id: 0, pending: Vec::new() }
    }
}

impl<Purpose: PartialEq> Peer<Purpose> {
    /// Returns the line to send.
    pub fn request(&mut self, purpose: Purpose, method: &str, params: Value) -> Vec<u8> {
        self.last_id += 1;
        self.pending.push((self.last_id, purpose));
        line(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}))
    }

    pub fn awaits(&self, purpose: Purpose) -> bool {
        self.pending.iter().any(|(_, pending)| *pending == purpose)
    }

    /// Returns `None` for a response to no pending request. Each end numbers its own requests, so
    /// a message with a method is never a response, whatever its id.
    pub fn receive<'a>(&mut self, message: &Message<'a>) -> Option<Incoming<'a, Purpose>> {
        if let Some(method) = message.method.short() {
            let params = message.params;
            return Some(match message.request_id() {
                Some(id) => Incoming::Request { id, method, params },
                None => Incoming::Notification { method, params },
            });
        }
        let id = message.id.get()?;
        let index = self.pending.iter().position(|(pending, _)| *pending == id)?;
        let (_, purpose) = self.pending.swap_remove(index);
        if message.error.is_present() {
            Some(Incoming::Error(purpose, message.error.or_default()))
        } else {
            Some(Incoming::Result(purpose, message.result))
        }
    }
}

impl Message<'_> {
    /// The request's `id`, a number or a string, which the response must repeat.
    fn request_id(&self) -> Option<Value> {
        let number = self.id.cast::<i64>().get().map(Value::from);
        number.or_else(|| self.id.cast::<Text>().short().map(Value::from))
    }
}

impl Error<'_> {
    /// The message is often only "Internal error", and then the cause is in `data`.
    pub fn cause(&self) -> Option<String> {
        let as_json = || self.data.as_printed().filter(|json| !matches!(*json, "{}" | "\"\""));
        let data: Option<String> =
            self.data.cast::<Text>().short().or_else(|| as_json().map(String::from));
        self.message.short().into_iter().chain(data).reduce(|a, b| format!("{a}: {b}"))
    }
}

pub fn notification(method: &str, params: Value) -> Vec<u8> {
    line(&json!({"jsonrpc": "2.0", "method": method, "params": params}))
}

pub fn response(id: Value, result: Value) -> Vec<u8> {
    line(&json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

pub fn method_not_found(id: Value) -> Vec<u8> {
    let error = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
    line(&json!({"jsonrpc": "2.0", "id": id, "error": error}))
}

fn line(message: &Value) -> Vec<u8> {
    format!("{message}\n").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn receive(peer: &mut Peer<char>, line: &str) -> String {
        match peer.receive(&crate::json::object(line).unwrap()) {
            Some(Incoming::Request { id, method, .. }) => format!("request {id} {method}"),
            Some(Incoming::Notification { method, .. }) => format!("notification {method}"),
            Some(Incoming::Result(purpose, _)) => format!("result {purpose}"),
            Some(Incoming::Error(purpose, error)) => {
                format!("{} {purpose}", error.cause().unwrap())
            }
            None => "ignored".into(),
        }
    }

    #[test]
    fn each_response_finds_its_request_once_and_in_any_order() {
        let peer = &mut Peer::default();
        peer.request('a', "first", json!({}));
        peer.request('b', "second", json!({}));
        assert_eq!(receive(peer, r#"{"id":1,"method":"ask"}"#), "request 1 ask");
        assert_eq!(receive(peer, r#"{"method":"tell"}"#), "notification tell");
        assert_eq!(receive(peer, r#"{"id":2,"error":{"message":"refused"}}"#), "refused b");
        assert!(peer.awaits('a') && !peer.awaits('b'));
        assert_eq!(receive(peer, r#"{"id":2,"result":{}}"#), "ignored");
        assert_eq!(receive(peer, r#"{"id":1,"result":null}"#), "result a");
    }
}
