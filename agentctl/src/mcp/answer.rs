//! Turns a tool's reply into text, and keeps its results only if the model can get them.

use std::time::Duration;

use agentctl_guard::Delivery;
use agentctl_runtime::documents::{Code, Problem};
use agentctl_runtime::{Call, Error, Result, Stopped};

use super::arguments::Arguments;
use super::caller::{Callers, Request};
use super::tools::{Effect, Tool};
use super::wording::with_parameters;
use crate::deliver::{self, Doubt};
use crate::output::{self, Format, Reply};
use crate::{panics, text};

/// A person can hardly interrupt a call that is answered sooner than this.
const TOO_SOON_TO_INTERRUPT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Answer {
    pub text: String,
    /// The call itself failed. Work that failed is a result like any other.
    pub is_error: bool,
    pub handover: Option<Handover>,
}

/// The results in an answer that is on its way to the client.
#[derive(Debug)]
pub(super) struct Handover {
    call: Call,
    delivery: Delivery,
}

pub(super) fn answer(callers: &Callers, tool: &Tool, request: Request) -> Answer {
    let mut call = callers.call(&request);
    let reply = panics::catch(|| operate(callers, &mut call, tool, &request));
    let mut reply = reply.unwrap_or_else(|error| call.explain(&error).into());
    let error = reply.failure.iter_mut().map(|problem| &mut problem.message);
    for message in error.chain(reply.warnings.iter_mut().map(|warning| &mut warning.message)) {
        *message = with_parameters(message);
    }
    let is_error = reply.failure.as_ref().is_some_and(|problem| {
        !matches!(problem.code, Code::Timeout | Code::AttentionRequired)
            && reply.delivery.as_ref().is_none_or(|it| it.results().is_empty())
    });
    let render = |reply: &Reply| reply.render(Format::Brief, Some(&call));
    let mut delivery = reply.delivery.take().filter(|it| it.open().next().is_some());
    if let Some(open) = &delivery {
        // After an interruption such a client neither cancels the call nor shows its answer. Only a
        // new call proves that somebody is still reading.
        let may_be_unheard =
            !request.facts().reports_interruption && call.started.elapsed() > TOO_SOON_TO_INTERRUPT;
        let doubt = deliver::doubt_about_reader(&call, Format::Brief, open)
            .or(deliver::doubt_about_size(call.tool_limits(), &render(&reply)));
        if may_be_unheard || doubt.is_some() {
            let mut again = deliver::command_that_fits(&call, open, reply.again.take());
            again.label = "Results are ready. Collect them now".into();
            reply = Reply::brief(String::new()).warn(doubt.map(Doubt::warning)).suggest([again]);
            delivery = None;
        }
    }
    let rendered = render(&reply);
    let text = String::from_utf8_lossy(&rendered.stdout).into_owned() + &rendered.stderr;
    Answer { text, is_error, handover: delivery.map(|delivery| Handover { call, delivery }) }
}

fn operate(callers: &Callers, call: &mut Call, tool: &Tool, request: &Request) -> Result<Reply> {
    let arguments = Arguments::check(tool.name, tool.parameters, &request.arguments)?;
    callers.identify(call, request)?;
    if tool.effect >= Effect::Stops {
        request.enter_shell(call, tool.launch())?;
    }
    if arguments.switch("allow") && !request.facts().asks_before_tools {
        let message = "this client runs tools without asking the person, so a tool cannot allow a \
                       request. Ask the person to run `agentctl answer`, or deny it";
        return Err(Problem::new(Code::AuthorizationDenied, "approval_needed", message).into());
    }
    if let Some(interruption) = call.interrupt.raised() {
        return Err(Error::Stopped(Stopped::Interrupted(interruption)));
    }
    (tool.operation)(call, &arguments)
}

impl Handover {
    /// Call it once the client has read the answer.
    pub(super) fn acknowledge(self) {
        // The client may have taken a long time to read.
        if deliver::doubt_about_reader(&self.call, Format::Brief, &self.delivery).is_none() {
            let warnings = deliver::acknowledge(&self.call, self.delivery);
            output::write_stderr(&text::notes(None, &warnings, &[]));
        }
    }
}
