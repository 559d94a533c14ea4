//! Recognises a command line that starts an agent, and so may hold a prompt, which is never stored.

/// The programs in the table of CLIs. The adapters cannot read that table, since it is made of
/// them, so a test keeps this copy equal.
pub const AGENT_PROGRAMS: &str =
    "claude codex opencode opencode2 omp gemini cursor-agent zcode devin hermes openclaw";

/// The first agent CLI that a command line mentions, so that it may hold a prompt. The CLI may come
/// after a wrapper, inside a shell's script, or as a package such as `@google/gemini-cli@1`.
pub fn mentioned_program(command_line: &str) -> Option<&'static str> {
    let separates = |it: char| it.is_whitespace() || "'\"`;|&(){}<>=".contains(it);
    command_line.split(separates).find_map(|word| {
        let name = word.rsplit('/').next()?.split('@').next()?;
        let is_named = |program: &&str| {
            name.strip_prefix(program).is_some_and(|it| ["", "-cli", "-code", "-ai"].contains(&it))
        };
        AGENT_PROGRAMS.split(' ').find(is_named)
    })
}

/// A command line, or only the name of the agent that it starts.
pub fn without_prompt(command: String) -> String {
    let launches = || {
        let verbs = ["delegate", "continue", "dispatch"];
        let mut after_agentctl = command.split_once("agentctl")?.1.split_whitespace();
        let verb = after_agentctl.find(|word| verbs.contains(word))?;
        Some(format!("agentctl {verb}"))
    };
    let agent = launches().or_else(|| Some(mentioned_program(&command)?.into()));
    agent.map_or(command, |agent| format!("… {agent} …"))
}
