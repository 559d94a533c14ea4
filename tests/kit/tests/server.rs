//! The model server, driven over HTTP with no CLI.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use agentctl_testkit::{Entry, ModelServer, Reply, follow_directives};
use serde_json::{Value, json};

const CHAT: &str = "/v1/chat/completions";
const PATIENCE: Duration = Duration::from_secs(30);

fn send(server: &ModelServer, path: &str, body: &Value) -> TcpStream {
    let mut stream = TcpStream::connect(server.url().trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let body = body.to_string();
    write!(stream, "POST {path} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    stream
}

fn receive(mut stream: TcpStream) -> String {
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn chat_request(prompt: &str, tool: &str) -> Value {
    json!({
        "messages": [{"role": "user", "content": prompt}],
        "tools": [{"function": {"name": tool}}],
    })
}

/// Checks that `request` reads as the one history that all the wires tell, and returns the
/// events in which the model says "next" and runs `pwd`.
fn exchange(path: &str, request: &Value) -> Vec<Value> {
    let server = ModelServer::start(|_| Reply::say_then_shell("next", "pwd"));
    let response = receive(send(&server, path, request));

    let heard = &server.conversations()[0];
    assert_eq!((heard.model.as_str(), heard.system.as_str()), ("m", "rules"));
    assert_eq!(
        heard.entries,
        [
            Entry::User("list".into()),
            Entry::Assistant("looking".into()),
            Entry::ShellCall("ls".into()),
            Entry::ShellResult("file".into()),
        ]
    );
    assert_eq!((heard.last_user_text(), heard.last_shell_output()), ("list", "file"));
    assert_eq!(heard.steps_since_last_user(), 1);

    let data = response.lines().filter_map(|line| line.strip_prefix("data: "));
    data.filter(|it| *it != "[DONE]").map(|it| serde_json::from_str(it).unwrap()).collect()
}

#[test]
fn anthropic_messages() {
    let request = json!({
        "model": "m",
        "system": [{"type": "text", "text": "rules"}],
        "tools": [{"name": "Read"}, {"name": "Bash"}],
        "messages": [
            {"role": "user", "content": "list"},
            {"role": "assistant", "content": [
                {"type": "text", "text": "looking"},
                {"type": "tool_use", "name": "Bash", "input": {"command": "ls"}},
            ]},
            {"role": "user", "content": [{"type": "tool_result", "content": "file"}]},
        ],
    });
    let events = exchange("/v1/messages?beta=true", &request);
    assert_eq!(events[2]["delta"]["text"], "next");
    assert_eq!(events[4]["content_block"]["name"], "Bash");
    assert_eq!(events[5]["delta"]["partial_json"], r#"{"command":"pwd"}"#);
    assert_eq!(events[7]["delta"]["stop_reason"], "tool_use");
}

#[test]
fn openai_responses() {
    let request = json!({
        "model": "m",
        "instructions": "rules",
        "tools": [{"name": "exec_command", "parameters": {"properties": {"cmd": {}}}}],
        "input": [
            {"type": "message", "role": "user", "content": [{"text": "list"}]},
            {"type": "message", "role": "assistant", "content": [{"text": "looking"}]},
            {"type": "function_call", "name": "exec_command", "arguments": r#"{"cmd":"ls"}"#},
            {"type": "function_call_output", "output": "file"},
        ],
    });
    let events = exchange("/v1/responses", &request);
    assert_eq!(events[1]["item"]["content"][0]["text"], "next");
    assert_eq!(events[2]["item"]["arguments"], r#"{"cmd":"pwd"}"#);
    assert_eq!(events[3]["type"], "response.completed");
}

#[test]
fn chat_completions() {
    let request = json!({
        "model": "m",
        "tools": [{"function": {"name": "bash", "parameters": {"required": ["i", "command"]}}}],
        "messages": [
            {"role": "system", "content": "rules"},
            {"role": "user", "content": "list"},
            {"role": "assistant", "content": "looking", "tool_calls": [
                {"function": {"name": "bash", "arguments": r#"{"command":"ls"}"#}},
            ]},
            {"role": "tool", "content": "file"},
        ],
    });
    let events = exchange(CHAT, &request);
    let delta = &events[0]["choices"][0]["delta"];
    assert_eq!(delta["content"], "next");
    assert_eq!(
        delta["tool_calls"][0]["function"]["arguments"],
        r#"{"i":"Running a scripted command","command":"pwd"}"#
    );
    assert_eq!(events[1]["choices"][0]["finish_reason"], "tool_calls");
}

#[test]
fn gemini() {
    let request = json!({
        "systemInstruction": {"parts": [{"text": "rules"}]},
        "tools": [{"functionDeclarations": [{"name": "run_shell_command"}]}],
        "contents": [
            {"role": "user", "parts": [{"text": "list"}]},
            {"role": "model", "parts": [
                {"text": "looking"},
                {"functionCall": {"name": "run_shell_command", "args": {"command": "ls"}}},
            ]},
            {"role": "user", "parts": [{"functionResponse": {"response": {"output": "file"}}}]},
        ],
    });
    let events = exchange("/v1beta/models/m:streamGenerateContent?alt=sse", &request);
    let call = json!({"functionCall": {"name": "run_shell_command", "args": {"command": "pwd"}}});
    assert_eq!(events[0]["candidates"][0]["content"]["parts"], json!([{"text": "next"}, call]));
}

#[test]
fn a_request_without_tools_does_not_reach_the_script() {
    let server = ModelServer::start(|_| Reply::Fail(500));
    let title = json!({"messages": [{"role": "user", "content": "Name this session."}]});
    assert!(receive(send(&server, CHAT, &title)).starts_with("HTTP/1.1 200"));
    assert_eq!(server.conversations(), []);
    assert_eq!(server.request_count(), 0);
}

#[test]
fn each_request_is_recorded_with_its_arrival_time() {
    let server = ModelServer::start(follow_directives);
    receive(send(&server, CHAT, &chat_request("first", "bash")));
    let between = Instant::now();
    receive(send(&server, CHAT, &chat_request("second", "bash")));

    let [first, second] = &server.requests()[..] else { panic!("expected two requests") };
    assert!(first.arrived <= between && between <= second.arrived);
    assert_eq!(second.conversation.last_user_text(), "second");
    assert_eq!(server.request_count(), 2);
}

#[test]
fn failures_have_their_status() {
    let server = ModelServer::start(follow_directives);
    for (path, prompt, status) in
        [(CHAT, "[[fail 429]]", 429), (CHAT, "[[sh ls]]", 400), ("/other", "", 404)]
    {
        let response = receive(send(&server, path, &chat_request(prompt, "read")));
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{response}");
    }
}

#[test]
fn a_hung_request_holds_up_no_other_and_ends_with_the_server() {
    let server = ModelServer::start(follow_directives);
    let hung = send(&server, CHAT, &chat_request("[[hang]]", "bash"));
    server.wait_for(PATIENCE, |conversation| conversation.contains("[[hang]]"));
    assert!(receive(send(&server, CHAT, &chat_request("[[say hello]]", "bash"))).contains("hello"));
    drop(server);
    assert!(receive(hung).contains("has stopped"));
}

#[test]
#[should_panic(expected = "no conversation met the condition")]
fn waiting_ends_at_the_deadline() {
    ModelServer::start(follow_directives).wait_for(Duration::ZERO, |_| true);
}

#[test]
#[should_panic(expected = "the model's script panicked")]
fn a_panic_in_the_script_fails_the_test() {
    let server = ModelServer::start(|_| panic!("unexpected request"));
    receive(send(&server, CHAT, &chat_request("hello", "bash")));
}
