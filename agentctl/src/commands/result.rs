use agentctl_journal::internal::MAX_ANSWER_BYTES;
use agentctl_runtime::collect::result;
use agentctl_runtime::lookup::Reference;
use agentctl_runtime::{Call, Result};

use crate::brief::Output;
use crate::collect::{self, Checks};
use crate::output::{Format, Reply};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An execution that has ended
    id: Reference,
    /// Print the answer's bytes and nothing else
    #[arg(long)]
    pub content: bool,
    /// Start at this byte of the answer, with --output brief or --content
    #[arg(long, value_name = "N")]
    offset: Option<u64>,
    #[command(flatten)]
    checks: Checks,
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let collected = result(call, args.id.id(call)?)?;
    let Some(offset) = args.offset else {
        return collect::reply(call, collected, args.checks, format);
    };
    if format == Format::Brief {
        return collect::page(call, collected, args.checks, offset);
    }
    let answer = Output::answer(call, &collected.document)?;
    answer.check_offset(offset)?;
    if format != Format::Content {
        return collect::reply(call, collected, args.checks, format);
    }
    let content = answer.bytes_from(offset)?;
    let is_whole = offset + content.len() as u64 > MAX_ANSWER_BYTES as u64;
    let mut reply = collect::reply(call, collected, args.checks, format)?;
    reply.content = content;
    if is_whole {
        reply.forget_truncation();
    }
    Ok(reply)
}
