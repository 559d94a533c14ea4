//! Recognises command lines: one that starts an agent, and so may hold a prompt, which is never
//! stored, one that only waits for agentctl, and one that is a part of an agent CLI.

/// The programs in the table of CLIs. The adapters cannot read that table, since it is made of
/// them, so a test keeps this copy equal.
pub const AGENT_PROGRAMS: [&str; 11] = [
    "claude",
    "codex",
    "opencode",
    "opencode2",
    "omp",
    "gemini",
    "cursor-agent",
    "zcode",
    "devin",
    "hermes",
    "openclaw",
];

/// The first agent CLI that a command line mentions, so that it may hold a prompt. The CLI may come
/// after a wrapper, inside a shell's script, or as a package such as `@google/gemini-cli@1`.
pub fn mentioned_program(command_line: &str) -> Option<&'static str> {
    let separates = |it: char| it.is_whitespace() || "'\"`;|&(){}<>=".contains(it);
    let mut previous = "";
    let words = command_line.split(separates);
    words.filter(|word| std::mem::replace(&mut previous, word) != "cd").find_map(|word| {
        let name = word.rsplit('/').next()?.split('@').next()?;
        let is_named = |program: &&str| {
            name.strip_prefix(program).is_some_and(|it| ["", "-cli", "-code", "-ai"].contains(&it))
        };
        AGENT_PROGRAMS.into_iter().find(is_named)
    })
}

/// The agent that a command line starts or steers, by itself or through agentctl.
pub fn mentioned_agent(command: &str) -> Option<String> {
    let launches = || {
        let verbs = ["delegate", "continue", "dispatch", "steer"];
        let mut after_agentctl = command.split_once("agentctl")?.1.split_whitespace();
        let verb = after_agentctl.find(|word| verbs.contains(word))?;
        Some(format!("agentctl {verb}"))
    };
    launches().or_else(|| Some(mentioned_program(command)?.into()))
}

/// A command line, or only the name of the agent that it starts.
pub fn without_prompt(command: String) -> String {
    mentioned_agent(&command).map_or(command, |agent| format!("… {agent} …"))
}

/// Whether a command line does no work of its own beside `agentctl await`.
pub fn only_awaits(command_line: &str) -> bool {
    let awaits = |command: &str| command.contains("agentctl await");
    let moves = |command: &str| command.split([' ', '\'', '"']).any(|word| word == "cd");
    let mut commands =
        command_line.split(';').flat_map(|it| it.split("&&")).flat_map(|it| it.split("||"));
    awaits(command_line) && commands.all(|it| awaits(it) || moves(it))
}

/// Whether a process listens on a socket only for an agent CLI's own purposes, and so does not make
/// its command a server. Claude Code always has such a socket. The sandboxes of Claude Code and Codex
/// put a relay to their network proxy beside each command.
pub fn listens_for_agent(argv: &[String]) -> bool {
    let [program, arguments @ ..] = argv else { return false };
    let is_claudes_socket = |it: &String| it.contains("/claude-") && it.contains(".sock");
    match program.rsplit('/').next() {
        Some("claude" | "claude.exe" | "codex-linux-sandbox") => true,
        Some("socat") => arguments.iter().any(is_claudes_socket),
        _ => false,
    }
}
