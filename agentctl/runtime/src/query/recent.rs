use agentctl_guard::internal::Filter;
use agentctl_journal::internal::{Name, Timestamp};

use crate::call::Call;
use crate::call::error::Result;
use crate::documents::Recent;

#[derive(Debug)]
pub struct RecentQuery {
    pub limit: usize,
    pub filter: Filter,
    pub adapter: Option<Name>,
    /// Only work that was launched at or after this time.
    pub since: Option<Timestamp>,
    /// Only work that has ended and is not collected.
    pub unreconciled: bool,
}

pub fn recent(call: &Call, query: &RecentQuery) -> Result<Recent> {
    let RecentQuery { limit, filter, adapter, since, unreconciled } = query;
    let states = &filter.states;
    let only_open =
        *unreconciled || !(states.is_empty() || states.iter().any(|it| it.is_terminal()));
    call.journal().read_complete_uncached(call.read_deadline(), |snapshot| {
        // If only open work can match, the open-work index finds it without reading history.
        let newest_first: Box<dyn Iterator<Item = _>> = if only_open {
            let open = snapshot.open_executions(|row| row.state.is_terminal() == *unreconciled)?;
            Box::new(open.into_iter().rev().map(Ok))
        } else {
            Box::new(snapshot.newest_first()?)
        };
        let mut executions = Vec::new();
        let mut has_more = false;
        for execution in newest_first {
            let execution = execution?;
            let matches = adapter.as_ref().is_none_or(|it| *it == execution.adapter)
                && filter.matches(&execution);
            if since.is_some_and(|since| execution.created_at < since) {
                break;
            } else if matches && executions.len() == *limit {
                has_more = true;
                break;
            } else if matches {
                executions.push(super::execution(call, snapshot, execution)?);
            }
        }
        Ok(Recent { count: executions.len(), executions, has_more })
    })
}
