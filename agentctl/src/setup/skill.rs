//! The page that teaches an agent to use agentctl, worded for the CLIs that read it.

use agentctl_guard::internal::WAKE_PROMISE;
use agentctl_harness::AgentCli;

const TEMPLATE: &str = include_str!("SKILL.md");

/// The skill itself promises nothing, since it is also read where no wake comes: in a headless run,
/// by a subagent, and before Codex's hooks are trusted.
const WHO_IS_WOKEN: &str = "It says so where that holds: as a session in a terminal starts, and in \
    the reply to a delegated agent's launch.";
const WHO_IS_WOKEN_WITHOUT_A_ROUTE: &str = "It says so only in the reply to a delegated agent's \
    launch. Nothing wakes a session that a person started.";

const SANDBOX: &str = "
## In the sandbox

If you do use the shell, write each agentctl call as a plain command, with no pipe, redirection,
`$(...)` or here-document. If a launch exits 5, tell the user what the message says.
Do not run `agentctl setup` yourself.
";

const TOOLS: &str = r#"
## With the MCP tools

In a sandbox, the commands above can neither launch nor collect. Call agentctl's tools instead:
`run {"argv": ["cargo", "test"]}` or `delegate` to launch, and `await {}` to collect.
"#;

/// A CLI that reads the skill, and what `setup` gives it.
pub(super) struct Reader {
    pub cli: &'static AgentCli,
    /// Whether its wake route is installed, if it has one.
    pub wakes: bool,
    /// Whether the MCP server is registered with it.
    pub serves: bool,
}

impl Reader {
    fn is_woken(&self) -> bool {
        self.wakes && self.cli.integration.as_ref().is_some_and(|it| it.wake.is_some())
    }

    fn has_allow_rule(&self) -> bool {
        self.cli.integration.as_ref().is_some_and(|it| it.allow_rule.is_some())
    }

    /// The flag that ends a wait before the shell tool gives up, unless agentctl sees to that itself.
    fn timeout(&self) -> Option<String> {
        let tool = self.cli.shell_tool.as_ref().filter(|tool| tool.longest_wait.is_none())?;
        let limit = tool.listens_for.or(tool.kills_after)?;
        Some(format!("--timeout {}s", (limit - limit / 6).as_secs()))
    }
}

pub(super) fn text(readers: &[Reader]) -> String {
    let any = |holds: fn(&Reader) -> bool| readers.iter().any(holds);
    let who_is_woken =
        if any(Reader::is_woken) { WHO_IS_WOKEN } else { WHO_IS_WOKEN_WITHOUT_A_ROUTE };
    let tools = if any(|it| it.serves && it.cli.sandbox.is_some()) { TOOLS } else { "" };
    let sandbox = if any(Reader::has_allow_rule) { SANDBOX } else { "" };
    let (timeout, about_timeout) = timeout(readers);
    TEMPLATE
        .replace("{promise}", WAKE_PROMISE)
        .replace("{who_is_woken}", who_is_woken)
        .replace("{timeout}", &timeout)
        .replace("{about_timeout} ", &format!("{about_timeout}\n"))
        + tools
        + sandbox
}

/// What the collecting command ends with, and the sentences that explain it.
fn timeout(readers: &[Reader]) -> (String, String) {
    let first = readers.first().and_then(Reader::timeout);
    if readers.iter().any(|reader| reader.timeout() != first) {
        let advice = readers.iter().map(|reader| match reader.timeout() {
            Some(flag) => format!("Under `{}`, add `{flag}`.", reader.cli.name()),
            None => format!("Under `{}`, add no `--timeout`.", reader.cli.name()),
        });
        let advice = Vec::from_iter(advice).join(" ");
        return (
            String::new(),
            advice + " The wait then ends while your shell tool still listens.",
        );
    }
    match first {
        Some(flag) => (
            format!(" {flag}"),
            "The timeout ends the wait before your shell tool gives up on it.".into(),
        ),
        None => (
            String::new(),
            "Add no `--timeout`: it ends by itself while your shell tool still listens.".into(),
        ),
    }
}
