use agentctl_guard::internal::Filter;
use agentctl_journal::Error as JournalError;
use agentctl_journal::internal::{Entry, Execution, Name, Snapshot, Table, Timestamp};

use crate::call::Call;
use crate::call::error::Result;
use crate::documents::{Recent, RecentUsage, is_command_adapter};

/// Once the page is full, the sum of usage goes on until this many executions have been read.
const MAX_READ_FOR_USAGE: usize = 10_000;
/// With no filter, a larger journal is summed over the page only. A plain `recent` must not grow
/// slower with the journal's age.
const MAX_SUMMED_UNFILTERED: u64 = 100;

/// The executions that `recent` and `tree` are asked for.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct HistoryFilter {
    pub filter: Filter,
    pub adapter: Option<Name>,
    /// Only work that was launched at or after this time.
    pub since: Option<Timestamp>,
    /// Only work that has ended and is not collected.
    pub unreconciled: bool,
}

type Executions<'a> = Box<dyn Iterator<Item = Result<Execution, JournalError>> + 'a>;

impl HistoryFilter {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The executions that may match, newest first. Test each with [`Self::matches_candidate`].
    pub(super) fn candidates<'a>(
        &'a self,
        snapshot: &'a Snapshot<'_>,
    ) -> Result<Executions<'a>, JournalError> {
        let states = &self.filter.states;
        let only_open =
            self.unreconciled || !(states.is_empty() || states.iter().any(|it| it.is_terminal()));
        // If only open work can match, the open-work index finds it without reading history.
        let newest_first: Executions<'a> = if only_open {
            let open =
                snapshot.open_executions(|row| row.state.is_terminal() == self.unreconciled)?;
            Box::new(open.into_iter().rev().map(Ok))
        } else {
            Box::new(snapshot.newest_first()?)
        };
        Ok(Box::new(newest_first.take_while(|it| !it.as_ref().is_ok_and(|it| self.is_too_old(it)))))
    }

    pub(super) fn matches_candidate(&self, execution: &Execution) -> bool {
        self.adapter.as_ref().is_none_or(|it| *it == execution.adapter)
            && self.filter.matches(execution)
    }

    pub(super) fn matches(&self, Entry { execution, acknowledgement }: &Entry) -> bool {
        let is_unreconciled = execution.state.is_terminal() && acknowledgement.is_none();
        self.matches_candidate(execution)
            && !self.is_too_old(execution)
            && (is_unreconciled || !self.unreconciled)
    }

    fn is_too_old(&self, execution: &Execution) -> bool {
        self.since.is_some_and(|since| execution.created_at < since)
    }
}

pub fn recent(call: &Call, chosen: &HistoryFilter, limit: usize) -> Result<Recent> {
    call.journal().read_complete_uncached(call.read_deadline(), |snapshot| {
        let sums_page_only =
            chosen.is_empty() && snapshot.sealed_count(Table::Executions)? > MAX_SUMMED_UNFILTERED;
        let mut executions = Vec::new();
        let mut has_more = false;
        let mut usage = RecentUsage { complete: true, ..RecentUsage::default() };
        for (read, execution) in chosen.candidates(snapshot)?.enumerate() {
            let execution = execution?;
            let matches = chosen.matches_candidate(&execution);
            has_more |= matches && executions.len() == limit;
            if has_more && (sums_page_only || read >= MAX_READ_FOR_USAGE) {
                usage.complete = false;
                break;
            }
            if matches {
                add_usage(snapshot, &execution, &mut usage)?;
            }
            if matches && !has_more {
                executions.push(super::execution(call, snapshot, execution)?);
            }
        }
        Ok(Recent { count: executions.len(), executions, has_more, usage })
    })
}

fn add_usage(snapshot: &Snapshot<'_>, work: &Execution, total: &mut RecentUsage) -> Result<()> {
    total.executions += 1;
    if is_command_adapter(&work.adapter) {
        return Ok(());
    }
    let usage = if work.state.is_terminal() { snapshot.outcome(work)?.usage } else { None };
    if !total.sum.add(usage) {
        total.without_usage += 1;
    }
    Ok(())
}
