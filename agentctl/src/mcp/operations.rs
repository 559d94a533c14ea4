//! What each tool does: the same as the command of its name, in brief form.

use std::str::FromStr;

use agentctl_harness::Response;
use agentctl_journal::internal::Stream;
use agentctl_runtime::call::caller::Caller;
use agentctl_runtime::call::lookup::{self, Reference};
use agentctl_runtime::collect::{self as runtime_collect, Patience, Selection};
use agentctl_runtime::documents::{ApplyOptions, Decision};
use agentctl_runtime::launch::{Launch, Work};
use agentctl_runtime::task::{Delegation, LaunchOptions};
use agentctl_runtime::{Call, Error, Result};

use super::arguments::{Arguments, invalid};
use crate::collect::{self, AwaitChildren, AwaitOne, Checks};
use crate::commands::log_lines::LineChoice;
use crate::output::{Format, Reply};
use crate::pattern::Pattern;
use crate::{args, commands, deciding, launch, waiting};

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

pub(super) fn steer(call: &Call, given: &Arguments<'_>) -> Result<Reply> {
    let id = given.required::<Reference>("id")?.id(call)?;
    let text = given.text("text").unwrap_or_default();
    commands::steer::send(call, id, text, given.switch("interrupt"))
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

fn references(given: &Arguments<'_>) -> Result<Vec<Reference>> {
    given.texts("ids").map(|text| Ok(text.parse().map_err(|why| invalid("ids", why))?)).collect()
}

pub(super) fn answer(call: &Call, given: &Arguments<'_>) -> Result<Reply> {
    let text = given.text("text").map(String::from);
    let response = match (given.switch("allow"), given.switch("deny"), text) {
        (true, false, None) => Response::Allow,
        (true, ..) => return Err(invalid("allow", "it goes with neither deny nor text").into()),
        (false, true, reason) => Response::Deny(reason),
        (false, false, Some(text)) => Response::Text(text),
        (false, false, None) => return Err(invalid("text", "give it, or allow, or deny").into()),
    };
    let id = given.required::<Reference>("id")?.id(call)?;
    commands::answer::send(call, id, given.text("request"), &response)
}

pub(super) fn wait(call: &Call, given: &Arguments<'_>) -> Result<Reply> {
    let ids = references(given)?.iter().map(|it| it.id(call)).collect::<Result<Vec<_>>>()?;
    let timeout = given.parsed("timeout", args::duration)?;
    let call = &call.with_timeout(timeout.into_iter().chain(waiting::tool_limit(call)).min());
    let checks = Checks::default();
    let format = Format::Brief;
    let only_ready = given.switch("ready");
    let patience = match (only_ready, given.switch("fail_fast")) {
        (true, _) => Patience::OnlyReady,
        (_, true) => Patience::UntilOneFails,
        _ => Patience::UntilAllEnd,
    };
    let until = given.parsed("until", Pattern::from_str)?;
    if until.is_some() && (ids.len() != 1 || only_ready) {
        return Err(invalid("until", "it goes only with a single ID, and not with ready").into());
    }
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
            let reply = until.map_or_else(|| one.wait(call), |it| one.wait_until(call, &it));
            return match reply {
                Err(Error::Stopped(stopped)) => Err(one.explain(call, stopped).into()),
                reply => reply,
            };
        }
        ([], None) => {
            Selection::Children(call.read(|now| Caller::named_or_calling(call, now, None))?)
        }
        (_, None) => Selection::Named(ids),
    };
    AwaitChildren { selection, checks, max_bytes: None, ignore_attention: false, patience, format }
        .wait(call)
}

pub(super) fn children(call: &Call, _: &Arguments<'_>) -> Result<Reply> {
    commands::children::run(&commands::children::Args::default(), call, Format::Brief)
}

pub(super) fn inbox(call: &Call, _: &Arguments<'_>) -> Result<Reply> {
    commands::inbox::first_page(call)
}

pub(super) fn logs(call: &Call, given: &Arguments<'_>) -> Result<Reply> {
    let stream = given.parsed("stream", Stream::from_str)?.unwrap_or(Stream::Stdout);
    let reference: Reference = given.required("id")?;
    let execution = call.read(|snapshot| reference.find(call, snapshot))?;
    let tail = given.count("tail").filter(|&lines| lines > 0).map(|lines| lines as usize);
    let lines = LineChoice { tail, grep: given.parsed("grep", Pattern::from_str)? };
    let offset = given.count("offset");
    if lines.is_set() && (offset > Some(0) || stream == Stream::Diff) {
        let name = if tail.is_some() { "tail" } else { "grep" };
        return Err(invalid(name, "it goes with neither offset nor the stream diff").into());
    }
    commands::logs::in_brief(call, &execution, stream, &lines, offset, None, false)
}

pub(super) fn cancel(call: &Call, given: &Arguments<'_>) -> Result<Reply> {
    let mut ids = references(given)?;
    ids.extend(given.parsed("id", Reference::from_str)?);
    if ids.is_empty() != given.switch("children") {
        return Err(invalid("id", "give either id, ids or children: true").into());
    }
    commands::cancel::run(
        &commands::cancel::Args::new(ids, given.switch("recursive")),
        call,
        Format::Brief,
    )
}

pub(super) fn apply(call: &Call, given: &Arguments<'_>) -> Result<Reply> {
    let options = ApplyOptions { commit: false, force: given.switch("force"), check_time: None };
    decide(call, given, Decision::Apply(options))
}

pub(super) fn discard(call: &Call, given: &Arguments<'_>) -> Result<Reply> {
    decide(call, given, Decision::Discard)
}

fn decide(call: &Call, given: &Arguments<'_>, decision: Decision) -> Result<Reply> {
    let ids = lookup::ids(call, &references(given)?)?;
    if ids.is_empty() {
        return Err(invalid("ids", "it is empty").into());
    }
    deciding::reply(call, &ids, decision, given.switch("plan"))
}
