//! An MCP client that can also misbehave.

use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Write};

use serde_json::{Value, json};

use super::{Call, Running, Sandbox};

pub struct McpClient {
    pub server: Running,
    pub input: Option<PipeWriter>,
    pub output: Option<BufReader<PipeReader>>,
    /// The `_meta` of each call.
    pub meta: Value,
    pub greeting: Value,
    last_id: u64,
}

impl Sandbox {
    /// Connects as the client `name`.
    pub fn mcp(&self, name: &str) -> McpClient {
        McpClient::connect(self.agentctl(["mcp"]), name)
    }
}

impl McpClient {
    pub fn connect(call: Call, name: &str) -> Self {
        Self::connect_with_version(call, name, "2025-06-18")
    }

    pub fn connect_with_version(mut call: Call, name: &str, version: &str) -> Self {
        let ((their_input, input), (output, their_output)) =
            (std::io::pipe().unwrap(), std::io::pipe().unwrap());
        call.command.stdin(their_input);
        let (server, output) = (call.stdout(their_output).spawn(), Some(BufReader::new(output)));
        let (meta, greeting) = (json!({}), Value::Null);
        let mut client = Self { server, input: Some(input), output, meta, greeting, last_id: 0 };
        let info = json!({"name": name, "version": "1"});
        let params = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": info});
        client.greeting = client.request("initialize", params)["result"].take();
        client.send_line(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    pub fn send_line(&mut self, line: impl std::fmt::Display) {
        self.input.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Fails if stdout holds anything but protocol.
    #[track_caller]
    pub fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.output.as_mut().unwrap().read_line(&mut line).unwrap();
        let message: Value = line.parse().unwrap_or_else(|_| panic!("not a message: {line:?}"));
        assert_eq!(message["jsonrpc"], "2.0");
        message
    }

    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send_line(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
        self.last_id
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let (id, response) = (self.send(method, params), self.receive());
        assert_eq!(response["id"], id, "{response}");
        response
    }

    /// Sends a call, and returns its id without waiting.
    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments, "_meta": self.meta}))
    }

    pub fn cancel(&mut self, id: u64) {
        let params = json!({"requestId": id});
        self.send_line(
            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}),
        );
    }

    /// The text of the next message, which must be the result of the call `id`.
    #[track_caller]
    pub fn result(&mut self, id: u64, is_error: bool) -> String {
        let response = self.receive();
        assert_eq!(
            (&response["id"], &response["result"]["isError"]),
            (&json!(id), &json!(is_error)),
            "{response}"
        );
        assert_eq!(response["result"].get("structuredContent"), None);
        response["result"]["content"][0]["text"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn ok(&mut self, tool: &str, arguments: Value) -> String {
        let id = self.begin(tool, arguments);
        self.result(id, false)
    }

    #[track_caller]
    pub fn refused(&mut self, tool: &str, arguments: Value) -> String {
        let id = self.begin(tool, arguments);
        self.result(id, true)
    }

    /// The ID of the execution that the call starts.
    #[track_caller]
    pub fn launch(&mut self, tool: &str, arguments: Value) -> String {
        let (_, offered) = offered_call(&self.ok(tool, arguments)).unwrap();
        offered["ids"][0].as_str().unwrap().into()
    }

    /// Returns once the server has done all that follows its last answer.
    pub fn settle(&mut self) {
        self.ok("inbox", json!({}));
    }
}

/// The tool and the arguments that a result offers last.
pub fn offered_call(text: &str) -> Option<(String, Value)> {
    let (tool, arguments) =
        text.lines().rev().find_map(|line| line.strip_prefix("  tool "))?.split_once(' ')?;
    Some((tool.into(), arguments.parse().ok()?))
}
