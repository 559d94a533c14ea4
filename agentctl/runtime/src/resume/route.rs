//! How one piece of interrupted work can go on, or why it cannot. Nothing here changes anything.

use std::path::Path;

use agentctl_guard::internal::uncommitted;
use agentctl_harness as harness;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Execution, InterruptedBy, KeptOrder, Liveness, Recipe, Resumption, Session, State,
};

use super::choose::Candidate;
use crate::call::Call;
use crate::call::caller::is_plain_command;
use crate::call::error::{Error, Result};
use crate::call::program::is_executable;
use crate::call::sandbox::Sandbox;
use crate::control::owner_note;
use crate::documents::{HowResumed, SkipReason};
use crate::task::kept_order::KeptInput;
use crate::task::{access, open, relocate};
use crate::workspace;

/// What the turn that resumes some work is given.
#[derive(Debug)]
pub(super) struct Route {
    pub how: HowResumed,
    pub resumption: Resumption,
    pub session: Option<Box<Session>>,
    pub input: KeptInput,
}

#[derive(Debug)]
pub(super) struct Skip {
    pub reason: SkipReason,
    pub message: String,
}

/// How far some work had got, in this turn and in those that it had resumed.
#[derive(Debug, Clone, Copy)]
struct Progress {
    interrupted_by: InterruptedBy,
    /// An attempt may have been cut short. Work that waited for a retry has begun, but has none.
    was_under_way: bool,
    had_begun: bool,
    had_worked: bool,
}

impl Skip {
    fn new(reason: SkipReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    pub(super) fn because_of(call: &Call, reason: SkipReason, error: &Error) -> Self {
        Self::new(reason, call.explain(error).message)
    }

    pub(super) fn already_resumed(by: ExecutionId) -> Self {
        Self::new(SkipReason::AlreadyResumed, format!("it has been resumed already, as {by}"))
    }
}

/// An agent may resume only its own work, and only what it could have launched itself.
pub(super) fn check_caller(call: &Call, work: &Execution) -> Result<(), Skip> {
    match call.read(|snapshot| access::check_talk(call, snapshot, work)) {
        // An agent with a shell may launch a command, whatever its level.
        Err(Error::HasMoreAccess { .. }) if is_plain_command(work) => Ok(()),
        Err(Error::NotDescendant(_)) => Err(Skip::new(
            SkipReason::NotAllowed,
            "an agent may resume only the work that it has launched. Leave this to the user",
        )),
        checked => checked.map_err(|error| Skip::because_of(call, SkipReason::NotAllowed, &error)),
    }
}

/// Whether `work` is a command that runs on without its owner, and would be stopped for nothing.
pub(super) fn is_left_running(call: &Call, work: &Execution, rerun: bool) -> bool {
    let is_replaced = work.can_be_resumed(Liveness::Exited)
        && (rerun || (work.recipe.is_some() && work.session.is_some()));
    !is_replaced
        && owner_note::has_spawned(call, work.id)
        && owner_note::is_work_still_running(call, work.id)
}

pub(super) fn find(call: &Call, candidate: &Candidate, rerun: bool) -> Result<Route, Skip> {
    let work = &candidate.work;
    let interrupted_by = interruption(call, candidate)?;
    if !work.state.is_terminal() && is_left_running(call, work, rerun) {
        let message =
            "its owner is gone, but it still runs. Resume or collect it once it has ended";
        return Err(Skip::new(SkipReason::StillRunning, message));
    }
    check_kind(call, candidate)?;
    let (order, input) = read_order(call, work)?;
    let earlier = work.resumes.as_deref();
    let progress = Progress {
        interrupted_by,
        was_under_way: order.may_have_begun,
        had_begun: order.may_have_begun
            || work.started_at.is_some()
            || earlier.is_some_and(|it| it.had_begun),
        had_worked: order.has_called_tool || earlier.is_some_and(|it| it.had_worked),
    };
    let from_the_beginning = Resumption {
        interrupted_by,
        launched_at: work.launched_at(),
        claimed_by: None,
        is_first_turn: true,
        had_begun: false,
        had_worked: false,
    };
    let route =
        Route { how: HowResumed::Start, resumption: from_the_beginning, session: None, input };
    let route = match &work.recipe {
        Some(recipe) => for_agent(call, work, recipe, progress, rerun, route)?,
        None => Route { how: start_over(work, progress, rerun, "it may have begun")?, ..route },
    };
    check_place(call, work, &route)?;
    Ok(route)
}

fn interruption(call: &Call, candidate: &Candidate) -> Result<InterruptedBy, Skip> {
    let Candidate { work, liveness, .. } = candidate;
    if let Some(by) = work.resumed_by {
        return Err(Skip::already_resumed(by));
    }
    // Only a plan sees an outcome that is still kept aside.
    let kept = uncommitted(call.journal().side_files(), work).map(|kept| kept.state);
    if let Some(by) = work.interruption(*liveness)
        && kept != Some(State::Completed)
    {
        return Ok(by);
    }
    let why = match (kept.unwrap_or(work.state), work.superseded_by) {
        (_, Some(next)) => format!("its session has gone on with {next}"),
        (State::Completed, _) => "it has completed".into(),
        (State::Cancelled, _) => "it was cancelled or dismissed".into(),
        (State::Failed, _) => "it has failed by itself, or was dismissed".into(),
        (State::Orphaned, _) => {
            let message = "no order is kept for it: it was cancelled or dismissed, or was launched \
                           by an earlier release or by another program. Launch it again";
            return Err(Skip::new(SkipReason::NoOrderKept, message));
        }
        _ if *liveness == Liveness::Unknown => "nothing shows whether its owner is gone".into(),
        _ => "it has not been interrupted".into(),
    };
    Err(Skip::new(SkipReason::NotInterrupted, why))
}

/// Refuses the kinds of work that cannot be resumed, or not by this call.
fn check_kind(call: &Call, candidate: &Candidate) -> Result<(), Skip> {
    let work = &candidate.work;
    let skip = |reason, message: &str| Err(Skip::new(reason, message));
    let sandbox = Sandbox::detect(&call.environment);
    if work.adopted {
        let message = "its agent left it running, so its command line is not known. That agent is \
                       told when it collects its children";
        skip(SkipReason::Adopted, message)
    } else if work.omit_result {
        skip(SkipReason::NoOrderKept, "with --no-store-result no order is kept. Launch it again")
    } else if candidate.was_left_to_parent {
        let message = "its parent has read of its failure. To resume it all the same, give its ID";
        skip(SkipReason::CollectedByParent, message)
    } else if let Some(cli) = &work.sandbox
        && sandbox.is_none_or(|own| own.cli != cli.as_str())
    {
        let message = format!("it was launched inside the sandbox of {cli}. Launch it again there");
        skip(SkipReason::Sandbox, &message)
    } else if sandbox.is_some_and(Sandbox::kills_work) {
        let message = "this sandbox would kill it when this command ends. Resume it from outside";
        skip(SkipReason::Sandbox, message)
    } else {
        Ok(())
    }
}

fn read_order(call: &Call, work: &Execution) -> Result<(KeptOrder, KeptInput), Skip> {
    let files = call.journal().side_files();
    let path = files.order(work.id);
    let damaged = |cause: &dyn std::fmt::Display| {
        let message =
            format!("its order {} cannot be read ({cause}). Launch it again", path.display());
        Skip::new(SkipReason::OrderDamaged, message)
    };
    match files.kept_order(work) {
        Ok(Some(order)) => {
            let input = KeptInput::decode(&order.body).map_err(|cause| damaged(&cause))?;
            Ok((order, input))
        }
        // An automatic turn gets its order just after its record, and its prompt is written anew.
        Ok(None) if work.automatic_predecessor().is_some() => {
            let order =
                KeptOrder { body: Vec::new(), may_have_begun: false, has_called_tool: false };
            Ok((order, KeptInput::default()))
        }
        Ok(None) => {
            let message = format!(
                "it has no order at {}: an earlier release launched it, or the file was deleted. \
                 Launch it again",
                path.display()
            );
            Err(Skip::new(SkipReason::OrderMissing, message))
        }
        Err(agentctl_journal::Error::Damaged(damage)) => Err(damaged(&damage)),
        Err(error) => Err(damaged(&error)),
    }
}

/// Whether work may start from the beginning. `risk` says why that might not be safe.
fn start_over(
    work: &Execution,
    progress: Progress,
    rerun: bool,
    risk: &str,
) -> Result<HowResumed, Skip> {
    // An owner that ended the turn itself had read all that the agent said, and so knows of every tool.
    let has_seen_all = match progress.interrupted_by {
        InterruptedBy::PassingCause => true,
        InterruptedBy::Signal => work.recipe.is_some(),
        InterruptedBy::OwnerLost | InterruptedBy::Parent => false,
    };
    let had_no_effect =
        has_seen_all && harness::reports_tool_calls(&work.adapter) && !progress.had_worked;
    if !progress.was_under_way || had_no_effect {
        Ok(HowResumed::Start)
    } else if rerun {
        Ok(HowResumed::Rerun)
    } else {
        let message = format!("{risk}. If it is safe to run it again, add --rerun");
        Err(Skip::new(SkipReason::MayHaveBegun, message))
    }
}

/// `afresh` is the route of a turn that starts from the beginning, in a new session.
fn for_agent(
    call: &Call,
    work: &Execution,
    recipe: &Recipe,
    progress: Progress,
    rerun: bool,
    afresh: Route,
) -> Result<Route, Skip> {
    let failed = |error: Error| Skip::because_of(call, SkipReason::Failed, &error);
    let Progress { mut had_begun, had_worked, .. } = progress;
    let last = if had_begun { State::Failed } else { State::Completed };
    let resumable = match work.session.as_deref() {
        Some(session) => harness::can_resume(recipe, session, last),
        None => Err("no session was recorded".into()),
    };
    if let Err(why) = resumable {
        if !began_its_session(call, work).map_err(failed)? {
            let message = format!("its session cannot be resumed: {why}. Delegate a new task");
            return Err(Skip::new(SkipReason::NoSession, message));
        }
        let risk = format!("it may have begun, and {why}");
        // The turn that it had resumed was cut short, even if this one never got as far.
        let was_under_way =
            progress.was_under_way || work.resumes.as_ref().is_some_and(|it| it.had_begun);
        let how = start_over(work, Progress { was_under_way, ..progress }, rerun, &risk)?;
        return Ok(Route { how, ..afresh });
    }
    open::require_closed(call, work).map_err(failed)?;
    let claimed_by = work.automatic_predecessor();
    if let Some(claimant) = claimed_by {
        // The task itself is unfinished if the turn before had failed.
        let claimant = call.read(|snapshot| Ok(snapshot.execution(claimant)?)).map_err(failed)?;
        had_begun |= claimant.state != State::Completed;
    }
    let how = match (claimed_by, had_begun) {
        (Some(_), _) => HowResumed::Hold,
        (None, true) => HowResumed::Session,
        (None, false) => HowResumed::Start,
    };
    let is_first_turn =
        work.is_first_turn() && !had_worked && harness::reports_tool_calls(&work.adapter);
    let resumption =
        Resumption { claimed_by, is_first_turn, had_begun, had_worked, ..afresh.resumption };
    Ok(Route { how, resumption, session: work.session.clone(), ..afresh })
}

/// Whether `work` is the first turn of its session, or resumes that one.
fn began_its_session(call: &Call, work: &Execution) -> Result<bool> {
    call.read(|snapshot| {
        let turns = snapshot.with_follow_ups(snapshot.execution(work.first_turn())?)?;
        Ok(work.automatic_predecessor().is_none() && turns.iter().any(|turn| turn.id == work.id))
    })
}

/// Looks for the directory and the program now. If the new owner missed them, the work would have
/// failed by itself, and could not be resumed once they are back.
fn check_place(call: &Call, work: &Execution, route: &Route) -> Result<(), Skip> {
    let command = route.input.command.as_ref();
    let directory = command.map(|it| Path::new(&it.cwd)).or(work.directory().map(Path::new));
    let gone = match work.worktree() {
        Some(worktree) => workspace::missing_for_next_turn(worktree, work.started_at.is_some()),
        None => directory.filter(|directory| !directory.is_dir()),
    };
    if let Some(gone) = gone {
        let message = format!("{} is gone. Bring it back, or dismiss the work", gone.display());
        return Err(Skip::new(SkipReason::DirectoryGone, message));
    }
    if let Some(recipe) = &work.recipe {
        let found = relocate::recipe(call, recipe);
        found.map_err(|error| Skip::because_of(call, SkipReason::ProgramGone, &error))?;
    }
    let is_in_worktree = |path: &Path| work.worktree().is_some_and(|it| path.starts_with(&it.path));
    match command.map(|command| Path::new(&command.program)) {
        Some(program) if !is_executable(program) && !is_in_worktree(program) => {
            let message = format!("{} is gone. Bring it back, or launch again", program.display());
            Err(Skip::new(SkipReason::ProgramGone, message))
        }
        _ => Ok(()),
    }
}
