//! The reply of `await --until`.

use agentctl_runtime::collect::{Sighting, until_line};
use agentctl_runtime::documents::{Action, Awaited, WaitFlags, Warning};
use agentctl_runtime::{Call, Error, Result, query};
use anstream::adapter::strip_str;

use super::{AwaitOne, needs_attention};
use crate::output::{self, Format, Reply};
use crate::pattern::Pattern;
use crate::waiting;

/// A longer line is cut in the reply.
const MAX_LINE_BYTES: usize = 1000;

impl AwaitOne {
    /// Waits for a line that matches. If the work ends, this collects it as any wait does.
    pub fn wait_until(&self, call: &Call, pattern: &Pattern) -> Result<Reply> {
        let again = |label| {
            let flags = WaitFlags { until: Some(pattern.as_str().into()), ..self.flags() };
            call.suggest().offer(label, Action::Await(Awaited::Named(vec![self.id]), flags))
        };
        match until_line(call, self.id, self.ignore_attention, &|line| pattern.matches(line)) {
            Ok(Sighting::Line(line)) => self.matched(call, line),
            Ok(Sighting::Ended { has_matched }) => {
                let unmatched = Warning::new(
                    "until_not_matched",
                    "it ended without printing a line that matches",
                );
                Ok(self.wait(call)?.warn((!has_matched).then_some(unmatched)))
            }
            Err(error @ Error::NeedsAttention { id, .. }) => {
                let again = again("Wait again, once it has what it needs");
                needs_attention(call, id, call.explain(&error).action(again))
            }
            Err(Error::Stopped(stopped)) => {
                let what = format!("a matching line from {}", self.id);
                let problem = waiting::explain(stopped, &what, again("Wait again"), self.format);
                Err(problem.about(self.id).into())
            }
            Err(error) => Err(error),
        }
    }

    fn matched(&self, call: &Call, mut line: String) -> Result<Reply> {
        line.truncate(line.floor_char_boundary(MAX_LINE_BYTES));
        let mut work = query::status(call, &self.id.into())?;
        if self.format == Format::Brief {
            let brief = output::brief(call);
            let heading = format!("\"{}\" {} goes on, and has printed:", work.name, work.id);
            let shown = brief.quote(&strip_str(&line).to_string());
            return Ok(Reply::brief(brief.line(&heading) + &shown));
        }
        let content = format!("{line}\n").into();
        work.matched_line = Some(line);
        let mut reply = Reply::execution(work);
        reply.content = content;
        Ok(reply)
    }
}
