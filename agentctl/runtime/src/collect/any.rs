use agentctl_guard::Finished;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Label, Snapshot, Until};

use super::{CollectedOne, begin_collecting, describe, late_reader};
use crate::call::error::{Error, Result};
use crate::call::lookup::choice::Choice;
use crate::call::{Call, lookup};

#[derive(Debug, Clone, Copy)]
pub enum Candidates<'a> {
    Named(&'a [ExecutionId]),
    /// All open work with a label that starts like this, later launches included.
    LabelPrefix(&'a Label),
}

/// Waits for the first candidate to end. Also returns how many others are still open.
///
/// It registers no waiter: it will collect only one execution, so it covers none.
pub fn any(
    call: &Call,
    candidates: Candidates<'_>,
    ignore_attention: bool,
) -> Result<(CollectedOne, usize)> {
    let (mut wait, mut monitor) = begin_collecting(call, ignore_attention)?;
    let mut is_first_look = true;
    loop {
        let unread = late_reader::unread(call);
        let look = |snapshot: &Snapshot<'_>| -> Result<_> {
            let mut open = candidates.open(call, snapshot, is_first_look)?;
            open.retain(|execution| !unread.contains(&execution.id));
            let ended = open.iter().filter(|execution| execution.state.is_terminal());
            let first = ended.min_by_key(|execution| execution.terminal_at).cloned();
            Ok((open, first.map(|first| Finished::read(snapshot, first)).transpose()?))
        };
        let (open, first) = wait.read(|snapshot| Ok(look(snapshot)))??;
        is_first_look = false;
        if let Some(first) = first {
            return Ok((describe(call, wait.deliver(vec![first]))?, open.len() - 1));
        }
        if open.is_empty() {
            return Err(Error::NothingToAwait);
        }
        open.iter().try_for_each(|execution| wait.check_attention(execution, &monitor))?;
        wait.lend_slot(&open, Until::OneEnds, &mut monitor);
        wait.until_commit(&Vec::from_iter(&open), &mut monitor, || true)?;
    }
}

impl Candidates<'_> {
    fn open(
        self,
        call: &Call,
        snapshot: &Snapshot<'_>,
        is_first_look: bool,
    ) -> Result<Vec<Execution>> {
        let mut open = Vec::new();
        match self {
            Self::LabelPrefix(prefix) => {
                let matches = |label: &Label| label.as_str().starts_with(prefix.as_str());
                let choice = Choice::new(call, snapshot, |work| work.labels.iter().any(matches))?;
                open = choice.open(snapshot, |_| true)?;
            }
            Self::Named(ids) => {
                for &id in ids {
                    match lookup::by_id(snapshot, id) {
                        Ok(work) if snapshot.acknowledgement(&work)?.is_none() => open.push(work),
                        // Only collected work expires.
                        Ok(_) | Err(Error::Expired { .. }) => {}
                        // It was there before, so it has expired and left no tombstone.
                        Err(Error::NotFound(_)) if !is_first_look => {}
                        Err(error) => return Err(error),
                    }
                }
            }
        }
        Ok(open)
    }
}
