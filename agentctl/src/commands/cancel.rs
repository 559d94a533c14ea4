use agentctl_journal::ExecutionId;
use agentctl_runtime::cancel::cancel;
use agentctl_runtime::documents::ExecutionDocument;
use agentctl_runtime::{Call, Error, Result, lookup, query, remote};
use schemars::JsonSchema;
use serde::Serialize;

use crate::output::Reply;
use crate::text::{Page, Text};
use crate::waiting;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The execution to stop
    id: ExecutionId,
    /// Stop all of its descendants too
    #[arg(long)]
    recursive: bool,
    /// If its host cannot be reached, end the record here as orphaned. The work may run on
    #[arg(long)]
    abandon: bool,
}

/// The result of `cancel`: the execution that was named, now terminal.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Cancelled {
    #[serde(flatten)]
    execution: ExecutionDocument,
    /// Every execution that this command found running and stopped.
    stopped: Vec<ExecutionId>,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let Args { id, recursive, abandon } = *args;
    call.read(|snapshot| lookup::by_id(snapshot, id))?;
    let (stopped, warning) = match cancel(&waiting::begin(call, None)?, id, recursive) {
        Err(Error::CancelPending { .. }) if abandon => {
            (Vec::new(), Some(remote::abandon(call, id, recursive)?))
        }
        Err(Error::Stopped(stopped)) => {
            let status =
                call.suggest().read("See whether it has ended", ["status", &id.to_string()]);
            let mut problem = stopped.explain("the work").about(id).action(status);
            problem.message =
                format!("the cancel of {id} is recorded, but the work has not ended yet");
            return Err(problem.into());
        }
        stopped => (stopped?, None),
    };
    let execution = query::status(call, &id.into())?;
    let collect =
        execution.acknowledged_at.is_none().then(|| call.suggest().collect("Collect it", id));
    let advice = execution.advice.clone();
    Ok(Reply::new(Cancelled { execution, stopped }).advise(advice).warn(warning).suggest(collect))
}

impl Text for Cancelled {
    fn text(&self, page: &mut Page) {
        self.execution.text(page);
        if self.stopped.iter().any(|&id| id != self.execution.id) {
            page.heading("Stopped");
            page.table(self.stopped.iter().map(|id| [id.to_string()]));
        }
    }
}
