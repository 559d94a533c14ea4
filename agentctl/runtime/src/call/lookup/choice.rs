//! The one rule for whose work a name, a label, a filter or the start of an ID can choose.
//!
//! Agents that follow the same instructions pick the same names, and a result that the wrong one
//! collects is never shown to the right one. So only a whole ID reaches any execution:
//!
//! - An agent chooses among the work that it answers for.
//! - A plain command chooses among its own work if it has launched any that matches, and otherwise
//!   as whoever launched it.
//! - A person chooses among all work.
//!
//! Nobody chooses itself or an ancestor, which may be waiting for this very call.

use agentctl_guard::internal::{Collector, Filter, Limits, ancestors, members};
use agentctl_journal::Error as JournalError;
use agentctl_journal::internal::{Execution, Label, OpenWork, Scope, Snapshot, Timestamp};

use crate::call::Call;
use crate::call::caller::{Caller, is_plain_command};
use crate::call::error::{Error, Result};

/// The work that one caller means by a description.
pub(crate) struct Choice<'a> {
    matches: Box<dyn Fn(&Execution) -> bool + 'a>,
    /// Whose work it is. `None` for anybody's.
    collector: Option<Collector>,
    /// The caller and its ancestors. Each is named by the scope of its children, which is the same
    /// for all the turns of a session.
    lineage: Vec<Scope>,
}

impl<'a> Choice<'a> {
    pub(crate) fn new(
        call: &Call,
        snapshot: &Snapshot<'_>,
        matches: impl Fn(&Execution) -> bool + 'a,
    ) -> Result<Self> {
        let caller = Caller::identify(call, snapshot)?;
        let mut lineage = Vec::new();
        if let Some(id) = caller.parent_id() {
            let own = snapshot.execution(id)?;
            lineage = ancestors(snapshot, &own)?;
            lineage.insert(0, own);
        }
        let collector = if caller.is_agent(call) {
            Some(caller.collector())
        } else {
            collector_for_command(snapshot, &lineage, &matches)?
        };
        let lineage = lineage.iter().map(Execution::children_scope).collect();
        Ok(Self { matches: Box::new(matches), collector, lineage })
    }

    /// The work that has all of `labels`. Fails if there is none, open or collected, so that a
    /// typing error never reads as success.
    pub(crate) fn by_labels(
        call: &Call,
        snapshot: &Snapshot<'_>,
        labels: &[Label],
    ) -> Result<Self> {
        let filter = Filter { labels: labels.into(), ..Filter::default() };
        let choice = Self::new(call, snapshot, move |work| filter.matches(work))?;
        if choice.open(snapshot, |_| true)?.is_empty() && choice.newest(snapshot)?.is_none() {
            let labels: Vec<_> = labels.iter().map(Label::as_str).collect();
            return Err(choice.nothing(format!("labelled {}", labels.join(" and "))));
        }
        Ok(choice)
    }

    /// Those of `candidates` that are chosen, in their order.
    pub(crate) fn among(
        &self,
        snapshot: &Snapshot<'_>,
        candidates: Vec<Execution>,
    ) -> Result<Vec<Execution>, JournalError> {
        let mut chosen = Vec::new();
        for work in candidates {
            if self.includes(snapshot, &work)? {
                chosen.push(work);
            }
        }
        Ok(chosen)
    }

    /// The chosen work that is open and `wanted`, oldest first.
    pub(crate) fn open(
        &self,
        snapshot: &Snapshot<'_>,
        wanted: impl Fn(&OpenWork) -> bool,
    ) -> Result<Vec<Execution>, JournalError> {
        self.among(snapshot, snapshot.open_executions(wanted)?)
    }

    /// The newest of the chosen work, open or not. Nothing indexes names or labels, so if there is
    /// none, this reads every record.
    pub(crate) fn newest(
        &self,
        snapshot: &Snapshot<'_>,
    ) -> Result<Option<Execution>, JournalError> {
        self.newest_since(snapshot, None)
    }

    /// The same, but looks no further back than `since`.
    pub(crate) fn newest_since(
        &self,
        snapshot: &Snapshot<'_>,
        since: Option<Timestamp>,
    ) -> Result<Option<Execution>, JournalError> {
        for work in snapshot.newest_first()? {
            let work = work?;
            if since.is_some_and(|since| work.created_at < since) {
                break;
            }
            if self.includes(snapshot, &work)? {
                return Ok(Some(work));
            }
        }
        Ok(None)
    }

    /// The error for a choice that is empty. `description` completes "no work …".
    pub(crate) fn nothing(&self, description: String) -> Error {
        Error::NoMatch { description, is_own_only: self.collector.is_some() }
    }

    pub(crate) fn includes(
        &self,
        snapshot: &Snapshot<'_>,
        work: &Execution,
    ) -> Result<bool, JournalError> {
        if !(self.matches)(work) || self.lineage.contains(&work.children_scope()) {
            return Ok(false);
        }
        self.collector.as_ref().map_or(Ok(true), |it| it.answers_for(snapshot, work))
    }
}

/// Whose work a plain command chooses among. `lineage` is the command and then its ancestors, and is
/// empty if a person is calling.
fn collector_for_command(
    snapshot: &Snapshot<'_>,
    lineage: &[Execution],
    matches: &impl Fn(&Execution) -> bool,
) -> Result<Option<Collector>> {
    // The subagent that launched the execution which the loop visited last.
    let mut subagent = None;
    for execution in lineage {
        let scope = execution.children_scope();
        if !is_plain_command(execution) {
            return Ok(Some(Collector { subagent, ..scope.into() }));
        }
        if members(snapshot, scope, &Limits::none().start())?.iter().any(matches) {
            return Ok(Some(scope.into()));
        }
        subagent = execution.subagent;
        if let Some(session) = &execution.caller {
            return Ok(Some(Collector { subagent, ..session.scope().into() }));
        }
    }
    Ok(None)
}
