use std::time::Duration;

use agentctl_guard::internal::Tally;
use agentctl_guard::{Cursor, InboxQuery};
use agentctl_journal::internal::Name;
use agentctl_runtime::call::caller::Caller;
use agentctl_runtime::{Call, Result, query, sessions};

use crate::args;
use crate::filter::FilterFlags;
use crate::output::Reply;

#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// Print one short line for a status bar or a prompt, or nothing if no work is open
    #[arg(long, conflicts_with_all = ["limit", "cursor"])]
    pub count: bool,
    /// How many to list, up to 200
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=200))]
    limit: u8,
    /// Go on from an earlier page's next_cursor
    #[arg(long)]
    cursor: Option<Cursor>,
    /// Only the caller's own work
    #[arg(long)]
    mine: bool,
    #[command(flatten)]
    filter: FilterFlags,
    /// Only work with this adapter
    #[arg(long, value_name = "NAME")]
    adapter: Option<Name>,
    /// How long running work may go without proof of life, or without printing
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = args::duration)]
    stale_after: Duration,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    if args.count { Ok(count(args, call)) } else { list(args, call) }
}

/// What `inbox` lists with no flags.
pub fn first_page(call: &Call) -> Result<Reply> {
    let InboxQuery { limit, stale_after, .. } = InboxQuery::default();
    let limit = limit.try_into().unwrap_or(u8::MAX);
    list(&Args { limit, stale_after, ..Args::default() }, call)
}

fn query(args: &Args, call: &Call) -> Result<InboxQuery> {
    let caller =
        args.mine.then(|| call.read(|snapshot| Caller::named_or_calling(call, snapshot, None)));
    let caller = caller.transpose().map_err(|error| call.explain(&error).incomplete())?;
    if let Some(session) = caller.as_ref().and_then(Caller::session) {
        sessions::check_handover(call, session)?;
    }
    Ok(InboxQuery {
        limit: args.limit.into(),
        after: args.cursor,
        scope: caller.as_ref().map(Caller::scope),
        subagent: caller.and_then(|caller| caller.subagent()),
        filter: args.filter.filter(call)?,
        adapter: args::adapter(call, args.adapter.as_ref()),
        stale_after: args.stale_after,
        ..InboxQuery::default()
    })
}

/// A status bar shows only stdout, where an empty line means that all is well. So a failure is
/// said there too.
fn count(args: &Args, call: &Call) -> Reply {
    let read = |query: InboxQuery| {
        let changes = query::changes(call, &query)?;
        Ok((agentctl_guard::inbox(call.journal(), &query.limit(1))?, changes))
    };
    let (inbox, changes) = match query(args, call).and_then(read) {
        Ok(both) => both,
        Err(error) => {
            let mut reply = Reply::from(call.explain(&error));
            reply.content = "inbox unreadable\n".into();
            return reply;
        }
    };
    let Tally { needs_help, ready, paused, running } = inbox.tally;
    let needs = if needs_help == 1 { "needs you" } else { "need you" };
    let counts = [
        (needs_help, needs),
        (ready, "ready"),
        (changes.total, "to review"),
        (paused, "paused"),
        (running, "running"),
    ];
    let is_complete = inbox.complete && changes.check_error.is_none();
    let parts: Vec<_> = (counts.iter().filter(|(count, _)| *count > 0))
        .map(|(count, kind)| format!("{count} {kind}"))
        .chain((!is_complete).then(|| "check incomplete".into()))
        .collect();
    Reply::raw(if parts.is_empty() { String::new() } else { parts.join(", ") + "\n" })
}

fn list(args: &Args, call: &Call) -> Result<Reply> {
    let document = query::inbox(call, &query(args, call)?)?;
    let warnings = document.warnings.clone();
    let resume = document.resume.clone();
    let next_page = document.next_cursor.as_ref().map(|cursor| {
        let mut words =
            vec!["inbox".into(), format!("--cursor={cursor}"), format!("--limit={}", args.limit)];
        words.push(format!("--stale-after={}ms", args.stale_after.as_millis()));
        words.extend(args.mine.then(|| "--mine".into()));
        words.extend(args.filter.words());
        words.extend(args.adapter.iter().map(|adapter| format!("--adapter={adapter}")));
        call.suggest().read("See the next page", words)
    });
    Ok(Reply::new(document).warn(warnings).suggest(next_page).suggest(resume))
}
