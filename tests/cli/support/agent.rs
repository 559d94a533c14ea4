//! A scripted stand-in for Claude Code, whose turns are shell scripts.

use std::fs;

use serde_json::json;

use super::Sandbox;

/// Each turn leaves `turns/N/{args,prompt,cwd}`, and what its script prints is its answer.
const CLAUDE: &str = r#"
n=1; mkdir -p "$HOME/turns"
until mkdir "$HOME/turns/$n" 2>/dev/null; do n=$((n + 1)); done
export TURN="$HOME/turns/$n"
printf '%s\n' "$@" > "$TURN/args"; pwd > "$TURN/cwd"; cat > "$TURN/prompt"
session=scripted-session-$n script=first-turn
while [ $# -gt 0 ]; do
    if [ "$1" = --resume ]; then session=$2 script=resumed-turn; fi
    shift
done
export CLAUDE_CODE_SESSION_ID=$session
printf '{"type":"system","subtype":"init","session_id":"%s"}\n' "$session"
if $script > "$TURN/answer"; then failed=false; else failed=true; fi
answer=$(sed 's/[\\"]/\\&/g' "$TURN/answer" | awk '{ printf "%s%s", (NR > 1 ? "\\n" : ""), $0 }')
printf '{"type":"result","subtype":"success","is_error":%s,"result":"%s","session_id":"%s"}\n' \
    $failed "$answer" "$session"
[ $failed = false ]
"#;

/// What one turn of the scripted agent was given.
pub struct Turn {
    pub args: Vec<String>,
    pub prompt: String,
    pub cwd: String,
}

impl Sandbox {
    /// A resumed turn that runs each collect command in its prompt, and repeats what the work said.
    pub const OBEY_THE_REMINDER: &str = r#"(
        grep -- ' --follow --output brief$' "$TURN/prompt" | sh > "$TURN/collected"; status=$?
        grep -v -e '^.agentctl] ' -e '^  [^ ]*agentctl ' "$TURN/collected"; exit $status
    )"#;

    /// Installs `claude`. A script that fails is a failed turn, reported by the CLI itself.
    pub fn claude(&self, first_turn: &str, resumed_turn: &str) {
        self.script("claude", CLAUDE);
        self.script("first-turn", first_turn);
        self.script("resumed-turn", resumed_turn);
    }

    /// Sets how long an automatic turn is held. With `0s`, it starts while its children still run.
    pub fn hold_for(&self, duration: &str) {
        self.config(json!({"profiles": {"default": {"delegation": {"hold": duration}}}}));
    }

    pub fn turns(&self) -> Vec<Turn> {
        let count = fs::read_dir(self.path("turns")).map_or(0, Iterator::count);
        let turn = |n| {
            let read = |name| self.read(&format!("turns/{n}/{name}"));
            let args = read("args").lines().map(Into::into).collect();
            Turn { args, prompt: read("prompt"), cwd: read("cwd").trim_end().into() }
        };
        (1..=count).map(turn).collect()
    }
}
