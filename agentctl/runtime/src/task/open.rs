//! Hands a delegated session to a person, in its CLI's own terminal UI.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

use agentctl_harness as harness;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Execution;

use crate::call::error::{Error, NoTerminalUi, Result};
use crate::call::{Call, lookup};
use crate::platform::ProcessIdentity;
use crate::task::relocate;
use crate::workspace;

/// A session that can be opened. Nothing has changed yet.
#[derive(Debug)]
pub struct Opening {
    latest: Execution,
    command: Command,
}

impl Opening {
    /// `id` may be any turn of the session.
    pub fn new(call: &Call, id: ExecutionId) -> Result<Self> {
        let latest = call.read(|now| lookup::latest_turn(now, lookup::by_id(now, id)?))?;
        let refuse = |why| Error::CannotOpen { id, why };
        if let Some(remote) = &latest.remote {
            return Err(refuse(NoTerminalUi::Remote(remote.place.to_string())));
        }
        let recipe = latest.recipe.as_deref().ok_or_else(|| refuse(NoTerminalUi::NoRecipe))?;
        if !latest.state.is_terminal() {
            return Err(Error::SessionBusy(latest.id));
        }
        require_closed(call, &latest)?;
        let session = latest.session.as_deref().filter(|session| session.unresumable.is_none());
        let session = session.ok_or_else(|| refuse(NoTerminalUi::NoSession))?;
        let invocation = harness::open(recipe, session)
            .ok_or_else(|| refuse(NoTerminalUi::NoRoute(recipe.harness.clone())))?;
        if !Path::new(&recipe.cwd).is_dir()
            && !latest.workspace.as_ref().is_some_and(|it| it.is_worktree())
        {
            return Err(Error::SessionDirectoryMissing(recipe.cwd.clone()));
        }

        let program = relocate::recipe(call, recipe)?.executable;
        // From now on a person drives the session, so the work that it launches must not be
        // attributed to this caller.
        let mut command = call.unattributed_command(program, Path::new(&recipe.cwd));
        relocate::restore_store(command.args(invocation.args), recipe);
        Ok(Self { latest, command })
    }

    /// Notes that this process has the session, and returns the command to replace it with. The
    /// note stays true, because a process keeps its identity when it runs another program.
    pub fn claim(self, call: &Call) -> Result<Command> {
        let failed = |error: io::Error| Error::system("note that the session is open", error);
        let files = call.journal().side_files();
        let mut note = files.lock_opened(self.latest.first_turn()).map_err(failed)?;
        require_closed(call, &self.latest)?;
        workspace::ensure_worktree(call, &self.latest, &|| false)?;
        let own = serde_json::to_vec(&ProcessIdentity::named(std::process::id()));
        note.set_len(0).and_then(|()| note.write_all(&own?)).map_err(failed)?;
        Ok(self.command)
    }
}

/// Fails while a terminal UI that was started here has the session of `turn`.
pub(crate) fn require_closed(call: &Call, turn: &Execution) -> Result<()> {
    let note = fs::read(call.journal().side_files().opened(turn.first_turn())).unwrap_or_default();
    match serde_json::from_slice::<ProcessIdentity>(&note) {
        Ok(process) if process.is_running() => Err(Error::SessionOpen(turn.id)),
        _ => Ok(()),
    }
}
