use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Stream, Workspace};
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::documents::Warning;
use agentctl_runtime::logs::LogQuery;
use agentctl_runtime::workspace::{incomplete_diff_warning, record_or_stand_in};
use agentctl_runtime::{Call, Result, query};
use schemars::JsonSchema;
use serde::Serialize;

use super::logs;
use crate::brief::Output;
use crate::output::{self, Format, Reply};
use crate::text::{FileStat, Page, Text, file_stats, stat_lines};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The execution
    id: Reference,
    /// Print the patch's bytes and nothing else (the default, unless stdout is a terminal)
    #[arg(long)]
    pub content: bool,
    /// Start at this byte [default: 0; in brief output, the start and the end are shown]
    #[arg(long, value_name = "N")]
    offset: Option<u64>,
    /// Show how many lines have changed in each file instead, as `git diff --stat` does
    #[arg(long, conflicts_with = "offset")]
    stat: bool,
}

/// The result of `diff`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Diff {
    execution_id: ExecutionId,
    /// What the patch covers, and what it leaves out.
    workspace: Option<Box<Workspace>>,
    /// The patch, or with `--stat` its summary. It has U+FFFD for any bytes that are not UTF-8.
    text: String,
    /// Only with `--stat`.
    #[serde(skip_serializing_if = "Option::is_none")]
    stat: Option<Vec<FileStat>>,
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let id = args.id.id(call)?;
    let execution = call.read(|snapshot| record_or_stand_in(call, snapshot, id))?;
    if args.stat {
        return stat(call, &execution, format);
    }
    if format == Format::Brief {
        return in_brief(call, &execution, args.offset);
    }
    let Read { mut patch, workspace, warnings } = read(call, &execution)?;
    let offset = args.offset.unwrap_or(0);
    Output::patch(call, execution.id, &patch).check_offset(offset)?;
    patch.drain(..offset as usize);
    if format == Format::Content {
        return Ok(Reply::raw(patch).warn(warnings));
    }
    let text = String::from_utf8_lossy(&patch).into_owned();
    Ok(Reply::new(Diff { execution_id: execution.id, workspace, text, stat: None }).warn(warnings))
}

fn stat(call: &Call, execution: &Execution, format: Format) -> Result<Reply> {
    let Read { patch, workspace, warnings } = read(call, execution)?;
    let files = file_stats(&patch);
    let mut text = String::new();
    stat_lines(&files).iter().for_each(|line| line.write(&mut text, false));
    let reply = match format {
        Format::Content => Reply::raw(text),
        _ => Reply::new(Diff { execution_id: execution.id, workspace, text, stat: Some(files) }),
    };
    Ok(reply.warn(warnings))
}

pub(super) fn in_brief(call: &Call, execution: &Execution, offset: Option<u64>) -> Result<Reply> {
    let Read { patch, warnings, .. } = read(call, execution)?;
    let patch = Output::patch(call, execution.id, &patch);
    let brief = output::brief(call);
    let room = brief.room(true).saturating_sub(brief.warnings(&warnings).len());
    let page =
        logs::page_in_brief(call, execution, Stream::Diff, &patch, offset, Some(room as u64))?;
    Ok(page.warn(warnings))
}

/// The whole patch, what it covers, and what to know about it.
struct Read {
    patch: Vec<u8>,
    workspace: Option<Box<Workspace>>,
    warnings: Vec<Warning>,
}

fn read(call: &Call, execution: &Execution) -> Result<Read> {
    let query = LogQuery {
        id: execution.id,
        stream: Stream::Diff,
        offset: 0,
        limit: u64::MAX,
        follow: false,
        live: false,
    };
    let mut patch = Vec::new();
    let end = query::copy_log(call, &query, &mut |more| {
        patch.extend(more);
        Ok(())
    })?;
    let workspace = end.workspace.or_else(|| execution.workspace.clone());
    let incomplete = workspace.as_deref().and_then(incomplete_diff_warning);
    let warnings = incomplete.into_iter().chain(end.check_warning).collect();
    Ok(Read { patch, workspace, warnings })
}

impl Text for Diff {
    fn text(&self, page: &mut Page) {
        page.paragraph(if self.text.is_empty() { "No changes" } else { &self.text });
    }
}
