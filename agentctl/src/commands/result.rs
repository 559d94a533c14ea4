use agentctl_journal::ExecutionId;
use agentctl_runtime::collect::result;
use agentctl_runtime::{Call, Result};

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
    Output::answer(call, &collected.document)?.check_offset(offset)?;
    let mut reply = collect::reply(call, collected, format)?;
    reply.content.drain(..reply.content.len().min(offset as usize));
    Ok(reply)
}
