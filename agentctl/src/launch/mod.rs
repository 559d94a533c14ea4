//! What the commands that start work share: their flags, and the way from those to a reply.

mod flags;
mod notice;
mod prompt;
mod stream;
mod terminal_answers;

use agentctl_guard::internal::{Interrupt, Interruption, WAKE_PROMISE};
use agentctl_journal::ExecutionId;
use agentctl_runtime::call::caller::Caller;
use agentctl_runtime::control::cancel::cancel;
use agentctl_runtime::documents::{Problem, Warning};
use agentctl_runtime::launch::{Launch, PreparedLaunch, Work, delivery_of_failure};
use agentctl_runtime::task::LaunchOptions;
use agentctl_runtime::{Call, Error, Result, Stopped, query};
use signal_hook::consts::SIGINT;

pub use self::flags::ReplyFlags;
use self::notice::LongWaitNotice;
use self::prompt::{Input, unread_stdin};
pub use self::prompt::{Prompt, PromptSource, check_prompt};
use crate::collect::AwaitOne;
use crate::output::{self, Format, Reply};
use crate::waiting;

const CTRL_C: Stopped = Stopped::Interrupted(Interruption::Abort);

/// Starts the work, unless it was only planned, and waits for it unless it is detached.
pub fn run(
    call: &Call,
    work: Work,
    options: LaunchOptions,
    input: Input,
    flags: ReplyFlags,
    format: Format,
) -> Result<Reply> {
    let launch = Launch { work, options, input: input.bytes, detached: flags.detach };
    let mut launch = PreparedLaunch::new(call, launch)?;
    let reply = if flags.plan {
        Ok(Reply::new(launch.plan()))
    } else if flags.detach {
        detached(call, &mut launch, format)
    } else {
        foreground(call, &mut launch, flags, format)
    };
    let reply = reply.unwrap_or_else(|error| refusal(call, &error));
    // This comes last, to give a slow writer of the pipe as much time as there is.
    let ignored = if input.took_stdin { None } else { unread_stdin() };
    Ok(reply.warn(launch.warnings).warn(ignored))
}

/// Starts detached work, and returns its brief receipt.
pub fn in_brief(call: &Call, launch: Launch) -> Result<Reply> {
    let mut launch = PreparedLaunch::new(call, launch)?;
    let reply = detached(call, &mut launch, Format::Brief);
    Ok(reply.unwrap_or_else(|error| refusal(call, &error)).warn(launch.warnings))
}

fn refusal(call: &Call, error: &Error) -> Reply {
    let mut reply = Reply::from(call.explain(error));
    reply.delivery = delivery_of_failure(call, error);
    reply
}

fn detached(call: &Call, launch: &mut PreparedLaunch, format: Format) -> Result<Reply> {
    let document = query::launched(call, launch.start(call)?)?;
    if let Some(problem) = launch.interrupted.take() {
        let mut reply = Reply::new(document);
        reply.fail(problem);
        return Ok(reply);
    }
    let mut next = call.suggest().next_steps(&document);
    if format != Format::Brief {
        return Ok(Reply::execution(document).suggest(next));
    }
    // A brief receipt is one sentence and the next command, which holds the ID.
    let verb = if document.queue.is_some() { "queued" } else { "started" };
    let verb = if document.reused == Some(true) { format!("already {verb}") } else { verb.into() };
    let caller = call.read(|snapshot| Caller::identify(call, snapshot));
    let hint = if document.is_command() && call.client.is_none() {
        " (a server needs --service)"
    } else {
        ""
    };
    let step = if document.is_running_service() {
        " as a service, which nobody waits for. Its output".into()
    } else if document.terminal_at.is_none() && caller.is_ok_and(|it| it.gets_held_turn(call)) {
        // A delegated agent may have no skill, and would otherwise poll.
        format!(". End your turn: {WAKE_PROMISE}{hint}. Then run")
    } else {
        format!(". Collect it{hint}")
    };
    next[0].label = format!("{verb} \"{}\"{step}", document.name);
    Ok(Reply::brief(String::new()).suggest(next))
}

fn foreground(
    call: &Call,
    launch: &mut PreparedLaunch,
    flags: ReplyFlags,
    format: Format,
) -> Result<Reply> {
    // If the work dies with this command, giving up in time would kill it.
    let limit = if launch.dies_with_caller { None } else { waiting::tool_limit(call) };
    // Signals are caught from before the launch, so that no Ctrl-C slips in between.
    let mut call = LongWaitNotice::add_to(waiting::begin(call, limit)?);
    // A notice of the wait would land in the middle of streamed output.
    if flags.stream {
        call.observer = None;
    }
    let call = &call;
    let waiter = launch.register_waiter(call);
    let receipt = launch.start(call).map_err(|error| match (error, launch.id()) {
        (Error::Stopped(CTRL_C), id) => cancelled(id).into(),
        (Error::Stopped(stopped), id) => {
            let collect = call.suggest().collect("Collect it, once the journal is free", id);
            waiting::explain(stopped, &id.to_string(), collect, format).about(id).into()
        }
        (error, _) => error,
    })?;
    // The wait will end with the work's own failure, and with the command that resumes it.
    if let Some(problem) = launch.interrupted.take() {
        launch.warnings.push(Warning::new(&problem.details.diagnostic_code, problem.message));
    }
    if format == Format::Brief {
        // Said now, they count against the room that is left for the result. If stdout is broken,
        // printing the result will report that.
        let warnings = output::brief(call).warnings(&std::mem::take(&mut launch.warnings));
        let _ = output::write_stdout(warnings.as_bytes());
    }
    let id = receipt.execution.id;
    let reused = Some(receipt.reused);
    let checks = flags.checks;
    let wait = AwaitOne { id, follow: true, checks, ignore_attention: false, reused, format };
    // Sending to another host may take so long that the caller has stopped listening.
    let sent = if receipt.execution.remote.is_some() { call.check_stopped() } else { Ok(()) };
    let waited = sent.and_then(|()| match flags.stream {
        true => stream::while_streaming(call, id, format, || wait.wait(call)),
        false => terminal_answers::while_answering(call, || wait.wait(call)),
    });
    let problem = match waited {
        Ok(mut reply) => {
            reply.delivery = reply.delivery.map(|delivery| delivery.or_holding(waiter));
            return Ok(reply);
        }
        Err(Error::Stopped(CTRL_C)) if !receipt.reused => {
            let mut uninterrupted = call.clone();
            uninterrupted.interrupt = Interrupt::default();
            match cancel(&uninterrupted, id, false) {
                Ok(_) => {
                    cancelled(id).action(call.suggest().collect("Collect what it had done", id))
                }
                Err(Error::Stopped(stopped)) => wait.explain(call, stopped),
                Err(error) => return Err(error),
            }
        }
        Err(Error::Stopped(stopped)) => wait.explain(call, stopped),
        Err(error) => {
            call.explain(&error).about(id).action(call.suggest().collect("Collect it later", id))
        }
    };
    Err(problem.into())
}

fn cancelled(id: ExecutionId) -> Problem {
    Problem::interrupted(SIGINT, format!("cancelled {id}")).about(id)
}
