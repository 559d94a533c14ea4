//! The hooks through which an agent CLI puts a session under the guard.
//!
//! They speak the CLI's own JSON and exit 0, because a CLI treats exit 2 as a block. The one
//! exception is the waiter that wakes Claude Code.

mod interrupted;
mod launch_call;
mod leftovers;
mod protocol;
mod services;
mod session;
pub mod subagent;
pub mod tool_call;
pub mod wake;

use std::process::ExitCode;
use std::time::Duration;

use agentctl_guard::internal::{
    Block, COLLECT_ALL, Child, ChildQuery, ChildrenPrompt, Collector, Limits, QueryError, Stop,
    WAKE_PROMISE, Written, inert_command, offer_all, ready,
};
use agentctl_journal::internal::{LeftBehind, now};
use agentctl_runtime::{Call, Result, query, sessions};

pub use self::protocol::{Answer, Payload};
pub use self::session::HookSession;
use self::session::Naming;
use crate::output;
use crate::output::Reply;

/// This list goes into the model's context unasked, so it is short.
const MAX_CHILDREN_AT_START: usize = 20;
/// A check that does not finish lets the session go, so on a busy machine it may take this long.
const STOP_CHECK_TIME: Duration = Duration::from_secs(4);

/// Blocks the stop if a child is outstanding that has not blocked one before.
pub fn stop(call: &Call, session: &HookSession, payload: &Payload) -> Result<Option<Answer>> {
    let inherited = session.caller.session().map(|heir| sessions::finish_handover(call, heir));
    let answer = check_stop(call, session, payload)?;
    // Silence would say that nothing is left, which is unknown if the session is still owed work.
    if answer.is_none() {
        inherited.transpose()?;
    }
    Ok(answer)
}

fn check_stop(call: &Call, session: &HookSession, payload: &Payload) -> Result<Option<Answer>> {
    let is_woken = session.is_woken_by_its_waiters();
    let how = if is_woken { LeftBehind::InBackground } else { LeftBehind::Abandoned };
    let limits = Limits { time: STOP_CHECK_TIME, ..Limits::default() };
    let query = ChildQuery { limits, ..children_of(session, payload) };
    let is_a_subagents = |watch| query.collector.is_for_running_subagent(call.journal(), watch);
    call.journal().side_files().leave_waiters_behind(
        session.caller.turn_scope(),
        how,
        is_a_subagents,
    );
    let journal = call.journal();
    let budget = limits.start();
    let children = query.read_within(journal, &budget);
    // With nothing open there is nothing to note either, and finding that out would repeat the check.
    if children.as_ref().is_ok_and(Vec::is_empty) && query.collector.running_subagents.is_empty() {
        return Ok(None);
    }
    let place = session.locate(call, payload);
    if place.as_ref().is_some_and(|place| place.hides_further_turns(call)) {
        return Ok(Some(Answer::remind_at_next_prompt()));
    }
    let place = place.inspect(|place| place.note(call, false));
    let mut stop = Stop { follows_block: payload.stop_hook_active, will_be_woken: false };
    let mut unclaimed = ChildQuery::unnamed(journal, &children?, stop, &budget)?;
    if unclaimed.as_ref().is_some_and(|block| block.running > 0)
        && place.is_some_and(|place| wake::is_assured(call, session, &place))
    {
        stop.will_be_woken = true;
        let budget = limits.start();
        unclaimed =
            ChildQuery::unnamed(journal, &query.read_within(journal, &budget)?, stop, &budget)?;
    }
    let Some(unclaimed) = unclaimed else { return Ok(None) };
    // Time has passed, and a claim's time shows whether its child had ended.
    let query = ChildQuery { now: now(), ..query };
    let listed = |block: &Block| reminder(call, session, block, stop).listed;
    Ok(match query.claim_unnamed(journal, stop, listed) {
        Ok(block) => block.map(|block| Answer::block(reminder(call, session, &block, stop).text)),
        // A block that is not on record could repeat for ever.
        Err(error) => Some(Answer::warning(format!(
            "agentctl let this session stop although {} of its children are uncollected, because \
             it could not record a reminder: {}. Collect them with: {}",
            unclaimed.outstanding,
            cause(call, error),
            collect_all(call, session),
        ))),
    })
}

fn children_of(session: &HookSession, payload: &Payload) -> ChildQuery {
    let collector =
        Collector { running_subagents: subagent::running(payload), ..session.caller.collector() };
    ChildQuery {
        ignore_waiters_of: (!session.is_woken_by_its_waiters())
            .then(|| session.caller.turn_scope()),
        ..ChildQuery::new(collector, now())
    }
}

/// The text ends with prose: Codex appends a tag to the last line, which would corrupt a command.
fn reminder(call: &Call, session: &HookSession, block: &Block, stop: Stop) -> Written {
    let (offer, closing) = if stop.will_be_woken {
        let closing = "\nIf any of the work failed, say so.";
        (offer_ready(call, session, block.running), closing)
    } else {
        let closing = "\nIf a wait is cut off or times out, run it again: the work goes on. If any of \
                  the work failed, say so. If it is meant to go on without you, tell the user how \
                  to collect it. No second reminder will come.";
        (offer_waiting(call, session), closing)
    };
    let agentctl = session.agentctl_as_itself(call);
    let resume = query::resume_paragraph(call, &agentctl, &block.named);
    let prompt = ChildrenPrompt {
        opening: format!(
            "You are ending your turn without collecting work that you started with agentctl. {offer}"
        ),
        agentctl: &agentctl,
        closing: &format!("{resume}{closing}"),
        fits: &|text| session.capacity(|cli| cli.stop_reason).holds(text),
    };
    prompt.write(&block.named, block.outstanding)
}

fn offer_waiting(call: &Call, session: &HookSession) -> String {
    session.tool_advice(call, false) + &offer_all(&collect_all(call, session))
}

/// As [`offer_waiting`], for a session that must not wait for the children that are still `running`.
fn offer_ready(call: &Call, session: &HookSession, running: usize) -> String {
    offer_all_that_is_ready(call, session, running) + "Or run the command under each item:\n\n"
}

/// These are the commands that `setup` allows a session to run without asking.
fn offer_all_that_is_ready(call: &Call, session: &HookSession, running: usize) -> String {
    let command = collect_all(call, session);
    let advice = session.tool_advice(call, running > 0);
    match running {
        0 => format!("{advice}Collect all of it at once:\n  {command}\n\n"),
        _ => format!(
            "Do not wait for the work that still runs ({running}): {WAKE_PROMISE} when it ends. \
             {advice}Collect what is ready:\n  {command} --ready\n\n"
        ),
    }
}

/// What a session should know as it starts, resumes or comes out of compaction.
pub fn start(call: &Call, session: &HookSession, payload: &Payload) -> Option<Answer> {
    let mut answer = Answer::default();
    let mut paragraphs = Vec::new();
    match session.naming(call) {
        Naming::OwnVariable => {}
        Naming::Plugin => answer.export_session = true,
        Naming::Flags => paragraphs.push(introduction(call, session)),
    }
    let place = session.locate(call, payload);
    let begun = place.as_ref().zip(payload.beginning());
    if let Some(Err(error)) = begun.map(|(place, beginning)| place.begin(call, beginning)) {
        answer.system_message = Some(unchecked(&call.explain(&error).message));
    }
    // A plugin gives a subagent's start no source.
    let is_woken =
        payload.is_start() && place.as_ref().is_some_and(|it| wake::is_expected(call, session, it));
    paragraphs.extend(is_woken.then(how_to_wait));
    let lasting = paragraphs.len();
    let open = ChildQuery::new(session.caller.collector(), now()).read(call.journal());
    let open = open.unwrap_or_else(|error| {
        answer.system_message = Some(unchecked(&cause(call, error)));
        Vec::new()
    });
    // The command under each item would wait for a service for ever.
    let (services, own): (Vec<_>, Vec<_>) = open.into_iter().partition(Child::is_running_service);
    if !own.is_empty() {
        paragraphs.push(open_children(call, session, &own, is_woken, &paragraphs));
    }
    if begun.is_some() {
        paragraphs.extend(interrupted::paragraph(call, session, payload, &own, &paragraphs));
    }
    let warn = |warning| _ = answer.system_message.get_or_insert(warning);
    let left = begun.and_then(|it| leftovers::paragraph(call, session, it, &paragraphs, warn));
    paragraphs.extend(left);
    if begun.is_some() && answer.system_message.is_none() {
        answer.system_message = interrupted::message(call);
    }
    paragraphs.extend(services::paragraph(session, &services, &paragraphs));
    answer.names_children = session.has_plugin() && paragraphs.len() > lasting;
    if !paragraphs.is_empty() {
        answer.add_context(payload, paragraphs.join("\n"));
    }
    Some(answer).filter(|answer| *answer != Answer::default())
}

fn how_to_wait() -> String {
    format!(
        "In this session, {WAKE_PROMISE} when work that you launch with agentctl ends. So do not \
         wait or poll for that work: go on with something else, or end your turn.\n"
    )
}

fn introduction(call: &Call, session: &HookSession) -> String {
    let words = [vec![call.programs().own_name()], session.caller.flags()].concat();
    format!(
        "If you run agentctl, start each command like this, so that the work is recorded as this \
         session's:\n  {}\n",
        inert_command(words.iter().map(String::as_str)),
    )
}

/// It shares the hook's room with the paragraphs that come `before` it.
fn open_children(
    call: &Call,
    session: &HookSession,
    children: &[Child],
    is_woken: bool,
    before: &[String],
) -> String {
    let listed: Vec<_> = children.iter().take(MAX_CHILDREN_AT_START).map(Child::summary).collect();
    let is_ready = ready(children);
    let offer = match is_woken {
        true => offer_ready(call, session, children.iter().filter(|it| !is_ready(it)).count()),
        false => offer_waiting(call, session),
    };
    let agentctl = session.agentctl_as_itself(call);
    let all: Vec<_> = children.iter().map(Child::summary).collect();
    let resume = query::resume_paragraph(call, &agentctl, &all);
    let prompt = ChildrenPrompt {
        opening: format!(
            "This session started work with agentctl that has not been collected yet. {offer}"
        ),
        agentctl: &agentctl,
        closing: &format!("\nEach prints the result.\n{resume}"),
        fits: &|text| session.has_room_at_start(before, text),
    };
    prompt.write(&listed, children.len()).text
}

/// It has only the flags that the session's environment leaves necessary.
fn collect_all(call: &Call, session: &HookSession) -> String {
    let agentctl = call.suggest().agentctl();
    let has_journal = call.environment.journal().is_some_and(|it| it == call.journal().path());
    let flags = if has_journal { &[] } else { &agentctl[1..] };
    let caller = (!session.is_named_by_environment(call)).then(|| session.caller.flags());
    let program = [session.allowed_program(call)];
    let words =
        [&program, flags, &COLLECT_ALL.map(String::from), &caller.unwrap_or_default()].concat();
    inert_command(words.iter().map(String::as_str))
}

fn cause(call: &Call, error: QueryError) -> String {
    call.explain(&error.into()).message.clone()
}

fn unchecked(cause: &str) -> String {
    format!("agentctl could not check this session for uncollected work: {cause}")
}

/// Prints a hook's reply. A failure of any kind becomes a warning for the person.
pub fn print(reply: Reply) -> ExitCode {
    if let Some(message) = reply.rewake {
        output::write_stderr(&message);
        return ExitCode::from(2);
    }
    let warning = reply.failure.map(|error| Answer::warning(unchecked(&error.message)).line());
    if let Err(error) = output::write_stdout(&warning.unwrap_or(reply.content)) {
        output::write_stderr(&format!("warning: {}\n", error.message));
    }
    ExitCode::SUCCESS
}
