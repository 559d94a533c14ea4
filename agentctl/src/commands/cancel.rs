use agentctl_guard::internal::{CancelRequest, Cancellation};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Label;
use agentctl_runtime::call::caller::naming_flags;
use agentctl_runtime::call::lookup::{self, Reference};
use agentctl_runtime::control::cancel::{
    cancel, carry_out, request_by_labels, request_each, running_children, running_with, targets,
};
use agentctl_runtime::documents::{Action, Awaited, ExecutionDocument, Problem, WaitFlags};
use agentctl_runtime::{Call, Error, Result, query, remote};
use schemars::JsonSchema;
use serde::Serialize;

use crate::collect::children_of;
use crate::output::{Format, Reply};
use crate::text::{Mark, Page, Text};
use crate::waiting;

#[derive(Debug, Default, clap::Args)]
#[command(group = clap::ArgGroup::new("work").required(true))]
pub struct Args {
    /// The executions to stop
    #[arg(value_name = "ID", group = "work")]
    ids: Vec<Reference>,
    /// Stop all running work with this label instead; may be repeated
    #[arg(long = "label", value_name = "LABEL", group = "work")]
    labels: Vec<Label>,
    /// Stop all running children of the caller instead, its services too
    #[arg(long, group = "work")]
    children: bool,
    /// Show what would be stopped, and change nothing
    #[arg(long)]
    plan: bool,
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

/// The result of `cancel` with `--plan`, `--label`, `--children` or several IDs.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CancelledMany {
    /// Whether nothing was changed.
    plan: bool,
    /// Every execution that this command found running.
    stopped: Vec<ExecutionId>,
    count: usize,
    #[serde(skip)]
    names: Vec<String>,
}

impl Args {
    /// For the work that `ids` name or, if there are none, for the caller's children.
    pub fn new(ids: Vec<Reference>, recursive: bool) -> Self {
        Self { children: ids.is_empty(), ids, recursive, ..Self::default() }
    }
}

pub fn run(args: &Args, call: &Call, format: Format) -> Result<Reply> {
    let Args { recursive, abandon, .. } = *args;
    if !args.labels.is_empty() {
        if args.plan {
            return plan(call, &running_with(call, &args.labels)?, recursive);
        }
        let awaited = Awaited::Labelled { labels: args.labels.clone(), caller: naming_flags(call) };
        return several(call, abandon, awaited, || {
            request_by_labels(call, &args.labels, recursive)
        });
    }
    let (ids, awaited) = if args.children {
        let parent = call.read(|snapshot| lookup::parent(call, snapshot, None))?;
        (running_children(call, &parent)?, children_of(call, &parent, format))
    } else {
        let find = |id: &Reference| call.read(|snapshot| Ok(id.find(call, snapshot)?.id));
        let ids = args.ids.iter().map(find).collect::<Result<Vec<_>>>()?;
        (ids.clone(), Awaited::Named(ids))
    };
    match ids[..] {
        _ if args.plan => plan(call, &ids, recursive),
        [id] if !args.children => one(call, id, recursive, abandon),
        _ => several(call, abandon, awaited, || request_each(call, &ids, recursive)),
    }
}

fn plan(call: &Call, ids: &[ExecutionId], recursive: bool) -> Result<Reply> {
    let stopped = targets(call, ids, recursive)?;
    let names = query::names(call, &stopped)?;
    Ok(Reply::new(CancelledMany { plan: true, count: stopped.len(), stopped, names }))
}

/// Carries out what `request` records. `awaited` names the same work to the command that collects it.
fn several(
    call: &Call,
    abandon: bool,
    awaited: Awaited,
    request: impl FnOnce() -> Result<Cancellation>,
) -> Result<Reply> {
    let waiting = waiting::begin(call, None)?;
    let cancellation = request()?;
    let warning = match carry_out(&waiting, &cancellation) {
        Ok(()) => None,
        Err(Error::CancelPending { .. }) if abandon => {
            Some(remote::abandon(call, &cancellation.requests)?)
        }
        Err(error) => {
            let running = targets(call, &cancellation.marked, false).unwrap_or_default();
            let Some(&id) = running.first() else { return Err(error) };
            return Err(not_ended(call, id, &error).into());
        }
    };
    let stopped = cancellation.marked;
    let collect = Action::Await(awaited, WaitFlags::default());
    let collect = (!stopped.is_empty()).then(|| call.suggest().offer("Collect them", collect));
    let names = query::names(call, &stopped)?;
    let document = CancelledMany { plan: false, count: stopped.len(), stopped, names };
    Ok(Reply::new(document).warn(warning).suggest(collect))
}

fn not_ended(call: &Call, id: ExecutionId, error: &Error) -> Problem {
    let Error::Stopped(stopped) = error else { return call.explain(error) };
    let status = call.suggest().read("See whether it has ended", ["status", &id.to_string()]);
    let mut problem = stopped.explain("the work").about(id).action(status);
    problem.message = format!("the cancel of {id} is recorded, but the work has not ended yet");
    problem
}

fn one(call: &Call, id: ExecutionId, recursive: bool, abandon: bool) -> Result<Reply> {
    let (stopped, warning) = match cancel(&waiting::begin(call, None)?, id, recursive) {
        Err(Error::CancelPending { .. }) if abandon => {
            (Vec::new(), Some(remote::abandon(call, &[CancelRequest { id, recursive }])?))
        }
        Err(error) => return Err(not_ended(call, id, &error).into()),
        Ok(stopped) => (stopped, None),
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

impl Text for CancelledMany {
    fn text(&self, page: &mut Page) {
        let verb = if self.plan { "Would stop" } else { "Stopped" };
        page.headline(Mark::of_change(self.plan), format_args!("{verb} {}", self.count));
        page.table(
            self.stopped.iter().zip(&self.names).map(|(id, name)| [id.to_string(), name.clone()]),
        );
    }
}
