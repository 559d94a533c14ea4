//! Has each host resume the work that it runs, and records the turns that it starts for that.

use agentctl_journal::internal::{Execution, SshHost};

use super::protocol::{Message, Request};
use super::{by_host, mirror, ssh};
use crate::call::Call;
use crate::call::error::Result;
use crate::documents::{ResumeDocument, Warning};

/// For each host, the work that it was asked about and its answer.
pub(crate) fn resume<'a>(
    call: &Call,
    works: &'a [Execution],
    rerun: bool,
    plan: bool,
) -> Vec<(Vec<&'a Execution>, Result<ResumeDocument>)> {
    let ask_host = |(host, asked): (&SshHost, Vec<&'a Execution>)| {
        let answer = ask(call, host, &asked, rerun, plan);
        (asked, answer)
    };
    by_host(works).into_iter().map(ask_host).collect()
}

/// The host ends with a report on each execution, which names the turn that has resumed it. So if
/// the answer is lost, asking again records that turn.
fn ask(
    call: &Call,
    host: &SshHost,
    asked: &[&Execution],
    rerun: bool,
    plan: bool,
) -> Result<ResumeDocument> {
    let request = Request::Resume { ids: asked.iter().map(|it| it.id).collect(), rerun, plan };
    let mut document = ResumeDocument::default();
    let mut warnings = Vec::new();
    let mut findings = Vec::new();
    let mut keep_going = || call.interrupt.raised().is_none();
    ssh::exchange(call, host, &request, &[], &mut keep_going, |message| {
        match message {
            Message::Resumed(theirs) => document = *theirs,
            Message::Warning(warning) => {
                let message = format!("on {}: {}", host.host, warning.message);
                warnings.push(Warning { message, ..warning });
            }
            Message::Finding(id, finding) if asked.iter().any(|work| work.id == id) => {
                findings.push((id, finding));
            }
            _ => {}
        }
        Ok(())
    })?;
    if !plan {
        // Parents first, because a child gets no record here if its parent goes on to collect it.
        findings.sort_by_key(|(id, _)| asked.iter().find(|it| it.id == *id).map(|it| it.depth));
        mirror::store(call, findings)?;
    }
    Ok(ResumeDocument { warnings, ..document })
}
