//! Decides when to ring the terminal bell: when a new inbox item needs the user.

use std::collections::HashSet;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::Timestamp;
use agentctl_runtime::documents::InboxRow;

use super::source::Board;
use crate::text::words::condition;
use crate::text::{Mark, is_plain_result};

/// An execution, whether it has ended, and its latest request. It can ring once while running, once
/// for each request, and once after it ends.
type Need = (ExecutionId, bool, Option<String>);

pub(super) struct Bell {
    since: Timestamp,
    /// `None` until the first read, whose items do not ring the bell.
    announced: Option<HashSet<Need>>,
    last_seen: HashSet<Need>,
}

impl Bell {
    pub(super) fn new(since: Timestamp) -> Self {
        Self { since, announced: None, last_seen: HashSet::new() }
    }

    pub(super) fn has_news(&mut self, board: &Board) -> bool {
        let Ok(inbox) = &board.inbox else { return false };
        let nodes = || board.running.iter().flat_map(|tree| tree.nodes());
        let running =
            nodes().filter(|node| condition(node.state, node.liveness).0 == Mark::Running);
        // A held turn stands in for the turn before it.
        let running = running.flat_map(|node| [Some(node.id), node.stands_in_for()]).flatten();
        let running: HashSet<_> = running.collect();
        let minded =
            nodes().filter(|n| n.parent_execution_id.is_some_and(|p| running.contains(&p)));
        let minded: HashSet<_> = minded.map(|node| node.id).collect();

        // Skip a result that its running parent should collect, and one that predates `watch` and
        // has only now moved onto the inbox's first page.
        let is_theirs = |item: &&InboxRow| {
            !is_plain_result(item) || (item.updated_at >= self.since && !minded.contains(&item.id))
        };
        let needs = inbox.executions.iter().filter(is_theirs);
        let need = |item: &InboxRow| {
            (item.id, item.state.is_terminal(), item.requests.last().map(|it| it.id.clone()))
        };
        let needs: HashSet<_> = needs.map(need).collect();
        let announced = self.announced.get_or_insert_with(|| needs.clone());
        let known = announced.len();
        // Require two reads in a row: a result is briefly in the inbox before its waiter takes it.
        announced.extend(needs.intersection(&self.last_seen).cloned());
        self.last_seen = needs;
        announced.len() > known
    }
}
