//! Commits an outcome, however long that takes.

use std::thread;
use std::time::Duration;

use agentctl_guard::internal::{Committed, Exit, Offer};
use agentctl_harness as harness;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, now};

use crate::call::Call;
use crate::config::Settings;
use crate::error::Result;
use crate::owner_note;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(2);

/// Retries through a busy journal, a full disk and a repair, since nobody else has the outcome.
/// Gives up only if the record is gone, so that there is nowhere to put it.
pub(super) fn persist(call: &Call, execution: &Execution, mut exit: Exit) -> Option<Committed> {
    let (journal, id) = (call.journal(), execution.id);
    let settings = call.settings();
    exit.hold = settings.as_ref().map_or(Duration::ZERO, |read| read.profile.delegation.hold);
    exit.offer = offer(call, settings, execution, &exit);
    let mut pause = FIRST_RETRY;
    loop {
        match exit.commit(journal, now) {
            Ok(committed) => return Some(committed),
            Err(_) if is_gone(call, id) => return None,
            Err(_) => thread::sleep(pause),
        }
        pause = (pause * 2).min(SLOWEST_RETRY);
    }
}

/// A journal that was only moved away for repair leaves the lock file in place. If that is gone
/// too, the whole state directory was removed.
fn is_gone(call: &Call, id: ExecutionId) -> bool {
    !call.journal().side_files().owner_lock(id).exists()
        && matches!(call.read(|snapshot| Ok(snapshot.find(id)?)), Ok(None))
}

/// What this owner can do if the guard finds a child outstanding.
fn offer(call: &Call, settings: Result<Settings>, execution: &Execution, exit: &Exit) -> Offer {
    let unavailable = |why: &str| Offer::Unavailable(why.into());
    if settings.as_ref().is_ok_and(|read| !read.profile.delegation.child_exit_auto_continue) {
        return Offer::Disabled;
    }
    let Some(recipe) = &execution.recipe else {
        return unavailable("`run` records no recipe, so there is no session to resume");
    };
    if !harness::has_resume_route(recipe) {
        return Offer::Unavailable(format!("{} has no way to resume a session", recipe.harness));
    }
    let Some(session) = exit.session.as_ref().or(execution.session.as_deref()) else {
        return unavailable("the harness reported no session");
    };
    let resumable = settings.map_err(|error| error.to_string());
    let resumable =
        resumable.and_then(|_| harness::resumes_automatically(recipe, session, &exit.ending));
    if let Err(why) = resumable {
        return Offer::Unavailable(why);
    }
    let offer = Offer::lock(call.journal());
    if let Offer::Successor(lock) = &offer {
        owner_note::write(lock, None);
    }
    offer
}
