use agentctl_guard::internal::Filter;
use agentctl_journal::internal::{HostName, Label};
use agentctl_runtime::call::caller::naming_flags;
use agentctl_runtime::call::lookup::{self, Reference};
use agentctl_runtime::documents::{
    Action, Awaited, HowResumed, NextAction, ResumeDocument, ResumedWork, SkippedWork, WaitFlags,
};
use agentctl_runtime::resume::{Chosen, Options, resume};
use agentctl_runtime::{Call, Result};

use crate::filter::here;
use crate::output::Reply;
use crate::text::{Mark, Page, Text};

/// More than this many are better collected together than by a command that names each.
const MAX_NAMED: usize = 8;

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("work").required(true).multiple(true)))]
pub struct Args {
    /// Work to resume, together with its interrupted descendants
    #[arg(value_name = "ID", group = "work", conflicts_with_all = ["labels", "here", "host", "all"])]
    ids: Vec<Reference>,
    /// All work with this label; may be repeated
    #[arg(long = "label", value_name = "LABEL", group = "work")]
    labels: Vec<Label>,
    /// All work in this Git repository, or outside one, under this directory
    #[arg(long, group = "work")]
    here: bool,
    /// All work that was sent to this host
    #[arg(long, value_name = "HOST", group = "work")]
    host: Option<HostName>,
    /// All work that was interrupted, or waits for a retry or a usage limit
    #[arg(long, group = "work")]
    all: bool,
    /// Also run again the commands that had begun, which may repeat their effects
    #[arg(long)]
    rerun: bool,
    /// Show what would be resumed, and change nothing
    #[arg(long)]
    plan: bool,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let chosen = if args.ids.is_empty() {
        let here = args.here.then(|| here(call)).transpose()?;
        let filter = Filter { labels: args.labels.clone(), here, ..Filter::default() };
        Chosen::Matching { filter, host: args.host.clone() }
    } else {
        Chosen::Named(lookup::ids(call, &args.ids)?)
    };
    let options = Options { rerun: args.rerun, plan: args.plan, is_forwarded: false };
    let mut document = resume(call, &chosen, options)?;
    let warnings = std::mem::take(&mut document.warnings);
    let collect = collect(call, args, &chosen, &document);
    Ok(Reply::new(document).warn(warnings).suggest(collect))
}

fn collect(
    call: &Call,
    args: &Args,
    chosen: &Chosen,
    document: &ResumeDocument,
) -> Option<NextAction> {
    if document.plan || document.resumed.is_empty() {
        return None;
    }
    // Resumed children are for their parents to collect, so they are not named here.
    let awaited = match chosen {
        Chosen::Named(ids) if ids.len() <= MAX_NAMED => Awaited::Named(ids.clone()),
        _ if !args.labels.is_empty() => {
            Awaited::Labelled { labels: args.labels.clone(), caller: naming_flags(call) }
        }
        _ => return Some(call.suggest().offer("See how it goes on", Action::Inbox)),
    };
    let follow = matches!(awaited, Awaited::Named(_));
    let collect = Action::Await(awaited, WaitFlags { follow, ..WaitFlags::default() });
    Some(call.suggest().offer("Collect it", collect))
}

impl Text for ResumeDocument {
    fn text(&self, page: &mut Page) {
        if self.resumed.is_empty() && self.skipped.is_empty() {
            return page.headline(Mark::Idle, "Nothing is interrupted");
        }
        let verb = if self.plan { "Would resume" } else { "Resumed" };
        let mark = Mark::of_change(self.plan || self.resumed.is_empty());
        let skipped = match self.skipped.len() {
            0 => String::new(),
            count => format!(", and {} {count}", if self.plan { "skip" } else { "skipped" }),
        };
        page.headline(mark, format_args!("{verb} {}{skipped}", self.resumed.len()));
        page.table(self.resumed.iter().map(
            |ResumedWork { execution_id, name, how, resumed_by }| {
                [resumed_by.unwrap_or(*execution_id).to_string(), name.clone(), words(*how).into()]
            },
        ));
        if !self.skipped.is_empty() {
            page.heading("Skipped");
        }
        for SkippedWork { execution_id, name, message, .. } in &self.skipped {
            page.table([[execution_id.to_string(), name.clone()]]);
            page.quote(message);
        }
    }
}

fn words(how: HowResumed) -> &'static str {
    match how {
        HowResumed::Start => "starts",
        HowResumed::Session => "goes on in its session",
        HowResumed::Hold => "waits for its children",
        HowResumed::Rerun => "runs again",
        HowResumed::Now => "is tried now",
    }
}
