use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Notice, Stream};
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::documents::{Warning, is_command_adapter, notice_warning};
use agentctl_runtime::logs::{LogEnd, LogQuery, has_overflowed, is_full};
use agentctl_runtime::{Call, Result, query};
use schemars::JsonSchema;
use serde::Serialize;

use crate::brief::Output;
use crate::output;
use crate::output::{Format, Reply};
use crate::text::{Page, Text};

const DEFAULT_PAGE_BYTES: u64 = 1 << 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The execution
    id: Reference,
    /// Go on until the work ends
    #[arg(long)]
    follow: bool,
    /// Show stderr instead of stdout
    #[arg(long)]
    stderr: bool,
    /// Show what an agent said and did: its messages, tool calls, retries and refusals
    #[arg(long, conflicts_with = "stderr")]
    activity: bool,
    /// Show what its check printed when it was last run
    #[arg(long, conflicts_with_all = ["stderr", "activity"])]
    verify: bool,
    /// Start at this byte [default: 0; in brief output, the start and the end are shown]
    #[arg(long, value_name = "N")]
    offset: Option<u64>,
    /// Show this many bytes at most [default: 1 MiB in JSON, else all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Print the log's bytes and nothing else, as on a terminal
    #[arg(long)]
    pub content: bool,
}

/// The result of `logs`: one page of one stream.
#[derive(Debug, Serialize, JsonSchema)]
pub struct LogPage {
    execution_id: ExecutionId,
    stream: Stream,
    /// With U+FFFD for any bytes that are not UTF-8.
    pub text: String,
    offset: u64,
    next_offset: u64,
    total_bytes: u64,
    has_more: bool,
    /// Whether the log itself was cut for its size. A page that is not the last is not that.
    truncated: bool,
    /// Whether the log could not be written whole.
    write_failed: bool,
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let execution = call.read(|snapshot| args.id.find(call, snapshot))?;
    let offset = args.offset.unwrap_or(0);
    let follow = args.follow;
    let id = execution.id;
    let stream = match (args.activity, args.stderr) {
        _ if args.verify => Stream::Verify,
        (true, _) => Stream::Activity,
        (_, true) => Stream::Stderr,
        _ => Stream::Stdout,
    };
    let omitted = Warning::new("logs_omitted", "it ran with --no-store-result, so it has no logs");
    let is_command = args.activity && is_command_adapter(&execution.adapter);
    let no_agent =
        || Warning::new("no_activity_log", "only an agent has one: leave out --activity");
    let omitted = execution.omit_result.then_some(omitted).or_else(|| is_command.then(no_agent));
    let has_no_check = args.verify && execution.settings().verify.is_none();
    let no_check = || Warning::new("no_check", "it was launched without --verify");
    let omitted = omitted.or_else(|| has_no_check.then(no_check));
    if format == Format::Brief {
        return Ok(
            in_brief(call, &execution, stream, args.offset, args.limit, follow)?.warn(omitted)
        );
    }
    let raw = format != Format::Json;
    let limit = args.limit.unwrap_or(if raw { u64::MAX } else { DEFAULT_PAGE_BYTES });
    let live = raw && follow;
    let query = LogQuery { id, stream, offset, limit, follow, live };
    let mut bytes = Vec::new();
    let mut sink = |more: &[u8]| {
        if live {
            return Ok(output::write_stdout(more)?);
        }
        bytes.extend(more);
        Ok(())
    };
    let LogEnd { total_bytes, notices, .. } = query::copy_log(call, &query, &mut sink)?;

    let [cut, unwritten] = notices_about(stream);
    let truncated = match stream {
        Stream::Stdout | Stream::Stderr => cut.is_some_and(|it| notices.contains(&it)),
        // An outcome that was stored in format 1 has no notice about these, so the size decides.
        Stream::Activity | Stream::Diff | Stream::Verify => is_full(total_bytes),
    };
    let next_offset = offset + bytes.len() as u64;
    let reply = if raw {
        Reply::raw(bytes)
    } else {
        Reply::new(LogPage {
            execution_id: id,
            stream,
            text: String::from_utf8_lossy(&bytes).into_owned(),
            offset,
            next_offset,
            total_bytes,
            has_more: next_offset < total_bytes,
            truncated,
            write_failed: unwritten.is_some_and(|it| notices.contains(&it)),
        })
    };
    Ok(reply.warn(what_it_lacks(stream, total_bytes, &notices)).warn(omitted))
}

/// The notices that say that this log was cut, and that it could not be written.
fn notices_about(stream: Stream) -> [Option<Notice>; 2] {
    match stream {
        Stream::Stdout => [Some(Notice::StdoutLogCut), Some(Notice::StdoutLogUnwritten)],
        Stream::Stderr => [Some(Notice::StderrLogCut), Some(Notice::StderrLogUnwritten)],
        Stream::Activity => [Some(Notice::ActivityLogCut), Some(Notice::ActivityLogUnwritten)],
        Stream::Verify => [Some(Notice::VerifyLogCut), Some(Notice::VerifyLogUnwritten)],
        Stream::Diff => [None, None],
    }
}

fn what_it_lacks(stream: Stream, total_bytes: u64, notices: &[Notice]) -> Vec<Warning> {
    let own = notices_about(stream).into_iter().flatten();
    let mut warnings: Vec<_> = own.filter(|it| notices.contains(it)).map(notice_warning).collect();
    if stream != Stream::Diff && has_overflowed(total_bytes) {
        let message = "the log is full, so it does not end with the latest output. The owner adds \
                       that when the work ends";
        warnings.push(Warning::new("log_full", message));
    }
    warnings
}

/// The page at `offset`, or without one, the start and the end.
pub fn in_brief(
    call: &Call,
    execution: &Execution,
    stream: Stream,
    offset: Option<u64>,
    limit: Option<u64>,
    follow: bool,
) -> Result<Reply> {
    if stream == Stream::Diff {
        return super::diff::in_brief(call, execution, offset);
    }
    let log = Output::log(call, execution.id, stream, follow)?;
    page_in_brief(call, execution, stream, &log, offset, limit)
}

pub(super) fn page_in_brief(
    call: &Call,
    execution: &Execution,
    stream: Stream,
    log: &Output<'_>,
    offset: Option<u64>,
    limit: Option<u64>,
) -> Result<Reply> {
    let brief = output::brief(call);
    let warnings = what_it_lacks(stream, log.total, &log.notices);
    let heading = brief.line(&format!("{stream} of \"{}\", {} bytes", execution.name, log.total));
    let room = brief.room(true).saturating_sub(heading.len());
    let room = limit.map_or(room, |limit| room.min(limit as usize));
    let Some(offset) = offset else {
        return Ok(Reply::brief(heading + &brief.excerpt(log, room)?).warn(warnings));
    };
    log.check_offset(offset)?;
    let (page, next) = brief.page(log, offset, room)?;
    Ok(Reply::brief(heading + &page).warn(warnings).suggest(next.map(|offset| log.read_on(offset))))
}

impl Text for LogPage {
    fn text(&self, page: &mut Page) {
        page.paragraph(&self.text);
    }
}
