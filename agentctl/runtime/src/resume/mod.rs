//! Goes on with interrupted work.
//!
//! `choose` finds the work and puts it in order, `route` decides what can be done with each piece,
//! and this file does it. Each piece gets an ordinary owner, whose admission makes the link.

mod choose;
mod route;
mod twice;

use std::collections::{BTreeSet, HashSet};

use agentctl_guard::internal::{
    Request, lost_messages, resumed_turn, settle_lost_owners, sweep_orders,
};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Liveness, Name, Resumption, now, take_turn};

use self::choose::Candidate;
pub use self::choose::Chosen;
use self::route::{Route, Skip};
use crate::call::Call;
use crate::call::caller::Caller;
use crate::call::error::{Error, Result};
use crate::call::sandbox::Sandbox;
use crate::control::go_now::go_now;
use crate::control::{housekeeping, owner_note};
use crate::documents::{HowResumed, ResumeDocument, ResumedWork, SkipReason, SkippedWork, Warning};
use crate::task::handoff::{self, Order};
use crate::{notify, remote, sessions};

/// Keeps each transaction short, so that other writers get their turn.
const SETTLED_AT_ONCE: usize = 128;
const MAX_NAMED_VARIABLES: usize = 20;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// Also run again what may have begun.
    pub rerun: bool,
    /// Change nothing.
    pub plan: bool,
    /// Another host asks, and has checked its caller. Whatever the login here looks like is no agent.
    pub is_forwarded: bool,
}

impl Options {
    fn check_caller(self, call: &Call, work: &Execution) -> Result<(), Skip> {
        if self.is_forwarded { Ok(()) } else { route::check_caller(call, work) }
    }
}

/// One run of `resume`, and what it has done so far.
struct Resumer<'a> {
    call: &'a Call,
    options: Options,
    document: ResumeDocument,
    /// The variables that some launch had, and the caller lacks.
    missing_variables: BTreeSet<String>,
}

/// Whatever keeps one piece of work from going on is reported beside it, and the rest goes on.
pub fn resume(call: &Call, chosen: &Chosen, options: Options) -> Result<ResumeDocument> {
    let mut _turn = None;
    let mut settled = Vec::new();
    if !options.plan && call.journal().path().exists() {
        // Two calls that took turns with the same work would mix up its order.
        let directory = call.journal().side_files().root().join("resuming");
        _turn = Some(take_turn(&directory).map_err(|it| Error::system("lock for resuming", it))?);
        settled = settle(call, chosen, options)?;
    }
    let document = ResumeDocument { plan: options.plan, ..ResumeDocument::default() };
    let mut resumer = Resumer { call, options, document, missing_variables: BTreeSet::new() };
    let mut elsewhere = Vec::new();
    let mut waiting = Vec::new();
    for candidate in choose::candidates(call, chosen)? {
        match options.check_caller(call, &candidate.work) {
            Err(skip) => resumer.skip(&candidate.work, skip),
            Ok(()) if candidate.is_for_its_host() => elsewhere.push(candidate),
            Ok(()) if candidate.waits_for_its_time() => waiting.push(candidate.work),
            Ok(()) => resumer.resume_here(&candidate),
        }
    }
    resumer.end_waits(&waiting);
    resumer.resume_elsewhere(&elsewhere);
    if !options.plan {
        // Only now, so that a notification can tell that another turn follows.
        settled.into_iter().for_each(|id| drop(notify::dispatch(call, id)));
        let _ = sweep_orders(call.journal());
    }
    Ok(resumer.finish())
}

/// Records the end of the chosen work that has lost its owner, and stops what that owner had left.
///
/// It repeats until nothing new is found, because a killed owner's last commit may appear only with
/// the next write. So it writes at least once.
fn settle(call: &Call, chosen: &Chosen, options: Options) -> Result<Vec<ExecutionId>> {
    let journal = call.journal();
    settle_lost_owners(journal, &[])?;
    let mut tried = HashSet::new();
    let mut settled = Vec::new();
    loop {
        let mut lost = choose::candidates(call, chosen)?;
        lost.retain(|Candidate { work, liveness, .. }| {
            *liveness == Liveness::Exited
                && work.remote.is_none()
                && !work.state.is_terminal()
                && tried.insert(work.id)
                && options.check_caller(call, work).is_ok()
                && !route::is_left_running(call, work, options.rerun)
        });
        if lost.is_empty() {
            return Ok(settled);
        }
        for batch in lost.chunks(SETTLED_AT_ONCE) {
            // Before the commit, after which anybody may start the work again. Looking for processes
            // is slow, and a long queue has none.
            for Candidate { work, .. } in batch.iter().filter(|it| may_have_run(call, &it.work)) {
                owner_note::stop_all_that_is_left(call, work.id);
            }
            let ids: Vec<_> = batch.iter().map(|it| it.work.id).collect();
            for work in settle_lost_owners(journal, &ids)? {
                journal.side_files().sweep_owner(work.id);
                if work.exit.is_some() {
                    owner_note::pass_on_cancels(call, work.id);
                }
                settled.push(work.id);
            }
        }
        housekeeping::sweep_shared_files(call);
    }
}

fn may_have_run(call: &Call, work: &Execution) -> bool {
    work.started_at.is_some() || call.journal().side_files().may_have_begun(work).unwrap_or(true)
}

impl Resumer<'_> {
    fn skip(&mut self, work: &Execution, Skip { reason, message }: Skip) {
        self.document.skipped.push(SkippedWork {
            execution_id: work.id,
            name: work.name.clone(),
            reason,
            message,
            resumed_by: work.resumed_by,
        });
    }

    fn note_resumed(&mut self, work: &Execution, how: HowResumed, by: Option<ExecutionId>) {
        let name = work.name.clone();
        self.document.resumed.push(ResumedWork {
            execution_id: work.id,
            name,
            how,
            resumed_by: by,
        });
    }

    fn resume_here(&mut self, candidate: &Candidate) {
        let work = &candidate.work;
        let resumed = route::find(self.call, candidate, self.options.rerun)
            .and_then(|route| self.start(work, route));
        if let Err(skip) = resumed {
            self.skip(work, skip);
        }
    }

    /// All in one step, so that queued work keeps its order. Work whose wait has ended by itself
    /// meanwhile has gone on just as well.
    fn end_waits(&mut self, waiting: &[Execution]) {
        let mut error = None;
        if !self.options.plan && !waiting.is_empty() {
            let ids: Vec<_> = waiting.iter().map(|work| work.id).collect();
            error = go_now(self.call, &ids).err();
        }
        for work in waiting {
            match &error {
                None => self.note_resumed(work, HowResumed::Now, None),
                Some(it) => self.skip(work, Skip::because_of(self.call, SkipReason::Failed, it)),
            }
        }
    }

    fn start(&mut self, work: &Execution, route: Route) -> Result<(), Skip> {
        let Route { how, resumption, .. } = route;
        let environment = &self.call.environment;
        let missing = route.input.variables.iter().filter(|name| environment.get(name).is_none());
        let missing: Vec<_> = missing.cloned().collect();
        let mut resumed_by = None;
        if !self.options.plan {
            let receipt = order_for(self.call, work, route)
                .and_then(|order| handoff::hand_off(self.call, &order))
                .map_err(|error| Skip::because_of(self.call, SkipReason::Failed, &error))?;
            if receipt.reused {
                let work = Execution { resumed_by: Some(receipt.execution.id), ..work.clone() };
                self.skip(&work, Skip::already_resumed(receipt.execution.id));
                return Ok(());
            }
            resumed_by = Some(receipt.execution.id);
        }
        self.missing_variables.extend(missing);
        self.document.warnings.extend(undelivered_messages(work, resumption));
        self.note_resumed(work, how, resumed_by);
        Ok(())
    }

    /// A host that cannot be reached fails only its own work.
    fn resume_elsewhere(&mut self, candidates: &[Candidate]) {
        let works: Vec<_> = candidates.iter().map(|it| it.work.clone()).collect();
        let is_named = |id| candidates.iter().any(|it| it.work.id == id && it.is_named);
        let Options { rerun, plan, .. } = self.options;
        for (asked, answer) in remote::resume(self.call, &works, rerun, plan) {
            match answer {
                Ok(mut theirs) => {
                    // Running work was only asked about in case it had been interrupted.
                    let is_news = |it: &SkippedWork| it.reason != SkipReason::NotInterrupted;
                    theirs.skipped.retain(|it| is_news(it) || is_named(it.execution_id));
                    self.document.resumed.extend(theirs.resumed);
                    self.document.skipped.extend(theirs.skipped);
                    self.document.warnings.extend(theirs.warnings);
                }
                Err(error) => {
                    for work in asked {
                        self.skip(work, Skip::because_of(self.call, SkipReason::Failed, &error));
                    }
                }
            }
        }
    }

    fn finish(mut self) -> ResumeDocument {
        // The work has been resumed by now, so a read that fails must not cost the reply.
        let repeated = self.call.read(|snapshot| twice::warnings(snapshot, &self.document.resumed));
        self.document.warnings.extend(repeated.unwrap_or_default());
        if !self.missing_variables.is_empty() {
            let named = self.missing_variables.iter().take(MAX_NAMED_VARIABLES);
            let mut names = named.map(String::as_str).collect::<Vec<_>>().join(", ");
            if self.missing_variables.len() > MAX_NAMED_VARIABLES {
                names += " and more";
            }
            let message = format!(
                "resumed work gets this caller's environment, which lacks variables that its launch \
                 had: {names}"
            );
            let warning = Warning::new("environment_differs", message);
            self.document.warnings.insert(0, warning.detail("missing", &self.missing_variables));
        }
        self.document
    }
}

fn order_for(call: &Call, work: &Execution, route: Route) -> Result<Order> {
    let id = ExecutionId::generate().map_err(|error| Error::system("make an ID", error))?;
    let draft = Execution {
        session: route.session,
        sandbox: Sandbox::detect(&call.environment).map(|sandbox| Name::builtin(sandbox.cli)),
        ..resumed_turn(work, id, route.resumption, now())
    };
    let settings = call.settings()?;
    let hold = settings.profile.delegation.hold();
    let mut request = Request { continues: Some(work.id), hold, ..Request::new(draft) };
    notify::configured::add_to(call, &settings, &mut request);
    let mut order =
        Order { command: route.input.command, ..Order::new(request, route.input.prompt) };
    // Only the session itself knows where it runs now.
    if let Some(session) = &work.caller
        && call.read(|snapshot| Caller::identify(call, snapshot))?.session() == Some(session)
    {
        sessions::note_launch(call, session);
        if work.schedule().ends_with_parent() {
            order.ends_with.extend(sessions::lifeline(call, session).map(|it| it.process));
        }
    }
    Ok(order)
}

/// The text of a message goes when its work ends, and nobody will collect that work now.
fn undelivered_messages(work: &Execution, resumption: Resumption) -> Option<Warning> {
    let count = lost_messages(work, resumption).len();
    let message = format!(
        "the turn that resumes {} may lack {count} of the messages that were sent to it. Send them \
         again with `agentctl steer`",
        work.id
    );
    (count > 0)
        .then(|| Warning::new("message_not_delivered", message).detail("execution_id", work.id))
}
