//! A scripted ACP agent that asks for permission.

use serde_json::{Value, json};

use super::{Sandbox, wait_for};

/// After its prompt, and after each response, it prints the next of the files `~/step1`, `~/step2`
/// and so on. When there is none, it ends its turn.
const ASKER: &str = r#"
reply() { printf '{"id":%s,"result":%s}\n' "$1" "$2"; }
step() {
    steps=$((steps + 1))
    cat ~/step$steps 2> /dev/null && return
    echo '{"method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":{"text":"Done."}}}}'
    reply "$prompt" '{"stopReason":"end_turn"}'
}
while read -r line; do
    id=${line#*'"id":'}; id=${id%%,*}
    case $line in
    *'"session/prompt"'*)
        printf '%s\n' "$line" >> ~/prompts; prompt=$id
        case $line in *'was denied'*) steps=99 ;; esac
        step ;;
    *'"initialize"'*) reply "$id" '{"agentCapabilities":{"loadSession":true}}' ;;
    *'"session/new"'* | *'"session/load"'*) reply "$id" '{"sessionId":"session-of-the-asker"}' ;;
    *'"outcome"'*) printf '%s\n' "$line" >> ~/responses; step ;;
    esac
done"#;

impl Sandbox {
    /// Installs the agent as the harness `acp`. It asks for the calls of each batch at once, and goes
    /// on to the next batch when all of them are answered. A string stands for a command.
    pub fn asker(&self, batches: &[&[Value]]) {
        let executable = self.script("asker", ASKER);
        self.config(
            json!({"profiles": {"default": {"adapters": {"acp": {"executable": executable}}}}}),
        );
        let mut number = 0;
        for batch in batches {
            let lines = batch.iter().zip(number + 1..).map(|(call, id)| request_line(id, call));
            let mut lines: String = lines.collect();
            for _ in 0..batch.len() {
                number += 1;
                self.write(&format!("step{number}"), std::mem::take(&mut lines));
            }
        }
    }

    /// What the agent has been told, such as `2 allow`, in that order.
    pub fn responses(&self) -> Vec<String> {
        let describe = |line: &str| {
            let response: Value = line.parse().unwrap();
            let outcome = &response["result"]["outcome"];
            let choice = outcome["optionId"].as_str().or(outcome["outcome"].as_str()).unwrap();
            format!("{} {choice}", response["id"])
        };
        self.read("responses").lines().map(describe).collect()
    }

    /// Waits until `id` has this many requests, and returns them.
    #[track_caller]
    pub fn wait_for_requests(&self, id: &str, count: usize) -> Vec<Value> {
        wait_for("the agent asks", || {
            let status = self.ok(["status", id]);
            assert!(status["terminal_at"].is_null(), "{}", self.run(["result", id]).text());
            status["requests"].as_array().filter(|requests| requests.len() == count).cloned()
        })
    }
}

fn request_line(id: usize, call: &Value) -> String {
    let call = match call {
        Value::String(_) => {
            json!({"kind": "execute", "title": "ls", "rawInput": {"command": call}})
        }
        _ => call.clone(),
    };
    let options = json!([
        {"optionId": "always", "kind": "allow_always"},
        {"optionId": "allow", "kind": "allow_once"},
        {"optionId": "reject", "kind": "reject_once"},
    ]);
    let params = json!({"toolCall": call, "options": options});
    format!("{}\n", json!({"id": id, "method": "session/request_permission", "params": params}))
}
