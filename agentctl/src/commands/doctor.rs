use std::time::Duration;

use agentctl_runtime::documents::{Code, Problem};
use agentctl_runtime::{Call, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::args;
use crate::doctor::{self, Check, Status};
use crate::output::Reply;
use crate::text::{Mark, Page, Text, words};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How long each agent CLI may take to answer
    #[arg(long, value_name = "DURATION", value_parser = args::duration, default_value = "15s")]
    timeout: Duration,
}

/// The result of `doctor`. With a problem it exits 6, and these fields are in `error.details`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Diagnosis {
    /// Whether no check found a problem. Warnings do not count.
    healthy: bool,
    checks: Vec<Check>,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    let checks = doctor::examine(call, args.timeout);
    let problems = checks.iter().filter(|check| check.status == Status::Problem).count();
    let mut reply = Reply::new(Diagnosis { healthy: problems == 0, checks });
    reply.failure = (problems > 0).then(|| {
        let message = format!("{problems} of the checks found a problem: each names its fix");
        Problem::new(Code::DependencyUnavailable, "doctor_found_problems", message)
    });
    Ok(reply)
}

impl Text for Diagnosis {
    fn text(&self, page: &mut Page) {
        let with = |status| self.checks.iter().filter(move |check| check.status == status);
        let faults = [
            (Status::Problem, Mark::Failed, "Problems"),
            (Status::Warning, Mark::NeedsYou, "Warnings"),
        ];
        let mark = faults
            .iter()
            .find(|(status, ..)| with(*status).next().is_some())
            .map(|(_, mark, _)| *mark);
        let counts = [
            (Status::Problem, "failed"),
            (Status::Warning, "with a warning"),
            (Status::Ok, "fine"),
        ];
        let counts = words::tally(counts.map(|(status, what)| (with(status).count(), what)));
        page.headline(
            mark.unwrap_or(Mark::Done),
            format_args!("{} checks: {counts}", self.checks.len()),
        );
        for (status, _, title) in faults {
            for (place, Check { name, summary, fix, .. }) in with(status).enumerate() {
                if place == 0 {
                    page.heading(title);
                }
                page.table([[format!("{name}: {summary}")]]);
                // It may be a command, so it is not wrapped.
                fix.iter().for_each(|fix| page.quote(&format!("  To fix it: {fix}")));
            }
        }
        if with(Status::Ok).next().is_some() {
            page.heading("Fine");
        }
        page.table(with(Status::Ok).map(|check| [check.name.clone(), check.summary.clone()]));
    }
}
