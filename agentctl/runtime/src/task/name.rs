//! The name of work that was given none.

use std::ffi::OsStr;

use agentctl_harness::mentioned_agent;

const MAX_DEFAULT_NAME_CHARACTERS: usize = 80;

pub(crate) fn default_name(text: &str) -> String {
    text.chars().take(MAX_DEFAULT_NAME_CHARACTERS).collect()
}

/// The command line, or only its programs if it may hold an agent's prompt, which is never stored.
pub(crate) fn command_name(argv: &[impl AsRef<OsStr>]) -> String {
    let words: Vec<_> = argv.iter().map(|word| word.as_ref().to_string_lossy()).collect();
    let line = words.join(" ");
    let Some(agent) = mentioned_agent(&line) else { return default_name(&line) };
    // A process can put all of its command line into its first argument.
    match words.first().and_then(|first| first.split_whitespace().next()) {
        Some(program) if mentioned_agent(program).is_none() => {
            default_name(&format!("{program} … {agent}"))
        }
        _ => agent,
    }
}
