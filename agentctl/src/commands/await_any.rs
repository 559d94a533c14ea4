use std::time::Duration;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Label;
use agentctl_runtime::call::caller::naming_flags;
use agentctl_runtime::call::lookup;
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::collect::{Candidates, any};
use agentctl_runtime::documents::NextAction;
use agentctl_runtime::{Call, Error, Result};

use crate::collect::Checks;
use crate::output::{Format, Reply};
use crate::{args, collect, waiting};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("candidates").required(true))]
pub struct Args {
    /// The executions to choose from
    #[arg(long, value_name = "ID[,ID]", value_delimiter = ',', group = "candidates")]
    execution: Vec<Reference>,
    /// Choose from all open work with a label that starts like this, later launches included
    #[arg(long, value_name = "PREFIX", group = "candidates")]
    label_prefix: Option<Label>,
    /// Give up after this long, with exit 9. The work goes on
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    timeout: Option<Duration>,
    /// Never give up, even in a shell tool that stops listening
    #[arg(long, conflicts_with = "timeout")]
    no_timeout: bool,
    /// Keep waiting when work asks for attention
    #[arg(long)]
    ignore_attention: bool,
    #[command(flatten)]
    checks: Checks,
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let usual_limit = || if args.no_timeout { None } else { waiting::tool_limit(call) };
    let call = &waiting::begin(call, args.timeout.or_else(usual_limit))?;
    let ids = &lookup::ids(call, &args.execution)?;
    let candidates =
        args.label_prefix.as_ref().map_or(Candidates::Named(ids), Candidates::LabelPrefix);
    match any(call, candidates, args.ignore_attention) {
        Ok((first, others)) => {
            let next = (others > 0).then(|| args.again(call, ids, "Wait for the next"));
            Ok(collect::reply(call, first, args.checks, format)?.suggest(next))
        }
        Err(error @ Error::NeedsAttention { id, .. }) => {
            let again = args.again(call, ids, "Wait again, once it has what it needs");
            collect::needs_attention(call, id, call.explain(&error).action(again))
        }
        Err(Error::Stopped(stopped)) => {
            let again = args.again(call, ids, "Wait again");
            Err(waiting::explain(stopped, "any of the work", again, format).into())
        }
        Err(error) => Err(error),
    }
}

impl Args {
    fn again(&self, call: &Call, ids: &[ExecutionId], label: &str) -> NextAction {
        let ids = ids.iter().map(|id| format!("--execution={id}"));
        let prefix = self.label_prefix.iter().map(|prefix| format!("--label-prefix={prefix}"));
        let ignore = self.ignore_attention.then(|| "--ignore-attention".into());
        let timeout = self.timeout.map(|timeout| format!("--timeout={}ms", timeout.as_millis()));
        let words = ["await-any".into()]
            .into_iter()
            .chain(ids)
            .chain(prefix)
            .chain(naming_flags(call))
            .chain(ignore)
            .chain(timeout)
            .chain(self.no_timeout.then(|| "--no-timeout".into()))
            .chain(self.checks.words().map(Into::into));
        call.suggest().write(label, words)
    }
}
