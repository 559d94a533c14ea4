//! What an automatic turn is told, and the permission to do as it is told.

use std::io;

use agentctl_guard::internal::{
    COLLECT_ALL, Postponed, Successor, await_tool_call, inert_command, offer_tool, reminder_that,
};
use agentctl_harness::{self as harness, AgentCli, Capacity, Collector, Grant, Means};
use agentctl_journal::internal::Execution;

use super::interruption;
use super::spawn::Input;
use crate::call::Call;
use crate::platform::replace_file;
use crate::query;

pub(super) fn input_of(call: &Call, turn: &Successor) -> Input {
    let Successor { execution, children, outstanding, adopted, .. } = turn;
    let suggest = call.suggest();
    let agentctl = suggest.agentctl();
    let path = call.programs().own().display().to_string();
    // An agent that has not used agentctl may have a shell that does not find it: a login shell's
    // profile can reset `PATH`.
    let program = if adopted.is_empty() { agentctl.first().unwrap_or(&path) } else { &path };
    let postponed = Postponed::among(call.journal(), children);
    let only_ready = turn.takes_only_ready() || !postponed.is_empty();
    let ready_flag = only_ready.then_some("--ready");
    let command =
        inert_command([program.as_str()].into_iter().chain(COLLECT_ALL).chain(ready_flag));

    let grant = grant_for(call, execution, &command);

    // A harness that the config declares reads its prompt on stdin.
    let route = AgentCli::named(execution.adapter.as_str()).map_or(Capacity::UNCUT, |it| it.prompt);
    let resume = query::resume_paragraph(call, std::slice::from_ref(program), children);
    let notice = interruption::notice(execution).map_or(String::new(), |notice| notice + "\n");
    let fits = |text: &str| route.holds(&format!("{notice}{text}{resume}"));
    let tool_call = await_tool_call(only_ready);
    let prompt = if *outstanding == 0 && !notice.is_empty() {
        String::new()
    } else if adopted.is_empty() && postponed.is_empty() {
        let advice = match grant.means {
            Means::Command => String::new(),
            Means::ToolInSandbox => offer_tool(false),
            Means::Tool => format!("You may not run the commands below, so {tool_call} instead. "),
        };
        reminder_that(&fits, agentctl, &advice, children, *outstanding)
    } else {
        let offer = match grant.means {
            Means::Command => format!("run this command exactly as it stands:\n  {command}\n"),
            // The user's own settings may keep the server from the turn.
            Means::ToolInSandbox => {
                format!("{tool_call}. Only if you have no such tool, run this:\n  {command}\n")
            }
            Means::Tool => format!("{tool_call}.\n"),
        };
        if postponed.is_empty() {
            turn.explanation(&fits, &offer)
        } else {
            postponed.prompt(turn, &fits, &offer)
        }
    };
    let prompt = (notice + &prompt + &resume).into();
    Input { prompt, is_own_prompt: true, grant: Some(grant), ..Input::default() }
}

/// What a turn of `execution` needs in order to run `command`, which its prompt offers.
pub(super) fn grant_for(call: &Call, execution: &Execution, command: &str) -> Grant {
    let recipe = execution.recipe.as_deref();
    let variables = |name: &str| call.environment.get(name);
    let settings = recipe.and_then(|recipe| harness::settings_directory(recipe, &variables));
    let collector = Collector {
        program: &call.programs().own().display().to_string(),
        command,
        directory: &call.journal().side_files().root().join("grants"),
        variables: &variables,
        settings: settings.as_deref(),
    };
    let grant = recipe.map(|recipe| harness::grant(recipe, &collector));
    // Without its file, as on a full disk, the turn can still report how the children ended.
    grant.filter(|grant| write_file_of(grant).is_ok()).unwrap_or_default()
}

/// Writes the file that a grant needs. Another turn may be reading it, so it is replaced whole.
fn write_file_of(grant: &Grant) -> io::Result<()> {
    let Some((path, contents)) = &grant.file else { return Ok(()) };
    replace_file(path, contents.as_bytes())
}
