//! An answer counts only once the client has read it, whichever way the two are connected.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use super::is_collected;
use crate::support::{Running, Sandbox, wait_until};

#[derive(Debug, Clone, Copy)]
enum Wiring {
    Pipes,
    Sockets,
    OneSocket,
}

const WIRINGS: [Wiring; 3] = [Wiring::Pipes, Wiring::Sockets, Wiring::OneSocket];

/// A client whose call to `await` has been answered, and which has not read the answer.
struct Unread {
    sandbox: Sandbox,
    server: Running,
    input: File,
    output: File,
    id: String,
}

impl Unread {
    fn new(wiring: Wiring) -> Self {
        let channel = || -> (OwnedFd, OwnedFd) {
            if let Wiring::Pipes = wiring {
                let (reader, writer) = std::io::pipe().unwrap();
                return (reader.into(), writer.into());
            }
            let (one, other) = UnixStream::pair().unwrap();
            (one.into(), other.into())
        };
        let (their_input, input) = channel();
        let (output, their_output) = match wiring {
            Wiring::OneSocket => (input.try_clone().unwrap(), their_input.try_clone().unwrap()),
            _ => channel(),
        };
        let sandbox = Sandbox::new();
        let id = sandbox.launch("echo the answer");
        let mut call = sandbox.agentctl(["mcp"]);
        call.command.stdin(their_input);
        let server = call.stdout(their_output).spawn();
        let mut client = Self { sandbox, server, input: input.into(), output: output.into(), id };

        let info = json!({"name": "any", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info});
        client.send(json!({"id": 0, "method": "initialize", "params": hello}));
        client.read_line();
        client.send(json!({"method": "notifications/initialized"}));
        client.call(1, "await", json!({"ids": [client.id]}));
        wait_until("it answers", || rustix::io::ioctl_fionread(&client.output).unwrap() > 0);
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.input.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn call(&mut self, id: u64, tool: &str, arguments: Value) {
        let params = json!({"name": tool, "arguments": arguments});
        self.send(json!({"id": id, "method": "tools/call", "params": params}));
    }

    /// Messages are taken in order, so once a launch has run, all before it have been dealt with.
    fn sync(&mut self, id: u64) {
        let before = self.sandbox.ok(["recent"])["count"].take();
        self.call(id, "run", json!({"argv": ["true"]}));
        wait_until("the launch runs", || self.sandbox.ok(["recent"])["count"] != before);
    }

    fn read_line(&mut self) -> String {
        let mut line = String::new();
        BufReader::with_capacity(1, &self.output).read_line(&mut line).unwrap();
        line
    }

    /// Goes away, and says whether the work was collected by the time the server had exited.
    fn leave(self) -> bool {
        drop((self.output, self.input));
        self.server.finish();
        is_collected(&self.sandbox, &self.id)
    }
}

#[test]
fn a_client_that_dies_without_reading_its_answer_has_collected_nothing() {
    for wiring in WIRINGS {
        assert!(!Unread::new(wiring).leave(), "{wiring:?}");
        let mut lingers = Unread::new(wiring);
        lingers.sync(2);
        assert!(!lingers.leave(), "{wiring:?}");
    }
}

#[test]
fn a_cancellation_that_arrives_while_the_answer_lies_unread_leaves_the_work_open() {
    for wiring in WIRINGS {
        let mut client = Unread::new(wiring);
        client.send(json!({"method": "notifications/cancelled", "params": {"requestId": 1}}));
        client.sync(2);
        assert!(client.read_line().contains("the answer"));
        assert!(client.read_line().contains("started"));
        assert!(!client.leave(), "{wiring:?}");
    }
}

#[test]
fn an_answer_that_is_read_late_collects_although_the_client_cancels_and_goes_at_once() {
    for wiring in WIRINGS {
        let mut client = Unread::new(wiring);
        client.sync(2);
        assert!(!is_collected(&client.sandbox, &client.id), "{wiring:?}");
        assert!(client.read_line().contains("the answer"));
        client.send(json!({"method": "notifications/cancelled", "params": {"requestId": 1}}));
        assert!(client.leave(), "{wiring:?}");
    }
}
