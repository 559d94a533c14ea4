//! Chooses how Claude Code is given its prompt.
//!
//! On the two-way route the prompt is a JSON message, and stdin stays open for more. On the one-way
//! route it is plain text, and stdin ends with it. The output is read in the same way on both, and a
//! session of either resumes on the other.

use agentctl_journal::internal::Failure;
use serde_json::{Value, json};

use super::messages;
use crate::args::{Args, CommandLine};
use crate::protocol::{Invocation, Probe, TurnRequest};
use crate::version::{self, Version};

/// The first version with which the two-way route has been tested.
const OLDEST_TWO_WAY: Version = [2, 1, 358];
/// Makes Claude Code say when it is idle, which a `result` does not show.
const STATE_EVENTS_VARIABLE: &str = "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS";
const FLAGS_WITH_A_VALUE: &str = "--agent --agents --append-system-prompt \
    --append-system-prompt-file --autocompact --debug-file --effort --fallback-model --json-schema \
    --max-budget-usd --max-turns --model -n --name --permission-mode --permission-prompt-tool \
    --permission-prompts --plugin-dir --plugin-url --setting-sources --settings --system-prompt \
    --system-prompt-file --system-prompt-snapshot";
const FLAGS_WITH_A_LIST: &str = "--add-dir --allowedTools --allowed-tools --betas \
    --disallowedTools --disallowed-tools --file --mcp-config --tools";

/// Completes the command line for the best route that this turn can take.
pub(super) fn choose(
    line: CommandLine,
    turn: &TurnRequest,
    probe: &mut Probe,
) -> Result<Invocation, Failure> {
    let recipe = turn.recipe;
    if needs_one_way(&recipe.launch_args)
        || needs_one_way(&recipe.args)
        || !version::can_converse(turn, probe, OLDEST_TWO_WAY)?
    {
        return Ok(line.prompt_on_stdin());
    }
    let mut invocation = line.env(STATE_EVENTS_VARIABLE, Some("1")).without_prompt();
    // These go ahead of the user's arguments, the last of which may be a flag that lacks its value.
    let place = invocation.args.len() - recipe.args.len();
    invocation.args.splice(place..place, ["--input-format", "stream-json"].map(String::from));
    Ok(Invocation { stdin: messages::prompt(turn), converses: true, ..invocation })
}

fn needs_one_way(args: &[String]) -> bool {
    // With stdin open, Claude Code would wait for us to answer its requests for permission.
    Args(args).sets(&["--permission-prompt-tool"], "stdio") || may_have_operand(args)
}

/// An operand is a part of the prompt, which the two-way route would silently drop. The value of an
/// unknown flag cannot be told from one.
fn may_have_operand(args: &[String]) -> bool {
    let mut values_expected = 0;
    for arg in args {
        let is_among = |flags: &str| flags.split_whitespace().any(|flag| flag == arg);
        if is_among(FLAGS_WITH_A_VALUE) {
            values_expected = 1;
        } else if is_among(FLAGS_WITH_A_LIST) {
            values_expected = usize::MAX;
        } else if arg.starts_with('-') {
            values_expected = 0;
        } else if values_expected == 0 {
            return true;
        } else {
            values_expected -= 1;
        }
    }
    false
}

/// Makes Claude Code stop its background work and exit, without telling the model.
pub(super) fn end_session() -> Vec<u8> {
    let request = json!({"subtype": "end_session"});
    json_line(&json!({"type": "control_request", "request_id": "end", "request": request}))
}

pub(super) fn json_line(message: &Value) -> Vec<u8> {
    format!("{message}\n").into_bytes()
}
