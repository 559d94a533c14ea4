//! Finds the work that `resume` can go on with, for everything that shows it or offers that.

use std::fmt::Write as _;

use agentctl_guard::Child;
use agentctl_guard::internal::{inert_command, liveness, shell_line, with_liveness};
use agentctl_harness as harness;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    ChildSummary, Entry, Execution, InterruptedBy, Liveness, Snapshot, State,
};

use crate::call::Call;
use crate::call::caller::naming_flags;
use crate::call::error::Result;
use crate::call::lookup::choice::Choice;
use crate::documents::{
    InterruptedRow, InterruptionDocument, NextAction, ResumeOffer, Resumed, is_command_adapter,
};
use crate::task::kept_order::KeptInput;

const MAX_TASK_CHARACTERS: usize = 200;
/// A prompt's command names this many executions at most, and otherwise has `--all`.
const MAX_NAMED_IN_PROMPT: usize = 5;

/// The interrupted work that a query has chosen.
#[derive(Debug, Default)]
pub struct Interrupted {
    /// Oldest first.
    pub rows: Vec<InterruptedRow>,
    /// Whether no interrupted work was left out.
    pub is_all: bool,
    /// For those of them that the caller may resume.
    pub offer: ResumeOffer,
}

/// `None` unless `resume` can go on with `work`, whose owner has this `liveness`.
pub(super) fn interruption(
    call: &Call,
    work: &Execution,
    liveness: Liveness,
) -> Option<InterruptionDocument> {
    if !work.can_be_resumed(liveness) {
        return None;
    }
    let by = work.interruption(liveness)?;
    let is_command = is_command_adapter(&work.adapter);
    let needs_rerun = match (&work.remote, call.journal().side_files().may_have_begun(work)) {
        // Its order and its session are on its host.
        (Some(_), _) => is_command && work.started_at.is_some(),
        // An automatic turn's prompt is written anew. Any other work needs its order.
        (None, None) if work.automatic_predecessor().is_none() => return None,
        (None, None | Some(false)) => false,
        // Nobody saw what an agent did after its owner had gone, so only its session is safe to use.
        (None, Some(true)) => is_command || (by == InterruptedBy::OwnerLost && !has_session(work)),
    };
    Some(InterruptionDocument { by, needs_rerun, task: None })
}

fn has_session(work: &Execution) -> bool {
    work.session.is_some() && work.recipe.as_deref().is_some_and(harness::has_resume_route)
}

/// As [`interruption`], and says what the work was if it never began.
pub(super) fn described(
    call: &Call,
    work: &Execution,
    liveness: Liveness,
) -> Option<InterruptionDocument> {
    let found = interruption(call, work, liveness)?;
    let never_began =
        work.started_at.is_none() && !work.resumes.as_ref().is_some_and(|it| it.had_begun);
    let task = if never_began { task_of(call, work) } else { None };
    Some(InterruptionDocument { task, ..found })
}

/// The start of the command line or the prompt in the kept order, unless the work may have begun.
fn task_of(call: &Call, work: &Execution) -> Option<String> {
    let order = call.journal().side_files().kept_order(work).ok()??;
    if order.may_have_begun {
        return None;
    }
    let input = KeptInput::decode(&order.body).ok()?;
    let text = match &input.command {
        Some(command) => {
            let words: Vec<_> = command.argv.iter().map(|word| word.to_string_lossy()).collect();
            shell_line(words.iter().map(AsRef::as_ref))
        }
        None => String::from_utf8_lossy(&input.prompt).into_owned(),
    };
    let start: String = text.trim().chars().take(MAX_TASK_CHARACTERS).collect();
    (!start.is_empty()).then_some(start)
}

/// The interrupted work that is `wanted`. All of it has a file among the kept orders, so the cost
/// follows neither history nor the results that are open.
pub fn interrupted(
    call: &Call,
    wanted: impl Fn(&Snapshot<'_>, &Entry) -> Result<bool>,
) -> Result<Interrupted> {
    let files = call.journal().side_files();
    let mut ids = files.listed_orders().map_err(agentctl_journal::Error::from)?;
    // The locks come first: only a later snapshot tells a lost owner from one that has committed.
    ids.retain(|&id| files.probe_owner(id) != Liveness::Alive);
    if ids.is_empty() {
        return Ok(Interrupted::default());
    }
    call.read(|snapshot| {
        let mut all = Vec::new();
        for id in ids {
            all.extend(snapshot.get::<Execution>(&id.key())?);
        }
        all.sort_by_key(|work| (work.created_at, work.id));
        // A caller that cannot be identified is offered nothing, and still sees the list.
        let choice = Choice::new(call, snapshot, |_| true).ok();
        let mut found = Interrupted { is_all: true, ..Interrupted::default() };
        let mut own = Vec::new();
        let mut has_other_own = false;
        for work in all {
            let liveness = liveness(files, &work);
            let Some(interruption) = interruption(call, &work, liveness) else { continue };
            let is_own = choice.as_ref().map_or(Ok(false), |it| it.includes(snapshot, &work))?;
            let entry = snapshot.entry(work)?;
            // A parent that has read of a failure may have dealt with it, so `--all` leaves it alone.
            if interruption.by == InterruptedBy::PassingCause
                && entry.execution.parent.is_some()
                && entry.acknowledgement.is_some()
            {
                continue;
            }
            if !wanted(snapshot, &entry)? {
                found.is_all = false;
                has_other_own |= is_own;
                continue;
            }
            let Execution { id, name, state, created_at, .. } = entry.execution;
            let collected = entry.acknowledgement.is_some();
            let row =
                InterruptedRow { id, name, state, liveness, created_at, collected, interruption };
            if is_own {
                own.push(row.clone());
            }
            found.rows.push(row);
        }
        found.offer = ResumeOffer::of_rows(&own);
        // Run from a shell without the flags that named this caller, `--all` would mean other work.
        if !has_other_own && naming_flags(call).is_empty() && call.client.is_none() {
            found.offer.shorthand = Some(Resumed::All);
        }
        Ok(found)
    })
}

/// The commands that resume those of `children` that were interrupted.
pub(super) fn resume_children(call: &Call, children: &[Child]) -> Vec<NextAction> {
    let interrupted: Vec<_> = (children.iter())
        .filter_map(|child| {
            Some((child.id(), interruption(call, &child.execution, child.liveness)?))
        })
        .collect();
    ResumeOffer::of(interrupted.iter().map(|(id, it)| (*id, it))).actions(call.suggest())
}

/// The last paragraph of a prompt that lists an agent's `children`: how to resume those that were
/// interrupted. It is empty if none was. `agentctl` is the start of a command in that agent's shell.
pub fn resume_paragraph(call: &Call, agentctl: &[String], children: &[ChildSummary]) -> String {
    let read = |id: ExecutionId| -> Result<_> {
        let entry = call.read(|snapshot| Ok(snapshot.entry(snapshot.execution(id)?)?))?;
        let (entry, liveness) = with_liveness(call.journal(), entry, call.read_deadline())?;
        Ok(interruption(call, &entry.execution, liveness).map(|it| (id, it)))
    };
    let files = call.journal().side_files();
    let may_be_interrupted = |child: &&ChildSummary| {
        child.state != State::Completed && files.probe_owner(child.id) != Liveness::Alive
    };
    // If a record cannot be read, the prompt's other commands report that.
    let interrupted: Vec<_> =
        children.iter().filter(may_be_interrupted).filter_map(|it| read(it.id).ok()?).collect();
    let mut offer = ResumeOffer::of(interrupted.iter().map(|(id, it)| (*id, it)));
    if offer.count() == 0 {
        return String::new();
    } else if offer.count() > MAX_NAMED_IN_PROMPT {
        offer.shorthand = Some(Resumed::All);
    }
    let mut text =
        "\nSome of this work was interrupted, and does not go on by itself.\n".to_owned();
    for next in offer.actions(call.suggest()) {
        let words = next.action.words_in_brief();
        let command = inert_command(agentctl.iter().chain(&words).map(String::as_str));
        let _ = writeln!(text, "{}:\n  {command}", next.label);
    }
    text + "Collect it afterwards. If you may not resume it, tell the user.\n"
}
