//! The work that one wait for several executions is about.

use std::collections::BTreeMap;

use agentctl_guard::internal::{ChildQuery, Filter, Limits, QueryError, observe_chosen};
use agentctl_guard::{Child, Finished};
use agentctl_journal::internal::{Execution, Label, Snapshot, now};
use agentctl_journal::{Error as JournalError, ExecutionId};

use crate::call::caller::Caller;
use crate::call::error::{Error, Result};
use crate::call::lookup::choice::Choice;
use crate::call::{Call, lookup};
use crate::collect::late_reader;
use crate::sessions;

#[derive(Debug, Clone)]
pub enum Selection {
    Children(Caller),
    /// These, with their automatic turns.
    Named(Vec<ExecutionId>),
    /// All open work that has these labels, later launches included.
    Labelled(Vec<Label>),
    /// All uncollected work that has ended, and has these labels if there are any.
    Ended(Vec<Label>),
}

/// Reads which of the selected executions are open now, oldest first.
pub(super) type Look<'a> = Box<dyn Fn(Limits) -> Result<Vec<Child>, QueryError> + 'a>;

impl Selection {
    /// The results that were asked for by ID, and that an earlier call has delivered.
    pub fn collected_before(&self, call: &Call) -> Result<Vec<Finished>> {
        let Self::Named(ids) = self else { return Ok(Vec::new()) };
        let unread = late_reader::unread(call);
        call.read(|snapshot| {
            let mut turns = named_turns(snapshot, ids, false)?;
            turns.retain(|turn| unread.contains(&turn.id));
            turns.extend(named_turns(snapshot, ids, true)?);
            turns.into_iter().map(|turn| Ok(Finished::read(snapshot, turn)?)).collect()
        })
    }

    /// Fails if it names work that does not exist, so that a typing error never reads as success.
    pub(super) fn prepare<'a>(&'a self, call: &'a Call) -> Result<Look<'a>> {
        let journal = call.journal();
        Ok(match self {
            Self::Children(parent) => Box::new(|limits| {
                if let Some(session) = parent.session() {
                    sessions::finish_handover(call, session)?;
                }
                ChildQuery { limits, ..ChildQuery::new(parent.collector(), now()) }
                    .to_collect(journal)
            }),
            Self::Named(ids) => {
                call.read(|snapshot| {
                    ids.iter().try_for_each(|&id| match lookup::by_id(snapshot, id) {
                        Ok(_) | Err(Error::Expired { .. }) => Ok(()),
                        Err(error) => Err(error),
                    })
                })?;
                Box::new(|limits| {
                    observe_chosen(journal, limits, |now| named_turns(now, ids, false))
                })
            }
            Self::Labelled(labels) => {
                let choice = call.read(|snapshot| Choice::by_labels(call, snapshot, labels))?;
                Box::new(move |limits| {
                    observe_chosen(journal, limits, |snapshot| choice.open(snapshot, |_| true))
                })
            }
            Self::Ended(labels) => {
                let filter = Filter { labels: labels.clone(), ..Filter::default() };
                let matches = move |work: &Execution| filter.matches(work);
                let choice = call.read(|snapshot| Choice::new(call, snapshot, matches))?;
                Box::new(move |limits| {
                    observe_chosen(journal, limits, |snapshot| {
                        choice.open(snapshot, |row| row.state.is_terminal())
                    })
                })
            }
        })
    }
}

/// Those of `ids` and their automatic turns that are collected, or else those that are open.
fn named_turns(
    snapshot: &Snapshot<'_>,
    ids: &[ExecutionId],
    are_collected: bool,
) -> Result<Vec<Execution>, JournalError> {
    let mut turns = BTreeMap::new();
    for &id in ids {
        // Only collected work expires.
        let Some(named) = snapshot.find(id)? else { continue };
        for turn in snapshot.turns_to_deliver(named)? {
            if snapshot.acknowledgement(&turn)?.is_some() == are_collected {
                turns.insert((turn.created_at, turn.id), turn);
            }
        }
    }
    Ok(turns.into_values().collect())
}
