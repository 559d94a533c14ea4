use agentctl_journal::internal::verify;
use agentctl_runtime::{Call, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::progress::with_progress;
use super::{Fault, section};
use crate::output::{Format, Reply};
use crate::text::{Mark, Page, Text};

/// The result of `data verify`. For a damaged journal, these fields are the error's details.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Verified {
    sound: bool,
    exists: bool,
    rows: u64,
    executions: u64,
    /// One fault can show in several places.
    problem_count: u64,
    /// The first 100.
    problems: Vec<Fault>,
}

pub(super) fn run(call: &Call, format: Format) -> Result<Reply> {
    let verdict = with_progress(format, |progress| verify(call.journal(), progress))?;
    let mut reply = Reply::new(Verified {
        sound: verdict.problems.is_empty(),
        exists: verdict.exists,
        rows: verdict.rows,
        executions: verdict.executions,
        problem_count: verdict.problem_count,
        problems: verdict.problems.iter().map(Fault::from).collect(),
    });
    reply.failure = verdict.into_result().err().map(|damage| {
        let mut error = call.explain(&damage.into());
        // The usual other suggestion is to run this command.
        error.next_actions = vec![call.suggest().salvage(call.journal().path())];
        error
    });
    Ok(reply)
}

impl Text for Verified {
    fn text(&self, page: &mut Page) {
        let Self { rows, executions, problem_count, .. } = self;
        match (self.exists, self.sound) {
            (false, _) => page.headline(Mark::Idle, "There is no journal yet"),
            (true, true) => page.headline(
                Mark::Done,
                format_args!("Sound: {executions} executions in {rows} rows"),
            ),
            (true, false) => page.headline(
                Mark::Failed,
                format_args!("Damaged: {problem_count} problems in {rows} rows"),
            ),
        }
        section(page, "Problems", self.problems.iter().map(|fault| [fault.message.clone()]));
    }
}
