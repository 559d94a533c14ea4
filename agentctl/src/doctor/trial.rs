//! Runs an installed stop hook as its CLI would, to see that the command reaches agentctl.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Finding;
use crate::probe;
use crate::setup::hook_commands;

/// The input names no session, so the hook changes nothing, and its answer says what is missing.
const SCRIPT: &str = r#"answer=$(echo '{}' | /bin/sh -c "$1" 2>&1); echo "$? $answer""#;
const MISSING_FIELD: &str = "session_id";
/// The hook has its own time, because a slow CLI may have used up that of `--timeout`.
const PATIENCE: Duration = Duration::from_secs(10);

/// What is wrong with the stop hooks of `provider` in `settings`, if one does not answer.
pub(super) fn failure(settings: &Value, provider: &str) -> Option<Finding> {
    let ours = format!(" hook stop --provider {provider}");
    let mut commands = hook_commands(settings);
    let (command, cause) = commands.find_map(|command| {
        Some((command, command.contains(&ours).then(|| run(command).err())??))
    })?;
    Some(Finding::problem(
        format!("the stop hook does not work: `{command}` {cause}"),
        format!("correct or delete that entry; agentctl setup {provider}"),
    ))
}

fn run(command: &str) -> Result<(), String> {
    let deadline = Instant::now() + PATIENCE;
    let first_line = |line: &str| line.split_once(' ').map(|(a, b)| (a.to_owned(), b.to_owned()));
    let arguments = ["-c", SCRIPT, "sh", command];
    let (status, output) = probe::ask(Path::new("/bin/sh"), &arguments, "", deadline, first_line)
        .map_err(|error| format!("was tried, and {error}"))?;
    let answer: Value = serde_json::from_str(&output).unwrap_or_default();
    match answer["systemMessage"].as_str() {
        Some(message) if status == "0" && message.contains(MISSING_FIELD) => Ok(()),
        message => Err(format!(
            "exited {status} and printed {:.300}",
            format!("{:?}", message.unwrap_or(&output))
        )),
    }
}
