use agentctl_journal::internal::{Label, MAX_ANSWER_BYTES};
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::collect::{Patience, Selection, result};
use agentctl_runtime::{Call, Result};

use crate::brief::Output;
use crate::collect::{self, AwaitChildren, Checks};
use crate::output::{Format, Reply};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An execution that has ended
    #[arg(required_unless_present = "unreconciled")]
    id: Option<Reference>,
    /// Instead, all work that has ended and is not collected. For an agent, only its own
    #[arg(long, conflicts_with_all = ["id", "content", "offset", "exit_code"])]
    unreconciled: bool,
    /// With --unreconciled: only work with this label; may be repeated
    #[arg(long = "label", value_name = "LABEL", conflicts_with = "id")]
    labels: Vec<Label>,
    /// The Go tool then cuts the answers. Here they stay whole, since what is collected must be shown.
    #[arg(long, hide = true, conflicts_with = "content")]
    summary: bool,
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
    let Some(reference) = &args.id else {
        let selection = Selection::Ended(args.labels.clone());
        let checks = args.checks;
        let all = AwaitChildren {
            selection,
            checks,
            max_bytes: None,
            ignore_attention: false,
            patience: Patience::UntilAllEnd,
            format,
        };
        return all.wait(call);
    };
    let collected = result(call, reference.id(call)?)?;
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
