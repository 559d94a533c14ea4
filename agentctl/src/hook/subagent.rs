//! Tells a subagent's commands from its parent's, in a CLI that names the subagent only to hooks.
//!
//! A hook puts a comment line before the command, and a script that the shell runs first turns the
//! comment into a variable. A flag or an assignment would stop the user's permission rules from
//! matching the command, whereas Claude Code passes over comment lines.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use agentctl_harness::{AgentCli, InputKey, SubagentHook};
use agentctl_journal::internal::{Digest, Name};
use agentctl_runtime::Call;
use agentctl_runtime::call::caller::hash_subagent;
use agentctl_runtime::call::environment::SUBAGENT_VARIABLE;
use agentctl_runtime::call::program::OWN_NAME;
use nix::fcntl::{Flock, FlockArg};

use super::protocol::{Answer, Payload};

/// The comment starts with these two parts. The script is part of the text that it searches, so it
/// must never spell them side by side.
const COMMENT: [&str; 2] = ["# agentctl ", "subagent "];
const TAG_DIGITS: usize = 16;

fn hook_of(provider: &Name) -> Option<&'static SubagentHook> {
    AgentCli::named(provider.as_str())?.integration.as_ref()?.subagent_hook.as_ref()
}

/// What stands for a subagent in its commands. Unlike its id, this is safe in a shell and to show.
pub(super) fn tag(agent_id: &str) -> String {
    Digest::of(agent_id.as_bytes()).to_string()["sha256:".len()..][..TAG_DIGITS].into()
}

/// Has the session's shell look for the comment before each command. The error is a warning.
pub fn prepare_shell(call: &Call, provider: &Name) -> Result<(), String> {
    let path = hook_of(provider).and_then(|hook| call.environment.path(hook.script_variable));
    let Some(path) = path else { return Ok(()) };
    let name = SUBAGENT_VARIABLE;
    let [start, rest] = COMMENT;
    let script = format!(
        r#"
unset {name}
_agentctl="${{BASH_EXECUTION_STRING-}}${{ZSH_EXECUTION_STRING-}}"
case $_agentctl in *"{start}""{rest}"*) _agentctl=${{_agentctl#*"{start}""{rest}"}}; export {name}="${{_agentctl:0:{TAG_DIGITS}}}";; esac
unset _agentctl
"#
    );
    append_once(&path, &script).map_err(|error| {
        format!(
            "agentctl cannot tell this session's subagents apart: cannot write {}: {error}",
            path.display()
        )
    })
}

/// The start hook runs again after each compaction, and may be given the same file.
fn append_once(path: &Path, script: &str) -> io::Result<()> {
    let file = File::options().read(true).append(true).create(true).open(path)?;
    let mut file = Flock::lock(file, FlockArg::LockExclusive).map_err(|(_, error)| error)?;
    let mut present = Vec::new();
    // Reading a pipe or a device might never end.
    if file.metadata()?.is_file() {
        file.read_to_end(&mut present)?;
    }
    if String::from_utf8_lossy(&present).contains(script) {
        return Ok(());
    }
    file.write_all(script.as_bytes())
}

/// Adds the comment to a subagent's command, if that mentions agentctl. It reads no journal.
pub fn mark_command(provider: &Name, payload: &Payload) -> Option<Answer> {
    let hook = hook_of(provider)?;
    if payload.is_for_another_tool(|tool| tool == hook.tool) {
        return None;
    }
    let agent_id = payload.agent_id.as_deref().filter(|id| !id.is_empty())?;
    let mut input = payload.tool_input.clone()?;
    let command = input.get("command")?.as_str().filter(|command| command.contains(OWN_NAME))?;
    let marked = format!("{}{}\n{command}", COMMENT.concat(), tag(agent_id));
    input.insert("command".into(), marked.into());
    Some(Answer::rewrite(hook.event, InputKey::UpdatedInput, input))
}

/// The subagents that still run as the main conversation stops. The end of each starts another
/// turn, so the session is reminded then of what they have left.
pub(super) fn running(payload: &Payload) -> Vec<Digest> {
    let tasks = payload.background_tasks.iter().flatten();
    let running = tasks.filter(|task| task.status.as_deref() == Some("running"));
    running.filter_map(|task| Some(hash_subagent(&tag(task.id.as_ref()?)))).collect()
}
