//! The page that teaches an agent to use agentctl, worded for the CLI that it is installed in.

use agentctl_harness::{AgentCli, Hooks};

const TEMPLATE: &str = include_str!("SKILL.md");

const END_YOUR_TURN: &str = "Go on, or end your turn

Do not poll or sleep. Do other work, or say what is running and end your turn: agentctl starts a new
turn when there is something to collect.";

/// A stop hook holds back a headless run, which cannot be woken.
const IF_HELD_BACK: &str = " If it tells you instead to collect now, or that no second
reminder will come, collect everything before you answer.";

/// A plugin cannot hold back a headless run in every CLI, so the model must know which it is in.
const IF_NOT_PROMISED: &str = " That holds only where agentctl has said in this session
that it will wake you, or `AGENTCTL_EXECUTION_ID` is set. Anywhere else, and after it has told you
that no second reminder will come, collect everything before you answer.";

const COLLECT_FIRST: &str = "Go on with other work

Nothing wakes this session when the work ends, so collect everything before you answer. If you
forget, you are reminded once. Only if `AGENTCTL_EXECUTION_ID` is set, and you have not been reminded
yet, end your turn instead of waiting: agentctl then resumes you when the work has ended.";

const SANDBOX: &str = "
## In the sandbox

Write each agentctl call as a plain command, with no pipe, redirection, `$(...)` or here-document.
If a launch exits 5, tell the user what the message says. Do not run `agentctl setup` yourself.
";

/// `wake` is whether `setup` installs the CLI's wake route, if it has one.
pub(super) fn text(cli: &AgentCli, wake: bool) -> String {
    let integration = cli.integration.as_ref();
    let after_launching = match integration.filter(|it| wake && it.wake.is_some()) {
        None => COLLECT_FIRST.into(),
        Some(it) if matches!(it.hooks, Hooks::Plugin(_)) => {
            [END_YOUR_TURN, IF_NOT_PROMISED].concat()
        }
        Some(_) => [END_YOUR_TURN, IF_HELD_BACK].concat(),
    };
    let tool = cli.shell_tool.as_ref().filter(|tool| tool.longest_wait.is_none());
    let (timeout, about_timeout) = match tool.and_then(|tool| tool.listens_for.or(tool.kills_after))
    {
        Some(limit) => (
            format!(" --timeout {}s", (limit - limit / 6).as_secs()),
            "The timeout ends the wait before your shell tool gives up on it.",
        ),
        None => (
            String::new(),
            "Add no `--timeout`: it ends by itself while your shell tool still listens.",
        ),
    };
    let sandbox = integration.and_then(|it| it.allow_rule).map_or("", |_| SANDBOX);
    TEMPLATE
        .replace("{after_launching}", &after_launching)
        .replace("{timeout}", &timeout)
        .replace("{about_timeout} ", &format!("{about_timeout}\n"))
        + sandbox
}
