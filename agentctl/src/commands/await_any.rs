use std::time::Duration;

use agentctl_guard::internal::liveness;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{AcknowledgementSource, Execution, Label, Scope, Snapshot};

use crate::args;
use crate::caller::Caller;
use crate::context::Context;
use crate::documents::ExecutionDocument;
use crate::error::{Code, Error, Result};
use crate::output::{Effect, NextAction, Reply};
use crate::wait::{self, Waiting, attention_error, needs_attention, shell_tool_limit};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("candidates").required(true))]
pub struct Args {
    /// The executions to choose from
    #[arg(long, value_name = "ID[,ID]", value_delimiter = ',', group = "candidates")]
    execution: Vec<ExecutionId>,
    /// Choose from all open work with a label that starts like this, later launches included
    #[arg(long, value_name = "PREFIX", group = "candidates")]
    label_prefix: Option<Label>,
    /// Give up after this long, with exit 9. The work goes on
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    timeout: Option<Duration>,
    /// Keep waiting when work asks for attention
    #[arg(long)]
    ignore_attention: bool,
}

enum Sighting {
    Running(Vec<Execution>),
    Over(Box<Reply>),
}

/// Registers no waiter: it will collect one execution, so it can vouch for none.
pub fn run(args: &Args, context: &Context) -> Result<Reply> {
    let mut waiting = Waiting::start(context, args.timeout.or_else(shell_tool_limit))?;
    loop {
        let waited = match waiting.read(|snapshot| args.look(context, snapshot))? {
            Ok(Sighting::Over(reply)) if args.timeout.is_some() => return Ok(*reply),
            Ok(Sighting::Over(reply)) => return Ok(wait::leave_open_if_late(context, *reply)),
            Ok(Sighting::Running(running)) => waiting.until_news(&running, || true)?,
            Err(stopped) => Err(stopped),
        };
        waited.map_err(|stopped| {
            stopped.explain(context, "any of the work", args.again(context, "Wait again"))
        })?;
    }
}

impl Args {
    fn look(&self, context: &Context, snapshot: &Snapshot<'_>) -> Result<Sighting> {
        let open = self.open_candidates(context, snapshot)?;
        let ended = open.iter().filter(|execution| execution.state.is_terminal());
        if let Some(first) = ended.min_by_key(|execution| execution.terminal_at) {
            let document = ExecutionDocument::collect(context, snapshot, first.clone())?;
            let next = (open.len() > 1).then(|| self.again(context, "Wait for the next"));
            let reply = wait::deliver(document, AcknowledgementSource::Await).suggest(next);
            return Ok(Sighting::Over(Box::new(reply)));
        }
        let files = context.journal.side_files();
        let is_asking = |work: &&Execution| needs_attention(context, work, liveness(files, work));
        if let Some(asking) = open.iter().filter(|_| !self.ignore_attention).find(is_asking) {
            let again = self.again(context, "Wait again, once it has what it needs");
            let mut reply =
                ExecutionDocument::read(context, snapshot, asking.clone())?.into_reply();
            reply.failure =
                Some(attention_error(asking).action(again).action(context.cancel(asking.id)));
            return Ok(Sighting::Over(Box::new(reply)));
        }
        if open.is_empty() {
            let message = "nothing is left to wait for: no work that matches is uncollected";
            return Err(Error::new(Code::NotFound, "nothing_to_await", message)
                .action(context.look("List all open work", ["inbox"])));
        }
        Ok(Sighting::Running(open))
    }

    fn open_candidates(
        &self,
        context: &Context,
        snapshot: &Snapshot<'_>,
    ) -> Result<Vec<Execution>> {
        if let Some(prefix) = &self.label_prefix {
            let matches = |label: &Label| label.as_str().starts_with(prefix.as_str());
            let mut open = snapshot.open_executions(|_| true)?;
            let above = caller_and_ancestors(context, snapshot)?;
            open.retain(|work| {
                work.labels.iter().any(matches) && !above.contains(&work.children_scope())
            });
            return Ok(open);
        }
        let mut open = Vec::new();
        for &id in &self.execution {
            match context.find(snapshot, id) {
                Ok(execution) if snapshot.acknowledgement(&execution)?.is_none() => {
                    open.push(execution);
                }
                // Only collected work expires.
                Err(error) if !error.is("execution_expired") => return Err(error),
                _ => {}
            }
        }
        Ok(open)
    }

    fn again(&self, context: &Context, label: &str) -> NextAction {
        let ids = self.execution.iter().map(|id| format!("--execution={id}"));
        let prefix = self.label_prefix.iter().map(|prefix| format!("--label-prefix={prefix}"));
        let ignore = self.ignore_attention.then(|| "--ignore-attention".into());
        let timeout = self.timeout.map(|timeout| format!("--timeout={}ms", timeout.as_millis()));
        let words =
            ["await-any".into()].into_iter().chain(ids).chain(prefix).chain(ignore).chain(timeout);
        context.suggest(label, Effect::LocalOperationalWrite, words)
    }
}

/// These may be waiting for this very command. A scope stands for all the turns of one of them.
fn caller_and_ancestors(context: &Context, snapshot: &Snapshot<'_>) -> Result<Vec<Scope>> {
    let mut scopes = Vec::new();
    let mut next = Caller::identify(context, snapshot)?.execution().cloned();
    while let Some(execution) = next.filter(|it| !scopes.contains(&it.children_scope())) {
        scopes.push(execution.children_scope());
        next = execution.parent.map(|parent| snapshot.find(parent)).transpose()?.flatten();
    }
    Ok(scopes)
}
