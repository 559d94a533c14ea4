use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Notice, Stream};
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::documents::{Warning, is_command_adapter, notice_warning};
use agentctl_runtime::logs::{LogEnd, LogQuery, has_overflowed, is_full};
use agentctl_runtime::{Call, Result, query};
use schemars::JsonSchema;
use serde::Serialize;

use super::log_lines::{LineChoice, lines, whole_lines};
use crate::brief::{Output, Style, View};
use crate::output;
use crate::output::{Format, Reply};
use crate::text::{Page, Text, words};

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
    #[command(flatten)]
    lines: LineChoice,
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
    /// With U+FFFD for any bytes that are not UTF-8. With `--tail` or `--grep`, only those lines.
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
    if format == Format::Brief {
        let Args { lines, offset, limit, .. } = args;
        return in_brief(call, &execution, stream, lines, *offset, *limit, follow);
    }
    let raw = format != Format::Json;
    let takes_all = raw || args.lines.is_set();
    let limit = args.limit.unwrap_or(if takes_all { u64::MAX } else { DEFAULT_PAGE_BYTES });
    let live = raw && follow;
    let query = LogQuery { id, stream, offset, limit, follow, live };
    let mut bytes = Vec::new();
    let LogEnd { total_bytes, notices, .. } = if live {
        print_live(call, query, &args.lines)?
    } else {
        query::copy_log(call, &query, &mut |more| {
            bytes.extend(more);
            Ok(())
        })?
    };
    let next_offset = offset + bytes.len() as u64;
    if args.lines.is_set() {
        bytes = args.lines.choose(&bytes).bytes;
    }
    // A script that asks for the bytes alone knows which stream it wants.
    let mentions_other = format != Format::Content && args.offset.is_none();
    let other = mentions_other.then(|| other_stream(call, id, stream, &args.lines)).flatten();

    let [cut, unwritten] = notices_about(stream);
    let truncated = match stream {
        Stream::Stdout | Stream::Stderr => cut.is_some_and(|it| notices.contains(&it)),
        // An outcome that was stored in format 1 has no notice about these, so the size decides.
        Stream::Activity | Stream::Diff | Stream::Verify => is_full(total_bytes),
    };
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
    let lacking = what_it_lacks(stream, total_bytes, &notices);
    Ok(reply.warn(lacking).warn(why_there_is_none(&execution, stream)).warn(other))
}

/// Explains a log that is empty because this work keeps none of that kind.
fn why_there_is_none(execution: &Execution, stream: Stream) -> Option<Warning> {
    let (code, message) = match stream {
        _ if execution.omit_result => {
            ("logs_omitted", "it ran with --no-store-result, so it has no logs")
        }
        Stream::Activity if is_command_adapter(&execution.adapter) => {
            ("no_activity_log", "only an agent has one: leave out --activity")
        }
        Stream::Verify if execution.settings().verify.is_none() => {
            ("no_check", "it was launched without --verify")
        }
        _ => return None,
    };
    Some(Warning::new(code, message))
}

/// Prints the chosen lines that the log has now, and then whatever more comes and matches.
fn print_live(call: &Call, mut query: LogQuery, choice: &LineChoice) -> Result<LogEnd> {
    if choice.tail.is_some() {
        let (mut so_far, _) = query::read_log(call, query.id, query.stream, 0, u64::MAX)?;
        if choice.grep.is_some() {
            so_far.truncate(whole_lines(&so_far));
        }
        output::write_stdout(&choice.choose(&so_far).bytes)?;
        query.offset = so_far.len() as u64;
    }
    let print = |text: &[u8]| {
        let kept = Vec::from_iter(lines(text).filter(|line| choice.keeps(line)));
        output::write_stdout(&kept.concat())
    };
    let mut unfinished = Vec::new();
    let end = query::copy_log(call, &query, &mut |more| {
        if choice.grep.is_none() {
            return Ok(output::write_stdout(more)?);
        }
        unfinished.extend(more);
        let rest = unfinished.split_off(whole_lines(&unfinished));
        Ok(print(&std::mem::replace(&mut unfinished, rest))?)
    })?;
    print(&unfinished)?;
    Ok(end)
}

/// Says so if the other of stdout and stderr has text too. That is only a hint, so it never fails.
fn other_stream(
    call: &Call,
    id: ExecutionId,
    shown: Stream,
    choice: &LineChoice,
) -> Option<Warning> {
    let (stream, advice) = match shown {
        Stream::Stdout => (Stream::Stderr, "add --stderr"),
        Stream::Stderr => (Stream::Stdout, "leave out --stderr"),
        Stream::Activity | Stream::Diff | Stream::Verify => return None,
    };
    let log = Output::log(call, id, stream, false).ok().filter(|log| log.total > 0)?;
    let mut message = format!("its {stream} has {} bytes", log.total);
    if choice.grep.is_some() {
        let matching = choice.choose(&log.view(Style::Terminal).ok()?.bytes).matching;
        message += &format!(", with {}", words::count(matching, "matching line", "matching lines"));
    }
    let warning = Warning::new("other_stream_has_text", format!("{message}: {advice}"));
    Some(warning.detail("stream", stream).detail("total_bytes", log.total))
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

/// The chosen lines, or the page at `offset`, or else the start and the end.
pub fn in_brief(
    call: &Call,
    execution: &Execution,
    stream: Stream,
    choice: &LineChoice,
    offset: Option<u64>,
    limit: Option<u64>,
    follow: bool,
) -> Result<Reply> {
    if stream == Stream::Diff {
        return super::diff::in_brief(call, execution, offset);
    }
    let log = Output::log(call, execution.id, stream, follow)?;
    let reply = if choice.is_set() {
        lines_in_brief(call, execution, stream, &log, choice)?
    } else {
        page_in_brief(call, execution, stream, &log, offset, limit)?
    };
    let other = offset.is_none().then(|| other_stream(call, execution.id, stream, choice));
    Ok(reply.warn(other.flatten()).warn(why_there_is_none(execution, stream)))
}

/// Only a program draws on a terminal. What an agent says, and a patch, are shown byte for byte.
fn style_of(execution: &Execution, stream: Stream) -> Style {
    match stream {
        Stream::Stdout if is_command_adapter(&execution.adapter) => Style::Terminal,
        Stream::Stderr | Stream::Verify => Style::Terminal,
        Stream::Stdout | Stream::Activity | Stream::Diff => Style::Verbatim,
    }
}

fn lines_in_brief(
    call: &Call,
    execution: &Execution,
    stream: Stream,
    log: &Output<'_>,
    choice: &LineChoice,
) -> Result<Reply> {
    let brief = output::brief(call);
    let view = log.view(style_of(execution, stream))?;
    let chosen = choice.choose(&view.bytes);
    let mut summary = match choice.grep {
        Some(_) => words::count(chosen.matching, "matching line", "matching lines"),
        None => words::count(chosen.matching, "line", "lines"),
    };
    if chosen.count < chosen.matching {
        summary = format!("the last {} of {summary}", chosen.count);
    }
    let mut heading = brief.line(&format!("{stream} of \"{}\", {summary}", execution.name));
    if let (Some(_), Some(at)) = (&choice.grep, chosen.first_at) {
        heading += &brief.aside("For what follows the first", &log.read_on(view.offset_of(at)));
    }
    let room = brief.room(true).saturating_sub(heading.len());
    let shown = choice.near_matches(chosen.bytes);
    let text = brief.start_and_end(&View::new(&shown, 0, Style::Verbatim), room, |_| None);
    Ok(Reply::brief(heading + &text).warn(what_it_lacks(stream, log.total, &log.notices)))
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
    let style = style_of(execution, stream);
    let Some(offset) = offset else {
        return Ok(Reply::brief(heading + &brief.excerpt(log, style, room)?).warn(warnings));
    };
    log.check_offset(offset)?;
    let (page, next) = brief.page(log, style, offset, room)?;
    Ok(Reply::brief(heading + &page).warn(warnings).suggest(next.map(|offset| log.read_on(offset))))
}

impl Text for LogPage {
    fn text(&self, page: &mut Page) {
        page.paragraph(&self.text);
    }
}
