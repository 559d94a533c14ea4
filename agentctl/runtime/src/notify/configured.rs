//! The config's `notify.command`, which tells a person what no agent or waiter is going to see.
//!
//! Work that is launched while it is set gets a subscription that names the config file. So its
//! notifications are queued and sent like any others, and only the choice of what to send is here.

use std::env;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use agentctl_guard::internal::{Request, is_unattended};
use agentctl_journal::internal::{EventKind, Execution, Owed, now};

use crate::call::Call;
use crate::call::config::{ConfigSource, Settings};
use crate::call::error::{Error, Result};
use crate::call::session_note::SessionNote;
use crate::documents::{Notification, Warning};
use crate::workspace::path_out_of_reach;

/// One line for a person, so that a command needs no JSON parser to show it.
const MESSAGE_VARIABLE: &str = "AGENTCTL_MESSAGE";
/// A launcher notes where its session runs just after the launch, and quick work may end first.
const NOTE_PATIENCE: Duration = Duration::from_secs(3);
const NOTE_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Has `notify.command` hear of the work, if it is set. Returns a warning if it could not be run.
pub(crate) fn add_to(call: &Call, settings: &Settings, request: &mut Request) -> Option<Warning> {
    if !settings.config.notify.command.is_empty() {
        request.notify_config = call.runtime.config.path().map(|it| it.display().to_string());
    }
    program_warning(call, settings)
}

/// Warns if `notify.command` is set and its program is not there.
pub fn program_warning(call: &Call, settings: &Settings) -> Option<Warning> {
    let program = settings.config.notify.command.first()?;
    let error = locate(call, program, call.runtime.config.path()?).err()?;
    Some(Warning::new("notify_command_not_found", format!("nobody will be notified: {error}")))
}

fn locate(call: &Call, program: &str, config: &Path) -> Result<PathBuf> {
    let found = call.programs().locate(program.as_ref(), config.parent().unwrap_or(config));
    found.map_err(|mut error| {
        if let Error::ProgramNotFound { problem, .. } = &mut error {
            *problem += " in notify.command";
        }
        error
    })
}

/// The command to run for a notification. `None` if a person has no need of it, or the setting has
/// been removed since the launch.
pub(super) fn command(
    call: &Call,
    owed: &Owed,
    notification: &Notification,
) -> io::Result<Option<Command>> {
    let prepare = || -> Result<_> {
        let config = Path::new(&owed.subscription.target);
        if matches!(config.try_exists(), Ok(false)) || !is_news(call, owed)? {
            return Ok(None);
        }
        let settings = ConfigSource::of_file(config.into()).load()?;
        let Some((program, args)) = settings.config.notify.command.split_first() else {
            return Ok(None);
        };
        // The command runs outside the work's sandbox, so it must find no program that the work wrote.
        let whole = env::join_paths(call.programs().search_path()).unwrap_or_default();
        let home = call.environment.path("HOME").and_then(|home| home.canonicalize().ok());
        let mut call = call.clone();
        call.environment.set("PATH", path_out_of_reach(&owed.execution, &whole, home.as_deref()));
        let mut command =
            call.unattributed_command(locate(&call, program, config)?, Path::new("/"));
        command.args(args).env(MESSAGE_VARIABLE, notification.message());
        Ok(Some(command))
    };
    prepare().map_err(|error| io::Error::other(error.to_string()))
}

fn is_news(call: &Call, Owed { event, execution, .. }: &Owed) -> Result<bool> {
    if event.kind != EventKind::Terminal {
        // It may be sent long after the event, when the work has ended and needs nothing any more.
        return Ok(!execution.state.is_terminal());
    }
    // Whoever has asked for a cancel knows of it.
    if execution.cancel_requested_at.is_some() || execution.follow_up().is_some() {
        return Ok(false);
    }
    // A shutdown interrupts a whole queue. It is enough to hear of the work that was running.
    if execution.interrupted.is_some() && execution.started_at.is_none() {
        return Ok(false);
    }
    Ok(is_unattended(call.journal(), execution, |work| has_open_session(call, work))?)
}

/// In doubt the session counts as closed: one notification too many does less harm than silence.
fn has_open_session(call: &Call, work: &Execution) -> bool {
    let Some(session) = &work.caller else { return false };
    loop {
        match SessionNote::read(call, session.digest) {
            Some(note) if note.had_clients() && !note.has_ended() => return true,
            _ if now().since(work.created_at) > NOTE_PATIENCE || now() < work.created_at => {
                return false;
            }
            _ => thread::sleep(NOTE_POLL_INTERVAL),
        }
    }
}
