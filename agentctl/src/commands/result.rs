use agentctl_journal::ExecutionId;
use agentctl_journal::internal::MAX_ANSWER_BYTES;
use agentctl_runtime::collect::result;
use agentctl_runtime::{Call, Result, query};

use crate::brief::Output;
use crate::collect;
use crate::output::{Format, Reply};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An execution that has ended
    id: ExecutionId,
    /// Print the answer's bytes and nothing else
    #[arg(long)]
    pub content: bool,
    /// Start at this byte of the answer, with --output brief or --content
    #[arg(long, value_name = "N")]
    offset: Option<u64>,
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let collected = result(call, args.id)?;
    let Some(offset) = args.offset else { return collect::reply(call, collected, format) };
    if format == Format::Brief {
        return collect::page(call, collected, offset);
    }
    let answer = Output::answer(call, &collected.document)?;
    answer.check_offset(offset)?;
    if format != Format::Content {
        return collect::reply(call, collected, format);
    }
    let content = answer.bytes_from(offset)?;
    let is_whole = offset + content.len() as u64 > MAX_ANSWER_BYTES as u64;
    let mut reply = collect::reply(call, collected, format)?;
    reply.content = content;
    // The log has supplied what the journal's copy lacks.
    if is_whole {
        reply.warnings.retain(|warning| warning.code != query::ANSWER_TRUNCATED);
        reply.next_actions.retain(|action| action.label != query::READ_WHOLE_ANSWER);
    }
    Ok(reply)
}
