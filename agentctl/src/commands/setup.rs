use agentctl_runtime::documents::{Code, Problem, Warning};
use agentctl_runtime::{Call, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::output::Reply;
use crate::setup::{Action, Change, Goal, Guardable, Plan, shim};
use crate::text::words::count;
use crate::text::{Mark, Page, Text};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The agent CLIs to guard [default: those on PATH; with --remove, all]
    #[arg(value_name = "HARNESS")]
    harnesses: Vec<Guardable>,
    /// Show what would change, and change nothing
    #[arg(long)]
    plan: bool,
    /// Take out what setup put in
    #[arg(long)]
    remove: bool,
    /// Let anything that Codex launches through agentctl run outside Codex's sandbox
    #[arg(long, conflicts_with = "remove")]
    allow_unsandboxed: bool,
    /// Do not wake idle sessions when their work ends; hold them back from stopping instead
    #[arg(long, conflicts_with = "remove")]
    no_wake: bool,
    /// Register the MCP server [default: with Codex, and wherever it already is]
    #[arg(long, conflicts_with = "remove")]
    mcp: bool,
    /// Leave the MCP server out, or take it out
    #[arg(long, conflicts_with_all = ["remove", "mcp"])]
    no_mcp: bool,
}

/// The result of `setup`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Setup {
    /// Whether nothing was changed.
    plan: bool,
    remove: bool,
    harnesses: Vec<HarnessSetup>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct HarnessSetup {
    harness: Guardable,
    files: Vec<Change>,
    /// The file that tells `--remove` what was there before.
    receipt: Change,
    /// What only the user can do, since setup grants no trust and allows no launch.
    steps: Vec<&'static str>,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let Args { plan, remove, allow_unsandboxed, no_wake, mcp, no_mcp, .. } = *args;
    let mcp = (mcp || no_mcp).then_some(mcp);
    let goal = if remove {
        Goal::Removed
    } else {
        Goal::Installed { allow_unsandboxed, wake: !no_wake, mcp }
    };
    // Every file is read and edited before the first is written, so a refusal changes nothing.
    let chosen = chosen(args, call)?;
    let plans = chosen.iter().map(|harness| harness.plan(call, goal, &chosen));
    let plans = plans.collect::<Result<Vec<_>>>()?;
    if !plan {
        Plan::apply_all(&plans, goal)?;
    }
    let mut warnings: Vec<_> =
        plans.iter().flat_map(|it| &it.changes).filter_map(warning).collect();
    let harnesses = (chosen.into_iter().zip(plans))
        .map(|(harness, Plan { changes, receipt })| {
            let steps = harness.steps(goal, &changes);
            HarnessSetup { harness, files: changes, receipt: receipt.file, steps }
        })
        .collect();
    if !remove {
        warnings.extend(reach_warnings(call));
    }
    let check = (!plan && !remove).then(|| call.suggest().read("Check the result", ["doctor"]));
    Ok(Reply::new(Setup { plan, remove, harnesses }).warn(warnings).suggest(check))
}

fn chosen(args: &Args, call: &Call) -> Result<Vec<Guardable>> {
    let named = &args.harnesses;
    if args.allow_unsandboxed && named.iter().all(|cli| cli.integration.allow_rule.is_none()) {
        let message = "--allow-unsandboxed is about Codex's sandbox: name codex, or leave it out";
        return Err(Problem::usage("invalid_arguments", message).into());
    }
    let is_chosen = |cli: &Guardable| match named[..] {
        [] => args.remove || call.programs().on_path(cli.name).is_some(),
        _ => named.iter().any(|named| named.name == cli.name),
    };
    let chosen: Vec<_> = Guardable::all().iter().copied().filter(is_chosen).collect();
    if chosen.is_empty() {
        let known = Vec::from_iter(Guardable::all().iter().map(|cli| cli.name)).join(", ");
        let message = format!("none of {known} is on PATH: install one, or name it");
        return Err(Problem::new(Code::DependencyUnavailable, "no_harness_found", message).into());
    }
    Ok(chosen)
}

fn warning(change: &Change) -> Option<Warning> {
    let path = change.path.display();
    if let Some(why) = &change.refusal {
        let message =
            format!("the MCP server is not registered, although the rest is set up: {why}");
        return Some(Warning::new("mcp_not_registered", message).detail("path", &change.path));
    }
    let warning = match (change.action, change.leaves_unsandboxed()) {
        (Action::Kept, false) => Warning::new(
            "file_kept",
            format!("{path} was not written by setup, so it stays: move it away to get setup's"),
        ),
        (_, true) => Warning::new(
            "runs_unsandboxed",
            format!(
                "{path} lets anything launched through agentctl run outside Codex's sandbox, \
                 without asking, with full access to your files and the network. Delete it to \
                 take that back"
            ),
        ),
        _ => return None,
    };
    Some(warning.detail("path", &change.path))
}

/// The guard works only if a session's commands reach the binary and the journal that its hooks do.
fn reach_warnings(call: &Call) -> impl Iterator<Item = Warning> {
    let journal = call.journal().path();
    let inherited = call.environment.journal().and_then(|path| std::path::absolute(path).ok());
    let other_journal = (inherited.as_deref() != Some(journal)).then(|| {
        let message = format!(
            "hooks find the journal as a session's commands do, through the environment, so \
             --journal is not passed on: export AGENTCTL_JOURNAL={} where the CLI starts",
            journal.display()
        );
        Warning::new("journal_not_inherited", message)
    });
    let other_program = (!shim::is_on_path(call)).then(|| {
        let message = "`agentctl` on PATH is not this binary, so agents will not find it: put \
                       its directory first on PATH";
        Warning::new("agentctl_not_on_path", message)
    });
    other_journal.into_iter().chain(other_program)
}

impl Text for Setup {
    fn text(&self, page: &mut Page) {
        let steps = self.harnesses.iter().map(|harness| harness.steps.len()).sum();
        let verb = match (self.plan, self.remove) {
            (true, true) => "Would remove the guard from",
            (true, false) => "Would set up",
            (false, true) => "Removed the guard from",
            (false, false) => "Set up",
        };
        let mut summary =
            format!("{verb} {}", count(self.harnesses.len(), "agent CLI", "agent CLIs"));
        if steps > 0 {
            summary += &format!(", leaving {} to you", count(steps, "step", "steps"));
        }
        page.headline(if steps > 0 { Mark::NeedsYou } else { Mark::Done }, summary);
        for HarnessSetup { harness, files, receipt, steps } in &self.harnesses {
            page.heading(harness.name);
            let receipt = Some(receipt).filter(|it| it.action != Action::Unchanged);
            page.table(files.iter().chain(receipt).map(|Change { action, path, .. }| {
                [action.words(self.plan).into(), path.display().to_string()]
            }));
            page.fields(steps.iter().map(|&step| ("your step", Some(step.into()))));
        }
    }
}
