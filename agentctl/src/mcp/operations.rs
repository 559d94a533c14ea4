//! What each tool does: the same as the command of its name, in brief form.

use std::str::FromStr;

use agentctl_journal::internal::Stream;
use agentctl_runtime::call::caller::Caller;
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::collect::{self as runtime_collect, Selection};
use agentctl_runtime::launch::{Launch, Work};
use agentctl_runtime::task::{Delegation, LaunchOptions};
use agentctl_runtime::{Call, Error, Result};

use super::arguments::{Arguments, invalid};
use crate::collect::{self, AwaitChildren, AwaitOne, Checks};
use crate::output::{Format, Reply};
use crate::{args, commands, launch, waiting};

pub(super) fn run(call: &Call, given: &Arguments<'_>) -> Result<Reply> {
    let argv: Vec<_> = given.texts("argv").map(Into::into).collect();
    if argv.is_empty() {
        return Err(invalid("argv", "expected a program and its arguments").into());
    }
    let work =
        Work::Command { argv, adapter: None, cwd: given.text("cwd").map(Into::into), host: None };
    start(call, work, Vec::new(), given)
}

pub(super) fn delegate(call: &Call, given: &Arguments<'_>) -> Result<Reply> {
    // Read first, so that an empty name is reported as that, and not as a missing field.
    let harness = given.required("harness")?;
    let delegation = Delegation { harness, ..given.read()? };
    start(call, Work::Agent { delegation, host: None }, prompt(given)?, given)
}

pub(super) fn next_turn(call: &Call, given: &Arguments<'_>) -> Result<Reply> {
    let after = given.required::<Reference>("id")?.id(call)?;
    let work = Work::NextTurn { after, latest: true, overrides: given.read()? };
    start(call, work, prompt(given)?, given)
}

fn prompt(given: &Arguments<'_>) -> Result<Vec<u8>> {
    Ok(launch::check_prompt(given.text("prompt").unwrap_or_default())?.into())
}

fn start(call: &Call, work: Work, input: Vec<u8>, given: &Arguments<'_>) -> Result<Reply> {
    let options = LaunchOptions { general: given.read()?, many: given.read()? };
    if options.many.branch.is_some() && !options.many.worktree {
        return Err(invalid("branch", "it goes only with worktree: true").into());
    }
    launch::in_brief(call, Launch { work, options, input, detached: true })
}

pub(super) fn wait(call: &Call, given: &Arguments<'_>) -> Result<Reply> {
    let find = |text: &str| text.parse::<Reference>().map_err(|why| invalid("ids", why))?.id(call);
    let ids = given.texts("ids").map(find).collect::<Result<Vec<_>>>()?;
    let timeout = given.parsed("timeout", args::duration)?;
    let call = &call.with_timeout(timeout.into_iter().chain(waiting::tool_limit(call)).min());
    let checks = Checks::default();
    let format = Format::Brief;
    let only_ready = given.switch("ready");
    let selection = match (&ids[..], given.count("offset").filter(|&offset| offset > 0)) {
        (&[id], Some(offset)) => {
            return collect::page(call, runtime_collect::result(call, id)?, checks, offset);
        }
        (_, Some(_)) => return Err(invalid("offset", "it goes only with a single ID").into()),
        (&[id], None) if !only_ready => {
            let one = AwaitOne {
                id,
                follow: true,
                checks,
                ignore_attention: false,
                reused: None,
                format,
            };
            return match one.wait(call) {
                Err(Error::Stopped(stopped)) => Err(one.explain(call, stopped).into()),
                reply => reply,
            };
        }
        ([], None) => {
            Selection::Children(call.read(|now| Caller::named_or_calling(call, now, None))?)
        }
        (_, None) => Selection::Named(ids),
    };
    AwaitChildren {
        selection,
        checks,
        max_bytes: None,
        ignore_attention: false,
        only_ready,
        format,
    }
    .wait(call)
}

pub(super) fn children(call: &Call, _: &Arguments<'_>) -> Result<Reply> {
    commands::children::run(&commands::children::Args::default(), call)
}

pub(super) fn inbox(call: &Call, _: &Arguments<'_>) -> Result<Reply> {
    commands::inbox::first_page(call)
}

pub(super) fn logs(call: &Call, given: &Arguments<'_>) -> Result<Reply> {
    let stream = given.parsed("stream", Stream::from_str)?.unwrap_or(Stream::Stdout);
    let reference: Reference = given.required("id")?;
    let execution = call.read(|snapshot| reference.find(call, snapshot))?;
    commands::logs::in_brief(call, &execution, stream, given.count("offset"), None, false)
}

pub(super) fn cancel(call: &Call, given: &Arguments<'_>) -> Result<Reply> {
    let id = given.required::<Reference>("id")?.id(call)?;
    commands::cancel::one(call, id, given.switch("recursive"), false)
}
