use agentctl_harness::Response;
use agentctl_journal::ExecutionId;
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::control::answer::answer;
use agentctl_runtime::documents::{ANSWER_PLACEHOLDER, AnswerKind, Answered, Problem};
use agentctl_runtime::{Call, Result};

use crate::output::Reply;
use crate::text::{Mark, Page, Text};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The agent that asks
    id: Reference,
    /// The answer to a question or, with --deny, the reason. 10,000 bytes at most
    #[arg(required_unless_present_any = ["allow", "deny"])]
    text: Option<String>,
    /// Permit what it asks for, this once
    #[arg(long, conflicts_with_all = ["deny", "text"])]
    allow: bool,
    /// Refuse what it asks for, or decline its question. The agent goes on
    #[arg(long)]
    deny: bool,
    /// The request to answer, such as r1 [default: its only one]
    #[arg(long, value_name = "R")]
    request: Option<String>,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let response = match args.text.clone() {
        _ if args.allow => Response::Allow,
        reason if args.deny => Response::Deny(reason),
        text => Response::Text(text.unwrap_or_default()),
    };
    send(call, args.id.id(call)?, args.request.as_deref(), &response)
}

pub fn send(
    call: &Call,
    id: ExecutionId,
    request: Option<&str>,
    response: &Response,
) -> Result<Reply> {
    if matches!(response, Response::Text(text) if text == ANSWER_PLACEHOLDER) {
        let message =
            format!("{ANSWER_PLACEHOLDER} only stands for the answer. Put yours in its place");
        return Err(Problem::usage("answer_empty", message).into());
    }
    let answered = answer(call, id, request, response)?;
    Ok(Reply::new(answered).suggest([call.suggest().collect("Wait for it", id)]))
}

impl Text for Answered {
    fn text(&self, page: &mut Page) {
        let verb = match self.answer {
            AnswerKind::Allowed => "Allowed",
            AnswerKind::Denied => "Denied",
            AnswerKind::Answered => "Answered",
        };
        page.headline(Mark::Done, format_args!("{verb} {}", self.request));
    }
}
